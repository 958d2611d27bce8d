//! Gives each workspace that draws random numbers a stream of its own, which is the same from run to run.

use crate::random::Rng;
use core::sync::atomic::Ordering::Relaxed;
#[cfg(not(target_os = "none"))]
use {
    super::Backend,
    crate::checkpoint::{Contents, Saved, Section},
    crate::error::Result,
    alloc::sync::Arc,
    core::sync::atomic::AtomicU64,
};

const COUNT_ENTRY: &str = "random_streams";

/// How far this process's random states lie from those of rank 0.
#[cfg(not(target_os = "none"))]
static RANK_OFFSET: AtomicU64 = AtomicU64::new(0);

/// Counts the streams that a device and its clones have given out.
#[cfg(not(target_os = "none"))]
#[derive(Clone, Default)]
pub struct Streams(Arc<AtomicU64>);

#[cfg(not(target_os = "none"))]
impl Streams {
    /// The state that the next stream starts in.
    pub(crate) fn take(&self) -> u64 {
        own_state(stream_seed(self.0.fetch_add(1, Relaxed)))
    }
}

/// There may be no heap to share a count in, so all devices have the same one.
#[cfg(target_os = "none")]
#[derive(Clone, Default)]
pub struct Streams(());

#[cfg(target_os = "none")]
impl Streams {
    pub(crate) fn take(&self) -> u64 {
        static COUNT: core::sync::atomic::AtomicU32 = core::sync::atomic::AtomicU32::new(0);
        stream_seed(COUNT.fetch_add(1, Relaxed).into())
    }
}

/// The first stream has the seed 0. The others lie far from that, from the small seeds that users choose, and from
/// the ranks' offsets.
pub(crate) fn stream_seed(number: u64) -> u64 {
    if number == 0 { 0 } else { Rng::with_seed(!number).u64() }
}

/// From now on, this process's new and restored streams differ from those of the other ranks.
#[cfg(not(target_os = "none"))]
pub(crate) fn set_rank(rank: usize) {
    RANK_OFFSET.store(if rank == 0 { 0 } else { Rng::with_seed(rank as u64).u64() }, Relaxed);
}

/// This rank's state for one of rank 0.
///
/// A draw adds a constant to the state, so the ranks keep their distances as they draw, and one saved state resumes
/// them all.
#[cfg(not(target_os = "none"))]
pub(crate) fn own_state(first_ranks: u64) -> u64 {
    first_ranks.wrapping_add(RANK_OFFSET.load(Relaxed))
}

/// The inverse of `own_state`.
#[cfg(not(target_os = "none"))]
pub(crate) fn first_ranks_state(this_ranks: u64) -> u64 {
    this_ranks.wrapping_sub(RANK_OFFSET.load(Relaxed))
}

/// One implementation for every `Device` would overlap with the one for every `Model`.
#[cfg(not(target_os = "none"))]
macro_rules! saved_device {
    ($device:ident) => {
        // SAFETY: it has no items.
        unsafe impl Saved for crate::$device {
            fn kind(&self) -> &'static str {
                "device"
            }

            fn contents(&self) -> Contents<'_> {
                let metadata = vec![(COUNT_ENTRY.into(), self.streams().0.load(Relaxed).to_string())];
                Contents { owner: "Device".into(), metadata, ..Contents::default() }
            }

            fn check(&self, section: &Section) -> Result<()> {
                section.required::<u64>(COUNT_ENTRY).map(drop)
            }

            fn adopt(&mut self, section: &Section) -> Result<()> {
                section.required(COUNT_ENTRY).map(|count| self.streams().0.store(count, Relaxed))
            }
        }
    };
}

#[cfg(not(target_os = "none"))]
saved_device!(Cpu);
#[cfg(feature = "cuda")]
saved_device!(Cuda);

#[cfg(test)]
mod tests {
    use super::Rng;

    #[test]
    fn two_generators_keep_their_distance_as_they_draw() {
        let [first, second] = [5, 5 + (1 << 50)].map(|seed| {
            let mut random = Rng::with_seed(seed);
            (0..3).for_each(|_| _ = random.u32());
            random.get_seed()
        });
        assert_eq!(second.wrapping_sub(first), 1 << 50);
    }
}
