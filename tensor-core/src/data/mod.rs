//! Datasets, and a [`DataLoader`] whose batches go straight to an entry point.
//!
//! ```
//! use tensor_core::data::{DataLoader, StackDataset, TensorDataset};
//!
//! # fn main() -> tensor_core::Result<()> {
//! let points = TensorDataset::new(vec![0.0, 0.0, 0.0, 1.0, 1.0, 0.0], [3, 2])?;
//! let labels = TensorDataset::new(vec![0u32, 1, 1], [3])?;
//! let mut loader = DataLoader::builder(StackDataset::new(points, labels)?).batch_size(2).shuffle(true).build()?;
//! while let Some((points, labels)) = loader.next_batch()? {
//!     assert_eq!(points.len(), 2 * labels.len());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The readers of files are behind the cargo features `idx`, `npy` and `image`.

mod batch;
mod concat;
mod dataset;
#[cfg(feature = "idx")]
mod idx;
#[cfg(feature = "image")]
mod images;
mod loader;
#[cfg(feature = "npy")]
mod npy;
#[cfg(any(feature = "idx", feature = "npy"))]
mod numbers;
mod order;
mod padded;
mod position;
mod prefetch;
mod sampler;
mod sequences;
mod share;
mod stack;
mod subset;
mod tensor;

pub use batch::Batch;
pub use concat::ConcatDataset;
pub use dataset::Dataset;
#[cfg(feature = "image")]
pub use images::{ImageFolder, MaskFolder, Transform};
pub use loader::{DataLoader, DataLoaderBuilder, Epoch};
pub use padded::Padded;
pub use sequences::SequenceDataset;
pub use stack::StackDataset;
pub use subset::{Subset, random_split};
pub use tensor::TensorDataset;

/// Runs a reader, and puts the file's name before whatever goes wrong.
#[cfg(any(feature = "idx", feature = "image", feature = "npy"))]
fn reading<T>(path: &std::path::Path, read: impl FnOnce() -> Unnamed<T>) -> crate::Result<T> {
    read().map_err(|cause| crate::Error::data(format!("cannot read {}: {cause}", path.display())).caused_by(cause))
}

/// As `reading`, but a file that turns out to be of another kind is said to be that.
#[cfg(any(feature = "idx", feature = "npy"))]
fn reading_array<T>(
    path: &std::path::Path,
    wanted: crate::file::Wanted,
    read: impl FnOnce() -> Unnamed<T>,
) -> crate::Result<T> {
    reading(path, || read().map_err(|cause| crate::file::wrong_kind(path, wanted).map_or(cause, Into::into)))
}

/// A result whose error does not name the file yet.
#[cfg(any(feature = "idx", feature = "image", feature = "npy"))]
type Unnamed<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
