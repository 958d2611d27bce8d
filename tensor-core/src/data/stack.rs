use super::Dataset;
use crate::error::{Result, fail};

/// Two datasets side by side, such as images and their labels. Its batches are pairs of theirs.
#[derive(Clone, Debug)]
pub struct StackDataset<A, B>(A, B);

impl<A: Dataset, B: Dataset> StackDataset<A, B> {
    /// Pairs the samples that have the same index.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn new(first: A, second: B) -> Result<Self> {
        if first.len() != second.len() {
            fail!(Shape, "cannot pair a dataset of {} samples with one of {}", first.len(), second.len());
        }
        Ok(StackDataset(first, second))
    }
}

impl<A: Dataset, B: Dataset> Dataset for StackDataset<A, B> {
    type Batch = (A::Batch, B::Batch);

    fn len(&self) -> usize {
        self.0.len()
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        [self.0.shapes(), self.1.shapes()].concat()
    }

    fn read(&self, index: usize, (first, second): &mut Self::Batch) -> Result<()> {
        self.0.read(index, first)?;
        self.1.read(index, second)
    }
}
