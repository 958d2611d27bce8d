//! Parts of a dataset, chosen or drawn.

use super::dataset::{Dataset, check_index};
use crate::error::{Result, fail};
use std::sync::Arc;

/// Some of a dataset's samples. Its clones share the dataset.
#[derive(Debug)]
pub struct Subset<D> {
    dataset: Arc<D>,
    indices: Vec<usize>,
}

impl<D: Dataset> Subset<D> {
    /// The samples at `indices`, in that order. An index may repeat.
    ///
    /// # Errors
    /// If an index is out of range.
    pub fn new(dataset: D, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let checked = indices.into_iter().map(|index| check_index(index, dataset.len()).map(|()| index));
        Ok(Subset { indices: checked.collect::<Result<_>>()?, dataset: Arc::new(dataset) })
    }

    /// Where its samples are in the whole dataset.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Batch = D::Batch;

    fn len(&self) -> usize {
        self.indices.len()
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        self.dataset.shapes()
    }

    fn read(&self, index: usize, batch: &mut D::Batch) -> Result<()> {
        check_index(index, self.len())?;
        self.dataset.read(self.indices[index], batch)
    }
}

impl<D> Clone for Subset<D> {
    fn clone(&self) -> Self {
        Subset { dataset: self.dataset.clone(), indices: self.indices.clone() }
    }
}

/// Deals every sample to one of `N` subsets, by `seed` alone.
///
/// `lengths` are counts (`[900, 100]`) or fractions (`[0.9, 0.1]`). As in PyTorch, fractions are
/// rounded down, and the samples left over go to the subsets in turn.
///
/// # Errors
/// If counts do not add up to the dataset's length, or fractions are negative or do not add up to 1.
pub fn random_split<D: Dataset, const N: usize>(
    dataset: D,
    lengths: [impl Length; N],
    seed: u64,
) -> Result<[Subset<D>; N]> {
    let counts = Length::counts(lengths, dataset.len())?;
    let mut order: Vec<usize> = (0..dataset.len()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    let (dataset, mut rest) = (Arc::new(dataset), order.into_iter());
    Ok(counts.map(|count| Subset { dataset: dataset.clone(), indices: rest.by_ref().take(count).collect() }))
}

pub trait Length: Sized {
    fn counts<const N: usize>(lengths: [Self; N], total: usize) -> Result<[usize; N]>;
}

impl Length for usize {
    fn counts<const N: usize>(lengths: [usize; N], total: usize) -> Result<[usize; N]> {
        if lengths.into_iter().try_fold(0, usize::checked_add) != Some(total) {
            fail!(OutOfRange, "the lengths {lengths:?} do not add up to the dataset's {total} samples");
        }
        Ok(lengths)
    }
}

impl Length for f64 {
    fn counts<const N: usize>(fractions: [f64; N], total: usize) -> Result<[usize; N]> {
        let are_shares = fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction));
        if !are_shares || (fractions.iter().sum::<f64>() - 1.0).abs() > 1e-9 {
            fail!(OutOfRange, "the fractions {fractions:?} must be from 0 to 1, and add up to 1");
        }
        let mut counts = fractions.map(|fraction| (fraction * total as f64) as usize);
        for turn in 0..total.saturating_sub(counts.iter().sum()) {
            counts[turn % N] += 1;
        }
        Ok(counts)
    }
}
