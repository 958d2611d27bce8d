//! Datasets, the loader, and the readers whose cargo features are on.

mod datasets;
#[cfg(feature = "idx")]
mod idx;
#[cfg(feature = "image")]
mod images;
mod loader;
#[cfg(feature = "image")]
mod masks;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "image")]
mod pictures;
mod position;
mod sampling;

use tensor_core::Result;
use tensor_core::data::{Dataset, TensorDataset};

/// A dataset whose samples are these numbers.
fn numbers(range: std::ops::Range<u32>) -> TensorDataset<u32> {
    TensorDataset::new(range.clone().collect(), [range.len()]).unwrap()
}

/// A dataset of any length that takes no memory. A sample is the two halves of its index.
struct Indices(usize);

impl Dataset for Indices {
    type Batch = Vec<u32>;

    fn len(&self) -> usize {
        self.0
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![vec![2]]
    }

    fn read(&self, index: usize, batch: &mut Vec<u32>) -> Result<()> {
        batch.extend([(index as u64 >> 32) as u32, index as u32]);
        Ok(())
    }
}

/// Every sample, in order.
fn all<D: Dataset>(dataset: &D) -> Result<D::Batch> {
    let mut batch = D::Batch::default();
    (0..dataset.len()).try_for_each(|index| dataset.read(index, &mut batch))?;
    Ok(batch)
}

#[track_caller]
fn failure<T>(result: Result<T>) -> String {
    let error = result.err().expect("it fails");
    format!("{:?}: {error}", error.kind())
}

/// Reads a file of these bytes. An error must name the file, and only its cause is returned.
#[cfg(any(feature = "idx", feature = "image", feature = "npy"))]
fn from_bytes<T>(bytes: &[u8], read: impl Fn(std::path::PathBuf) -> Result<T>) -> Result<T, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let start = format!("Data: cannot read {}: ", file.path().display());
    read(file.path().into()).map_err(|error| failure::<()>(Err(error)).strip_prefix(&start).unwrap().into())
}
