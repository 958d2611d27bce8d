//! Which samples make each batch of an epoch.

use super::order::Order;
use super::position::Position;
use super::prefetch::Prefetcher;
use super::sampler::Sampler;
use super::share::Share;
use super::{Batch, Dataset};
use crate::checkpoint::{Contents, Saved, Section};
use crate::distributed::{Call, ProcessGroup};
use crate::error::{Result, fail};
use crate::random::Rng;
use std::fmt;
use std::sync::Arc;

/// Gathers a dataset's samples into batches, in buffers that it allocates once.
///
/// The batches depend on the options and the epoch's number alone: not on the number of workers,
/// nor on what was read before. The loader keeps its position in the run, and is a
/// [`Part`](crate::checkpoint::Part) of a checkpoint for that.
pub struct DataLoader<B: Batch> {
    options: Options,
    /// The dataset's length.
    samples: usize,
    position: Position,
    order: Order,
    /// If it is used, it takes the place of `order`.
    sampler: Sampler,
    /// The epoch that `order` was drawn for.
    ordered_epoch: Option<usize>,
    /// The samples of the epoch from the position up to this place are with the prefetcher.
    requested: usize,
    share: Share,
    prefetcher: Prefetcher<B>,
}

/// The options of a [`DataLoader`], with PyTorch's names and defaults.
#[derive(Debug)]
#[must_use]
pub struct DataLoaderBuilder<D> {
    dataset: D,
    options: Options,
    sampler: Sampler,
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
        DataLoaderBuilder { dataset, options, sampler: Sampler::default() }
    }

    /// The number of batches in an epoch. It is the same on every rank.
    pub fn len(&self) -> usize {
        let joined = self.share.joined();
        if self.options.drop_last { self.samples / joined } else { self.samples.div_ceil(joined) }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of the epoch that the loader is in. A new loader is in epoch 0.
    pub fn current_epoch(&self) -> usize {
        self.position.epoch
    }

    /// How many samples of the run lie behind, over all ranks. An earlier epoch counts whole, even with `drop_last`.
    pub fn position(&self) -> usize {
        self.position.count(self.samples).try_into().unwrap_or(usize::MAX)
    }

    /// How many batches of the run lie behind, as a schedule counts them.
    pub fn steps(&self) -> usize {
        self.position.epoch.saturating_mul(self.len()).saturating_add(self.position.done.div_ceil(self.share.joined()))
    }

    /// The samples in the next batch, over all ranks.
    #[cfg(feature = "train")]
    pub(crate) fn next_length(&self) -> usize {
        self.step_length(self.position.done)
    }

    /// The next batch of the current epoch. After the last it gives `None` once, and moves on to the next epoch.
    ///
    /// # Errors
    /// If the dataset fails on one of this batch's samples, or gives one that does not fit its
    /// shapes. The following call goes on with the following batch.
    ///
    /// # Panics
    /// If the dataset panicked on one of them, on whatever thread.
    pub fn next_batch(&mut self) -> Result<Option<&B>> {
        if self.is_at_end() {
            self.seek(Position { epoch: self.position.epoch.saturating_add(1), done: 0 });
            return Ok(None);
        }
        self.take_batch().map(Some)
    }

    /// Moves to the start of the epoch with this number, and gives that epoch's batches.
    pub fn epoch(&mut self, number: usize) -> Epoch<'_, B> {
        let Position { epoch, done } = self.position;
        // A loop that takes the epoch from its count too asks for the same one again.
        let follows_short_epoch =
            matches!(number.checked_sub(epoch), Some(0 | 1)) && self.is_at_end() && done < self.samples;
        self.seek(Position { epoch: number, done: 0 });
        Epoch { loader: self, short_count: Some(done).filter(|&done| follows_short_epoch && done > 0), miscount: None }
    }

    fn seek(&mut self, position: Position) {
        self.prefetcher.cancel();
        (self.position, self.requested) = (position, position.done);
    }

    fn is_at_end(&self) -> bool {
        self.step_length(self.position.done) == 0
    }

    /// The samples of all ranks in the step that starts at `place`. It is 0 where the epoch ends.
    fn step_length(&self, place: usize) -> usize {
        let (left, joined) = (self.samples - place, self.share.joined());
        if self.options.drop_last && left < joined { 0 } else { left.min(joined) }
    }

    /// The epoch has not ended.
    fn take_batch(&mut self) -> Result<&B> {
        let Position { epoch, done } = self.position;
        if self.prefetcher.is_orphaned() {
            (self.prefetcher, self.requested) = (self.prefetcher.without_workers()?, done);
        }
        if self.ordered_epoch.replace(epoch) != Some(epoch) {
            // The seeds are scrambled, so that seed 1's epoch 0 is not seed 0's epoch 1.
            let scrambled = |seed| Rng::with_seed(seed).u64();
            let seed = scrambled(scrambled(self.options.seed) ^ epoch as u64);
            if self.sampler.is_used() {
                self.sampler.draw(self.samples, self.share.joined(), self.options.shuffle, seed);
            }
            self.order.shuffle(self.samples, seed);
        }
        while self.prefetcher.has_room()
            && let length @ 1.. = self.step_length(self.requested)
        {
            let start = self.requested;
            let sample =
                |place| if self.sampler.is_used() { self.sampler.sample(place) } else { self.order.sample(place) };
            self.prefetcher.request(start, self.share.of(length).map(|place| sample(start + place)));
            self.requested += length;
        }
        self.position.done += self.step_length(done);
        self.prefetcher.receive(done)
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

    /// Draws each sample of an epoch anew, in proportion to its weight, as `WeightedRandomSampler` does with replacement.
    pub fn weights(mut self, weights: impl IntoIterator<Item = f64>) -> Self {
        self.sampler.weights = Some(weights.into_iter().collect());
        self
    }

    /// Puts samples of similar lengths in one batch, so that it needs little padding. The samples of 50 batches are
    /// sorted together, and with `shuffle` or `weights` the batches are then shuffled.
    pub fn group_by_length(mut self, lengths: impl IntoIterator<Item = usize>) -> Self {
        self.sampler.lengths = Some(lengths.into_iter().collect());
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
    /// tensor, the weights or lengths do not fit it, or memory or threads run out.
    pub fn build(mut self) -> Result<DataLoader<D::Batch>> {
        let Options { batch_size, num_workers, prefetch_factor, .. } = self.options;
        for (name, value) in [("batch_size", batch_size), ("prefetch_factor", prefetch_factor)] {
            if value == 0 {
                fail!(OutOfRange, "`{name}` is 0, but must be at least 1");
            }
        }
        let samples = self.dataset.len();
        let ahead = num_workers.saturating_mul(prefetch_factor).min(samples.div_ceil(batch_size));
        if self.sampler.is_used() {
            self.sampler.prepare(samples)?;
        }
        let order = if self.options.shuffle && !self.sampler.is_used() {
            Order::with_room_for(samples)?
        } else {
            Order::Sequential
        };
        let prefetcher = Prefetcher::new(Arc::new(self.dataset), batch_size.min(samples), num_workers, ahead)?;
        Ok(DataLoader {
            options: self.options,
            samples,
            position: Position::default(),
            order,
            sampler: self.sampler,
            ordered_epoch: None,
            requested: 0,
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
    /// As for `build`, or if the ranks differ in their dataset's length or shapes, or in any option but the batch size
    /// and the workers.
    pub fn build_sharded(self, group: &ProcessGroup) -> Result<DataLoader<D::Batch>> {
        let Options { batch_size, shuffle, seed, drop_last, .. } = self.options;
        let facts = [
            format!("{} samples", self.dataset.len()),
            format!("samples of shapes {:?}", self.dataset.shapes()),
            format!("`shuffle({shuffle})`"),
            format!("`seed({seed})`"),
            format!("`drop_last({drop_last})`"),
            format!("weights and lengths with the digest {:x}", self.sampler.digest()),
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
    /// Where `drop_last` ended an epoch, if the loader has just come from there.
    short_count: Option<usize>,
    /// That count, once it has been mistaken for a place in this epoch, which would leave the epoch empty.
    miscount: Option<usize>,
}

impl<B: Batch> Epoch<'_, B> {
    /// Passes over so many batches without reading them, to resume a run.
    pub fn skip(self, batches: usize) -> Self {
        let samples = batches.saturating_mul(self.loader.share.joined());
        Epoch { short_count: None, ..self }.skip_samples(samples)
    }

    /// Passes over so many samples, counted over all ranks, to resume a run with another batch size or number of ranks.
    pub fn skip_samples(self, samples: usize) -> Self {
        let Epoch { loader, short_count, miscount } = self;
        let Position { epoch, done } = loader.position;
        loader.seek(Position { epoch, done: done.saturating_add(samples).min(loader.samples) });
        Epoch {
            loader,
            short_count: None,
            miscount: miscount.or(short_count.filter(|&count| done == 0 && count == samples)),
        }
    }

    /// The next batch, or `None` after the last.
    ///
    /// # Errors
    /// As for [`DataLoader::next_batch`], or if `skip_samples` was given the count at which `drop_last` has just ended
    /// an epoch.
    ///
    /// # Panics
    /// As for [`DataLoader::next_batch`].
    pub fn next_batch(&mut self) -> Result<Option<&B>> {
        if let Some(count) = self.miscount.take() {
            let (epoch, samples) = (self.loader.position.epoch, self.loader.samples);
            fail!(
                OutOfRange,
                "`skip_samples({count})` leaves epoch {epoch} no batches: `drop_last` ended an epoch at {count} \
                 of {samples} samples, so a count of samples falls behind. Call `loader.next_batch()`, which keeps the \
                 position, and save the loader in the checkpoint"
            );
        }
        if self.loader.is_at_end() { Ok(None) } else { self.loader.take_batch().map(Some) }
    }
}

// SAFETY: it has no items.
unsafe impl<B: Batch> Saved for DataLoader<B> {
    fn kind(&self) -> &'static str {
        "value"
    }

    fn contents(&self) -> Contents<'_> {
        Contents { owner: "DataLoader".into(), metadata: self.position.metadata(self.samples), ..Contents::default() }
    }

    fn check(&self, section: &Section) -> Result<()> {
        Position::read(section, self.samples).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        Position::read(section, self.samples).map(|position| self.seek(position))
    }
}

impl<B: Batch> fmt::Debug for DataLoader<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("DataLoader");
        fields
            .field("samples", &self.samples)
            .field("options", &self.options)
            .field("position", &self.position)
            .finish()
    }
}
