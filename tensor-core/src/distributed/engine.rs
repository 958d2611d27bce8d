//! The collective operations that a group is built from. A failure in one of them ends the job.

use crate::error::Error;

pub(super) trait Engine {
    /// Fills `all` with each rank's `share` in turn.
    fn all_gather(&self, share: &[u64], all: &mut [u64]);

    fn broadcast(&self, root: usize, bytes: &mut [u8]);

    fn sum_floats(&self, terms: &[f32], sums: &mut [f32]);

    fn sum_doubles(&self, terms: &[f64], sums: &mut [f64]);

    /// Ends the job after a failure in the middle of an exchange, where other ranks would wait for ever. It returns only if there
    /// are none.
    fn abort(&self, cause: &Error);
}

pub(super) struct Place {
    pub rank: usize,
    pub world_size: usize,
    pub local_rank: usize,
    /// The ranks that may run on the same cores as this one, itself included.
    pub ranks_sharing_cores: usize,
}

/// The only rank.
pub(super) struct Alone;

impl Alone {
    pub const PLACE: Place = Place { rank: 0, world_size: 1, local_rank: 0, ranks_sharing_cores: 1 };
}

impl Engine for Alone {
    fn all_gather(&self, share: &[u64], all: &mut [u64]) {
        all.copy_from_slice(share);
    }

    fn broadcast(&self, _: usize, _: &mut [u8]) {}

    fn sum_floats(&self, terms: &[f32], sums: &mut [f32]) {
        sums.copy_from_slice(terms);
    }

    fn sum_doubles(&self, terms: &[f64], sums: &mut [f64]) {
        sums.copy_from_slice(terms);
    }

    fn abort(&self, _: &Error) {}
}
