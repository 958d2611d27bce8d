//! Data-parallel training: several processes run one program, each on its own share of every batch.
//!
//! With the cargo feature `mpi`, `mpirun` or Slurm starts the ranks. Without a launcher the program is one rank, with
//! or without that feature. Gradients on a GPU are averaged by NCCL.
//!
//! ```
//! use tensor_core::distributed::ProcessGroup;
//!
//! # fn main() -> tensor_core::Result<()> {
//! let group = ProcessGroup::init()?;
//! let mut ranks = [1.0];
//! group.all_reduce(&mut ranks)?;
//! assert_eq!(ranks, [group.world_size() as f64]);
//! # Ok(())
//! # }
//! ```

mod average;
mod broadcast;
mod engine;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod roll_call;

pub(crate) use roll_call::Call;

use crate::error::{Result, fail};
use engine::{Engine, Place};
use std::cell::{Cell, RefCell};
use std::fmt;

/// The most that the host sums in one all-reduce.
const BUCKET_BYTES: usize = 16 << 20;

/// This process's membership of a job. It stays on the thread that made it.
///
/// Every rank must make the same calls in the same order. Ranks that do not, get an error of the kind
/// [`Distributed`](crate::ErrorKind::Distributed). Dropping it waits for the others' next call, and fails that call
/// unless they are leaving too. So an error or a panic on one rank ends them all.
pub struct ProcessGroup {
    /// This field comes before `engine`, so that NCCL ends before MPI does.
    #[cfg(feature = "cuda")]
    nccl: std::cell::OnceCell<crate::cuda::Communicator>,
    /// Whether a sum over the ranks goes through the engines. One rank has no need of that.
    exchanges: bool,
    engine: Box<dyn Engine>,
    place: Place,
    /// Each rank's answer in the latest roll call.
    answers: RefCell<Vec<roll_call::Message>>,
    /// A rank that has left. Nothing can be exchanged after that.
    departed: Cell<Option<usize>>,
    /// This rank's terms of a sum, while the sums overwrite their source.
    bucket: RefCell<Vec<f64>>,
}

impl ProcessGroup {
    /// Joins the ranks that a launcher started. Without a launcher, this is the only rank.
    ///
    /// # Errors
    /// If a launcher started several processes that cannot reach each other, as without the feature `mpi`, or
    /// if this process has joined them before.
    pub fn init() -> Result<ProcessGroup> {
        let (engine, place) = launcher::join()?;
        crate::device::streams::set_rank(place.rank);
        let exchanges = place.world_size > 1;
        Ok(ProcessGroup {
            #[cfg(feature = "cuda")]
            nccl: std::cell::OnceCell::new(),
            exchanges,
            engine,
            answers: RefCell::new(vec![Default::default(); place.world_size]),
            place,
            departed: Cell::new(None),
            bucket: RefCell::new(vec![0.0; if exchanges { BUCKET_BYTES / size_of::<f64>() } else { 0 }]),
        })
    }

    /// A group that takes no short cut for being one rank, so that NCCL can be tested with one GPU.
    #[doc(hidden)]
    pub fn __always_exchanging() -> Result<ProcessGroup> {
        let mut group = ProcessGroup::init()?;
        group.exchanges = true;
        group.bucket.get_mut().resize(BUCKET_BYTES / size_of::<f64>(), 0.0);
        Ok(group)
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.place.rank
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.place.world_size
    }

    /// This process's number among those on its machine, for `Cuda::new`.
    pub fn local_rank(&self) -> usize {
        self.place.local_rank
    }

    /// This rank's share of the cores that it may run on, for [`Cpu::with_threads`](crate::Cpu::with_threads).
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (cores / self.place.ranks_sharing_cores).max(1)
    }

    /// Replaces each of `values` with its sum over the ranks, as for a loss or a count of right answers.
    ///
    /// # Errors
    /// If the ranks give different lengths, or are out of step. Nothing changes then.
    pub fn all_reduce(&self, values: &mut [f64]) -> Result<()> {
        let lengths = self.roll_call(Call::AllReduce, 0, values.len() as u64)?;
        if let Some((rank, length)) = lengths.values().enumerate().find(|&(_, length)| length != lengths.value(0)) {
            let first = lengths.value(0);
            fail!(Distributed, "`values` has {first} elements on rank 0, but {length} on rank {rank}");
        }
        if self.exchanges {
            let mut bucket = self.bucket.borrow_mut();
            for sums in values.chunks_mut(bucket.len()) {
                let terms = &mut bucket[..sums.len()];
                terms.copy_from_slice(sums);
                self.engine.sum_doubles(terms, sums);
            }
        }
        Ok(())
    }

    /// Waits until every rank has called it.
    ///
    /// # Errors
    /// If the ranks are out of step.
    pub fn barrier(&self) -> Result<()> {
        self.roll_call(Call::Barrier, 0, 0).map(drop)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Other ranks may still be waiting on their streams for a GPU that has failed, and would never answer.
        #[cfg(feature = "cuda")]
        if let Some(nccl) = self.nccl.get() {
            let _ = self.or_abort(nccl.check_device());
        }
        // The ranks that are not leaving report the error.
        let _ = self.roll_call(Call::Leave, 0, 0);
    }
}

impl fmt::Debug for ProcessGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ProcessGroup(rank {} of {})", self.rank(), self.world_size())
    }
}
