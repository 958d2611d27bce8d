//! Which of a step's samples are one rank's.

use std::ops::Range;

/// The ranks' batches lie one after another in a joined batch. The sums are wide because a batch size may be any `usize`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    start: u128,
    end: u128,
    joined: u128,
}

impl Share {
    /// Each batch size is at least 1.
    pub fn new(batch_sizes: &[usize], rank: usize) -> Share {
        let before = |rank: usize| batch_sizes[..rank].iter().map(|&size| size as u128).sum();
        Share { start: before(rank), end: before(rank + 1), joined: before(batch_sizes.len()) }
    }

    /// The samples of all ranks in a full step.
    pub fn joined(&self) -> usize {
        self.joined.try_into().unwrap_or(usize::MAX)
    }

    /// Its part of a step that has so many samples. A short step is divided in proportion, and rounded so that rank 0
    /// always has a sample.
    pub fn of(&self, samples: usize) -> Range<usize> {
        let bound = |full: u128| (full * samples as u128).div_ceil(self.joined) as usize;
        bound(self.start)..bound(self.end)
    }
}

#[cfg(test)]
mod tests {
    use super::Share;

    #[test]
    fn the_shares_cover_a_step_once_and_fit_their_batches() {
        for sizes in [&[4][..], &[1, 1, 1], &[4, 4], &[1, 7, 2], &[3; 64], &[usize::MAX; 3]] {
            for samples in 1..=Share::new(sizes, 0).joined().min(200) {
                let shares: Vec<_> = (0..sizes.len()).map(|rank| Share::new(sizes, rank).of(samples)).collect();
                assert!(shares.iter().cloned().flatten().eq(0..samples), "{sizes:?}: {shares:?}");
                assert!(shares.iter().zip(sizes).all(|(share, &size)| share.len() <= size), "{sizes:?}: {shares:?}");
                assert!(!shares[0].is_empty());
            }
        }
    }
}
