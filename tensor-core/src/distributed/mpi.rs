//! The only code that knows MPI. Its default error handler stays, so a failed call ends the job.

use super::engine::{Engine, Place};
use crate::error::{Error, Result, fail};
use mpi::Threading;
use mpi::collective::{CommunicatorCollectives, Root, SystemOperation};
use mpi::environment::Universe;
use mpi::topology::{Communicator, SimpleCommunicator};
use std::hash::{DefaultHasher, Hash, Hasher};

/// MPI counts elements in an `int`.
const MOST_BYTES: usize = 1 << 30;

pub(super) struct Mpi {
    world: SimpleCommunicator,
    /// Dropping it finalises MPI, so it is last.
    _universe: Universe,
}

impl Mpi {
    pub fn join() -> Result<(Mpi, Place)> {
        // There are other threads, but only this one calls MPI.
        let Some((universe, granted)) = mpi::initialize_with_threading(Threading::Funneled) else {
            fail!(Distributed, "this process has started MPI before; call `ProcessGroup::init` once, and pass it on");
        };
        if granted < Threading::Funneled {
            fail!(
                Distributed,
                "this MPI allows no other threads in a process; use a build of it that has MPI_THREAD_FUNNELED"
            );
        }
        let world = universe.world();
        let machine = world.split_shared(world.rank());
        let (bound_to, mut cores) = (allowed_cores(), vec![0u64; machine.size() as usize]);
        machine.all_gather_into(&bound_to, &mut cores[..]);
        let place = Place {
            rank: world.rank() as usize,
            world_size: world.size() as usize,
            local_rank: machine.rank() as usize,
            ranks_sharing_cores: cores.iter().filter(|&&cores| cores == bound_to).count(),
        };
        Ok((Mpi { world, _universe: universe }, place))
    }
}

/// A hash of the set that the launcher bound this process to. Outside Linux it is the same for all.
fn allowed_cores() -> u64 {
    let (status, mut hasher) = (std::fs::read_to_string("/proc/self/status").unwrap_or_default(), DefaultHasher::new());
    status.lines().find(|line| line.starts_with("Cpus_allowed:")).hash(&mut hasher);
    hasher.finish()
}

impl Engine for Mpi {
    fn all_gather(&self, share: &[u64], all: &mut [u64]) {
        self.world.all_gather_into(share, all);
    }

    fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        let root = self.world.process_at_rank(root as i32);
        bytes.chunks_mut(MOST_BYTES).for_each(|piece| root.broadcast_into(piece));
    }

    fn sum_floats(&self, terms: &[f32], sums: &mut [f32]) {
        self.world.all_reduce_into(terms, sums, SystemOperation::sum());
    }

    fn sum_doubles(&self, terms: &[f64], sums: &mut [f64]) {
        self.world.all_reduce_into(terms, sums, SystemOperation::sum());
    }

    fn abort(&self, cause: &Error) {
        // One write, so that the ranks' lines do not mix.
        let line = format!("rank {} ends the job: {cause}\n", self.world.rank());
        eprint!("{line}");
        self.world.abort(1);
    }
}
