use super::dataset::{Dataset, check_index};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::shape::check_length;
use std::fmt;

/// One tensor in memory, whose first dimension counts the samples.
/// [`StackDataset`](super::StackDataset) pairs it with another.
#[derive(Clone, PartialEq)]
pub struct TensorDataset<E> {
    data: Vec<E>,
    shape: Vec<usize>,
}

impl<E: Element> TensorDataset<E> {
    /// Takes `data` in row-major order.
    ///
    /// # Errors
    /// If `shape` has no dimensions, or does not fit the length of `data`.
    pub fn new(data: Vec<E>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        if shape.is_empty() {
            fail!(Shape, "a dataset needs a first dimension to count its samples, but the shape is []");
        }
        check_length("data", data.len(), &shape)?;
        Ok(TensorDataset { data, shape })
    }

    /// The number of samples, and then the shape of one.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// All the elements, in row-major order.
    pub fn as_slice(&self) -> &[E] {
        &self.data
    }
}

impl<E: Element> Dataset for TensorDataset<E> {
    type Batch = Vec<E>;

    fn len(&self) -> usize {
        self.shape[0]
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![self.shape[1..].to_vec()]
    }

    fn read(&self, index: usize, batch: &mut Vec<E>) -> Result<()> {
        check_index(index, self.len())?;
        let length = self.data.len() / self.len();
        batch.extend_from_slice(&self.data[index * length..][..length]);
        Ok(())
    }
}

impl<E> fmt::Debug for TensorDataset<E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("TensorDataset").field("shape", &self.shape).finish_non_exhaustive()
    }
}
