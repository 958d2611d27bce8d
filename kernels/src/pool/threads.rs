//! The pool's threads, and the kinds of job that they run.

use super::demand::{Demand, give};
use super::seat::Seat;
use super::sync::{Arc, Mutex, thread};
use super::team::{Job, Team, Worker};
use crate::Share;
use std::sync::PoisonError;

/// Threads that help callers with their jobs.
pub struct Pool {
    workers: Vec<Worker>,
    demand: Demand,
    /// Whether a worker that is backing off still gets a share, which the others then run.
    always_divides: bool,
    /// The process that has the threads. The child of a `fork` has none, so its callers run every share.
    process: u32,
}

impl Pool {
    /// A pool of `threads`, counting the caller. It has fewer if the system refuses to start one.
    pub fn new(threads: usize) -> Pool {
        let spawn = |number| {
            let seat = Arc::new(Seat::new());
            let workers_seat = Arc::clone(&seat);
            let thread =
                thread::Builder::new().name(format!("tensor-{number}")).spawn(move || workers_seat.work()).ok()?;
            Some(Worker { seat, thread })
        };
        let workers: Vec<_> = (1..threads).map_while(spawn).collect();
        // Starting a thread allocates, and none of that may fall inside the first job.
        workers.iter().for_each(|worker| worker.seat.withdraw());
        Pool { workers, demand: Demand::new(), always_divides: false, process: std::process::id() }
    }

    /// Makes a pool for tests, whose work must be divided among all the threads however busy the machine is.
    pub fn always_dividing(threads: usize) -> Pool {
        let mut pool = Pool::new(threads);
        pool.always_divides = true;
        pool
    }

    /// The workers and the caller.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Runs a job of several phases on the caller and on its part of the idle workers, which may be none.
    ///
    /// A panic in any member ends the others' phases, and resumes here once all have stopped.
    pub fn run(&self, job: Job) {
        let wanted = |seat: &Seat| self.always_divides || !seat.is_away();
        self.demand.share(self.threads(), |threads| Team::run(&self.workers, threads, wanted, job));
    }

    /// As `run`, for a job of one phase.
    pub fn divide(&self, work: &(dyn Fn(Share) + Sync)) {
        self.run(&|member| member.only_phase(work));
    }

    /// Runs `first` on the caller, and `second` on a worker if one can be spared in time, or else afterwards.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let (first, second) = (Task::new(first), Task::new(second));
        self.demand.share(self.threads(), |threads| {
            let side = |Share { index, count }| {
                give((threads + index) / count, || {
                    if index == 0 {
                        first.run();
                    }
                    if index == count - 1 {
                        second.run();
                    }
                })
            };
            // The sides never wait for each other, so even a part of a core helps.
            Team::run(&self.workers, threads.min(2), |_| true, &|member| member.only_phase(side))
        });
        (first.result(), second.result())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for Worker { seat, thread } in self.workers.drain(..) {
            if self.process != std::process::id() {
                // Joining or detaching a thread that does not exist is an error.
                std::mem::forget(thread);
                continue;
            }
            seat.close();
            thread.thread().unpark();
            // A worker catches its jobs' panics, so there is no error to pass on.
            let _ = thread.join();
        }
    }
}

/// A closure that one member runs, and then its result.
struct Task<F, T>(Mutex<(Option<F>, Option<T>)>);

impl<F: FnOnce() -> T, T> Task<F, T> {
    fn new(closure: F) -> Self {
        Task(Mutex::new((Some(closure), None)))
    }

    fn run(&self) {
        let mut task = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        task.1 = task.0.take().map(|closure| closure());
    }

    fn result(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).1.expect("it has run, or its panic was resumed")
    }
}
