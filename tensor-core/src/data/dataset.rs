use super::{Batch, ConcatDataset};
use crate::error::{Result, fail};
use std::sync::Arc;

/// Samples that can be read in any order. Each is one tensor or several, and all have the same shapes.
///
/// A `Box` or `Arc` of a dataset is a dataset too.
pub trait Dataset: Send + Sync + 'static {
    /// What samples are gathered in, such as `(Vec<u8>, Vec<u32>)` for pixels and labels.
    type Batch: Batch;

    /// The number of samples.
    fn len(&self) -> usize;

    /// The shape of each tensor of one sample, in the batch's order. A scalar's is empty, and that of a
    /// [`Padded`](super::Padded) starts with the greatest length.
    fn shapes(&self) -> Vec<Vec<usize>>;

    /// Appends the elements of sample `index` to `batch`. Several threads may call this at once.
    ///
    /// # Errors
    /// If there is no such sample, or it cannot be read. `batch` may then hold a part of it.
    fn read(&self, index: usize, batch: &mut Self::Batch) -> Result<()>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// These samples and then those of `other`, which may be of another type.
    ///
    /// # Errors
    /// If their shapes differ.
    fn concat(self, other: impl Dataset<Batch = Self::Batch>) -> Result<ConcatDataset<Self::Batch>>
    where
        Self: Sized,
    {
        ConcatDataset::of_boxes(vec![Box::new(self), Box::new(other)])
    }
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<D: Dataset + ?Sized> Dataset for $pointer<D> {
            type Batch = D::Batch;

            fn len(&self) -> usize {
                (**self).len()
            }

            fn shapes(&self) -> Vec<Vec<usize>> {
                (**self).shapes()
            }

            fn read(&self, index: usize, batch: &mut D::Batch) -> Result<()> {
                (**self).read(index, batch)
            }
        }
    )*};
}

pointers!(Box, Arc);

pub(super) fn check_index(index: usize, len: usize) -> Result<()> {
    if index >= len {
        fail!(OutOfRange, "there is no sample {index} in a dataset of {len}");
    }
    Ok(())
}
