//! Which samples make each batch of an epoch.

use super::prefetch::Prefetcher;
use super::share::Share;
use super::{Batch, Dataset};
use crate::distributed::{Call, ProcessGroup};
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
    share: Share,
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

    /// The number of batches in an epoch. It is the same on every rank.
    pub fn len(&self) -> usize {
        self.batches_from(0)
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
        Epoch { loader: self, skipped: 0, next: 0, requested: 0 }
    }

    fn batches_from(&self, sample: usize) -> usize {
        let (left, joined) = (self.order.len() - sample, self.share.joined());
        if self.options.drop_last { left / joined } else { left.div_ceil(joined) }
    }
}

impl<D: Dataset> DataLoaderBuilder<D> {
    /// The samples in a batch, on this rank. The default is 1.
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
        Ok(DataLoader {
            options: self.options,
            order: vec![0; samples],
            share: Share::new(&[batch_size], 0),
            prefetcher,
        })
    }

    /// As [`build`](Self::build), for this rank's share of each batch. Every rank calls it.
    ///
    /// The ranks' batches, joined, are those of one loader with the sum of their batch sizes. So each sample comes once
    /// an epoch, and all ranks have as many batches. A rank's last one is empty if too few samples are left.
    ///
    /// # Errors
    /// As for `build`, or if the ranks differ in their dataset's length or shapes, `shuffle`, `seed` or `drop_last`.
    pub fn build_sharded(self, group: &ProcessGroup) -> Result<DataLoader<D::Batch>> {
        let Options { batch_size, shuffle, seed, drop_last, .. } = self.options;
        let facts = [
            format!("{} samples", self.dataset.len()),
            format!("samples of shapes {:?}", self.dataset.shapes()),
            format!("`shuffle({shuffle})`"),
            format!("`seed({seed})`"),
            format!("`drop_last({drop_last})`"),
        ];
        let loader = self.build()?;
        group.compare(Call::BuildSharded, "their loaders", &facts)?;
        let answers = group.roll_call(Call::BuildSharded, 0, batch_size as u64)?;
        let batch_sizes: Vec<usize> = answers.values().map(|size| size as usize).collect();
        Ok(DataLoader { share: Share::new(&batch_sizes, group.rank()), ..loader })
    }
}

/// One pass over a [`DataLoader`]. It is not an `Iterator`, because each batch is lent until the next.
#[derive(Debug)]
#[must_use]
pub struct Epoch<'a, B: Batch> {
    loader: &'a mut DataLoader<B>,
    /// The batches are counted from this place in the order.
    skipped: usize,
    next: usize,
    /// The batches from `next` up to this one are with the prefetcher.
    requested: usize,
}

impl<B: Batch> Epoch<'_, B> {
    /// Passes over so many batches without reading them, to resume a run.
    pub fn skip(self, batches: usize) -> Self {
        let samples = batches.saturating_mul(self.loader.share.joined());
        self.skip_samples(samples)
    }

    /// Passes over so many samples, counted over all ranks, to resume a run with another batch size or number of ranks.
    pub fn skip_samples(self, samples: usize) -> Self {
        let Epoch { loader, skipped, next, .. } = self;
        loader.prefetcher.cancel();
        let done = next.saturating_mul(loader.share.joined()).saturating_add(skipped);
        Epoch { skipped: done.saturating_add(samples).min(loader.order.len()), loader, next: 0, requested: 0 }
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
        let batches = self.loader.batches_from(self.skipped);
        if self.next == batches {
            return Ok(None);
        }
        let DataLoader { order, share, prefetcher, .. } = &mut *self.loader;
        let wanted = batches.min(self.next + prefetcher.capacity());
        let steps = order[self.skipped..].chunks(share.joined());
        for (number, samples) in steps.enumerate().take(wanted).skip(self.requested) {
            prefetcher.request(number, &samples[share.of(samples.len())]);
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
