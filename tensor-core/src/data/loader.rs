//! Which samples make each batch of an epoch.

use super::prefetch::Prefetcher;
use super::{Batch, Dataset};
use crate::error::{Result, fail};
use std::fmt;

/// Gathers a dataset's samples into batches, in buffers that it allocates once.
///
/// The batches depend on the options and the epoch's number alone: not on the number of workers,
/// nor on what was read before.
pub struct DataLoader<B: Batch> {
    options: Options,
    /// The samples of the current epoch.
    order: Vec<usize>,
    prefetcher: Prefetcher<B>,
}

/// The options of a [`DataLoader`], with PyTorch's names and defaults.
#[derive(Debug)]
#[must_use]
pub struct DataLoaderBuilder<D> {
    dataset: D,
    options: Options,
}

#[derive(Clone, Copy, Debug)]
struct Options {
    batch_size: usize,
    shuffle: bool,
    seed: u64,
    drop_last: bool,
    num_workers: usize,
    prefetch_factor: usize,
}

impl<B: Batch> DataLoader<B> {
    /// Starts from the default options.
    pub fn builder<D: Dataset<Batch = B>>(dataset: D) -> DataLoaderBuilder<D> {
        let options =
            Options { batch_size: 1, shuffle: false, seed: 0, drop_last: false, num_workers: 0, prefetch_factor: 2 };
        DataLoaderBuilder { dataset, options }
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        let Options { batch_size, drop_last, .. } = self.options;
        if drop_last { self.order.len() / batch_size } else { self.order.len().div_ceil(batch_size) }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The batches of the epoch with this number.
    pub fn epoch(&mut self, number: usize) -> Epoch<'_, B> {
        self.order.iter_mut().enumerate().for_each(|(index, sample)| *sample = index);
        if self.options.shuffle {
            // Scrambled, so that seed 1's epoch 0 is not seed 0's epoch 1.
            let scrambled = |seed| fastrand::Rng::with_seed(seed).u64(..);
            fastrand::Rng::with_seed(scrambled(scrambled(self.options.seed) ^ number as u64)).shuffle(&mut self.order);
        }
        self.prefetcher.cancel();
        Epoch { loader: self, next: 0, requested: 0 }
    }
}

impl<D: Dataset> DataLoaderBuilder<D> {
    /// The samples in a batch. The default is 1.
    pub fn batch_size(mut self, batch_size: usize) -> Self {
        self.options.batch_size = batch_size;
        self
    }

    /// Whether each epoch has a random order of its own. The default is the dataset's order.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.options.shuffle = shuffle;
        self
    }

    /// What decides the random orders. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Whether a short last batch is left out. The default is to keep it.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.options.drop_last = drop_last;
        self
    }

    /// The threads that read batches ahead. With the default, 0, the caller reads each when it asks for it.
    pub fn num_workers(mut self, num_workers: usize) -> Self {
        self.options.num_workers = num_workers;
        self
    }

    /// The batches read ahead, for each worker. The default is 2.
    pub fn prefetch_factor(mut self, prefetch_factor: usize) -> Self {
        self.options.prefetch_factor = prefetch_factor;
        self
    }

    /// Allocates the buffers and starts the workers, which end when the loader is dropped.
    ///
    /// # Errors
    /// If `batch_size` or `prefetch_factor` is 0, the dataset does not give one shape for each
    /// tensor, or memory or threads run out.
    pub fn build(self) -> Result<DataLoader<D::Batch>> {
        let Options { batch_size, num_workers, prefetch_factor, .. } = self.options;
        for (name, value) in [("batch_size", batch_size), ("prefetch_factor", prefetch_factor)] {
            if value == 0 {
                fail!(OutOfRange, "`{name}` is 0, but must be at least 1");
            }
        }
        let samples = self.dataset.len();
        let ahead = num_workers.saturating_mul(prefetch_factor).min(samples.div_ceil(batch_size));
        let prefetcher = Prefetcher::new(Box::new(self.dataset), batch_size.min(samples), num_workers, ahead)?;
        Ok(DataLoader { options: self.options, order: vec![0; samples], prefetcher })
    }
}

/// One pass over a [`DataLoader`]. It is not an `Iterator`, because each batch is lent until the next.
#[derive(Debug)]
#[must_use]
pub struct Epoch<'a, B: Batch> {
    loader: &'a mut DataLoader<B>,
    next: usize,
    /// The batches from `next` up to this one are with the prefetcher.
    requested: usize,
}

impl<B: Batch> Epoch<'_, B> {
    /// Passes over so many batches without reading them, to resume a run.
    pub fn skip(mut self, batches: usize) -> Self {
        self.loader.prefetcher.cancel();
        self.next = self.next.saturating_add(batches).min(self.loader.len());
        self.requested = self.next;
        self
    }

    /// The next batch, or `None` after the last.
    ///
    /// # Errors
    /// If the dataset fails on one of this batch's samples, or gives one that does not fit its
    /// shapes. The following call goes on with the following batch.
    ///
    /// # Panics
    /// If the dataset panicked on one of them, on whatever thread.
    pub fn next_batch(&mut self) -> Result<Option<&B>> {
        let batches = self.loader.len();
        if self.next == batches {
            return Ok(None);
        }
        let DataLoader { options, order, prefetcher } = &mut *self.loader;
        let wanted = batches.min(self.next + prefetcher.capacity());
        for (number, samples) in order.chunks(options.batch_size).enumerate().take(wanted).skip(self.requested) {
            prefetcher.request(number, samples);
        }
        (self.next, self.requested) = (self.next + 1, wanted);
        prefetcher.receive(self.next - 1).map(Some)
    }
}

impl<B: Batch> fmt::Debug for DataLoader<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("DataLoader").field("samples", &self.order.len()).field("options", &self.options).finish()
    }
}
