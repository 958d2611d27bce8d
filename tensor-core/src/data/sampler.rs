//! Orders other than a plain shuffle: draws by weight, and batches of similar lengths.

use super::order::room_for;
use crate::error::{Result, fail};
use crate::random::Rng;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The samples of so many batches are sorted together. More would pad less, but mix less too.
const BATCHES_IN_A_BUCKET: usize = 50;

#[derive(Clone, Debug, Default)]
pub(super) struct Sampler {
    /// Once it is prepared, each is the sum of those up to it.
    pub weights: Option<Vec<f64>>,
    pub lengths: Option<Vec<usize>>,
    /// The indices of an epoch.
    drawn: Vec<usize>,
}

impl Sampler {
    pub fn is_used(&self) -> bool {
        self.weights.is_some() || self.lengths.is_some()
    }

    /// Tells the samplers of two ranks apart.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.weights.iter().flatten().for_each(|weight| weight.to_bits().hash(&mut hasher));
        self.lengths.hash(&mut hasher);
        hasher.finish()
    }

    pub fn prepare(&mut self, samples: usize) -> Result<()> {
        let counts =
            [("weights", self.weights.as_ref().map(Vec::len)), ("lengths", self.lengths.as_ref().map(Vec::len))];
        if let Some((name, Some(count))) =
            counts.into_iter().find(|(_, count)| count.is_some_and(|count| count != samples))
        {
            fail!(Shape, "the dataset has {samples} samples, but there are {count} {name}");
        }
        let mut total = 0.0;
        for (index, weight) in self.weights.iter_mut().flatten().enumerate() {
            total += *weight;
            if *weight < 0.0 || !total.is_finite() {
                fail!(
                    OutOfRange,
                    "sample {index} has the weight {weight}, but none may be negative, and their sum must be finite"
                );
            }
            *weight = total;
        }
        if self.weights.is_some() && samples > 0 && total < f64::MIN_POSITIVE {
            fail!(OutOfRange, "all {samples} weights are zero");
        }
        let Some(room) = room_for(samples) else { fail!(OutOfMemory, "there is no memory to order {samples} samples") };
        self.drawn = room;
        Ok(())
    }

    /// Draws the epoch that `seed` stands for. `step` is the number of samples in a batch, over all ranks.
    pub fn draw(&mut self, samples: usize, step: usize, shuffles: bool, seed: u64) {
        let mut random = Rng::with_seed(seed);
        self.drawn.clear();
        if let Some(sums @ [.., total]) = self.weights.as_deref() {
            // The product may round up to the total, which lies beyond every sample.
            let points = (0..samples).map(|_| (random.f64() * total).min(total.next_down()));
            self.drawn.extend(points.map(|point| sums.partition_point(|&sum| sum <= point)));
        } else {
            self.drawn.extend(0..samples);
            if shuffles {
                random.shuffle(&mut self.drawn);
            }
        }
        let Some(lengths) = &self.lengths else { return };
        // A short last batch stays out of the buckets, or `drop_last` would always drop the longest samples.
        let (batches, mixes) = (samples / step, shuffles || self.weights.is_some());
        let ties = if mixes { random.u64() } else { 0 };
        let key =
            |&index: &usize| (lengths[index], if mixes { Rng::with_seed(ties ^ index as u64).u64() } else { 0 }, index);
        for bucket in self.drawn[..batches * step].chunks_mut(step.saturating_mul(BATCHES_IN_A_BUCKET)) {
            bucket.sort_unstable_by_key(key);
        }
        for last in (1..batches).filter(|_| mixes) {
            let other = random.below(last as u64 + 1) as usize;
            (0..step).for_each(|place| self.drawn.swap(last * step + place, other * step + place));
        }
    }

    pub fn sample(&self, place: usize) -> usize {
        self.drawn[place]
    }
}
