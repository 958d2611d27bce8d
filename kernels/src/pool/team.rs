//! Each caller claims a team of idle workers for one job. Nobody waits for a worker that is taken, so
//! callers cannot deadlock, however they nest.

use super::demand::{Demand, give};
use super::sync::{Arc, AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Mutex, rest_until, spin_until, thread};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

type Job<'a> = &'a (dyn Fn(&Member) + Sync);

/// Threads that help callers with their jobs.
pub struct Pool {
    workers: Vec<(Arc<Seat>, thread::JoinHandle<()>)>,
    demand: Demand,
}

/// How one worker is given work.
#[repr(align(128))]
struct Seat {
    /// The `Team` that has claimed it, or null.
    team: AtomicPtr<()>,
    index: AtomicUsize,
    /// The claimant sets `WORKING`, which publishes the team, and the worker answers with `RESTING`.
    state: AtomicU8,
}

const RESTING: u8 = 0;
const WORKING: u8 = 1;
const CLOSING: u8 = 2;

/// One job. It lies on its caller's stack.
struct Team<'a> {
    job: Job<'a>,
    members: AtomicUsize,
    /// Arrivals at all of its barriers.
    arrivals: OwnLine<AtomicUsize>,
    abandoned: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[repr(align(128))]
struct OwnLine<T>(T);

impl Pool {
    /// A pool of `threads`, counting the caller. It has fewer if the system refuses to start one.
    pub fn new(threads: usize) -> Pool {
        let spawn = |number| {
            let seat =
                Seat { team: AtomicPtr::new(null_mut()), index: AtomicUsize::new(0), state: AtomicU8::new(WORKING) };
            let seat = Arc::new(seat);
            let own = Arc::clone(&seat);
            Some((seat, thread::Builder::new().name(format!("tensor-{number}")).spawn(move || own.work()).ok()?))
        };
        let workers: Vec<_> = (1..threads).map_while(spawn).collect();
        // Starting a thread allocates; none of that may fall inside the first job.
        workers.iter().for_each(|(seat, _)| seat.wait_until_resting());
        Pool { workers, demand: Demand::new() }
    }

    /// The workers and the caller.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Runs `job` on the caller and on its share of the idle workers, which may be none.
    ///
    /// A panic in any member opens the others' barriers, and resumes here once all have stopped.
    pub fn run(&self, job: Job) {
        self.demand.share(self.threads(), |threads| self.run_on(threads, job));
    }

    /// Runs `first` on the caller, and `second` on a worker if one can be spared, or else afterwards.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let (first, second) = (Task::new(first), Task::new(second));
        self.demand.share(self.threads(), |threads| {
            self.run_on(threads.min(2), &|member| {
                give((threads + member.index) / member.count, || {
                    if member.index == 0 {
                        first.run();
                    }
                    if member.index == member.count - 1 {
                        second.run();
                    }
                })
            })
        });
        (first.result(), second.result())
    }

    fn run_on(&self, threads: usize, job: Job) {
        if threads <= 1 {
            return job(&Member::alone());
        }
        let team = Team {
            job,
            members: AtomicUsize::new(0),
            arrivals: OwnLine(AtomicUsize::new(0)),
            abandoned: AtomicBool::new(false),
            panic: Mutex::new(None),
        };
        let address = (&raw const team).cast_mut().cast();
        let claim = |seat: &Seat| seat.team.compare_exchange(null_mut(), address, Acquire, Relaxed).is_ok();
        let helpers = self.workers.iter().filter(|(seat, _)| claim(seat)).take(threads - 1).count();
        team.members.store(helpers + 1, Relaxed);

        let claimed = || self.workers.iter().filter(|(seat, _)| seat.team.load(Relaxed) == address).take(helpers);
        for (index, (seat, worker)) in (1..).zip(claimed()) {
            seat.index.store(index, Relaxed);
            seat.state.store(WORKING, Release);
            // For a thread that is awake this only leaves a token, with no system call.
            worker.thread().unpark();
        }
        team.take_part(0);
        for (seat, _) in claimed() {
            seat.wait_until_resting();
            seat.team.store(null_mut(), Release);
        }
        if let Some(payload) = team.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (seat, worker) in self.workers.drain(..) {
            seat.state.store(CLOSING, Release);
            worker.thread().unpark();
            // A worker catches its jobs' panics, so there is no error to pass on.
            let _ = worker.join();
        }
    }
}

impl Seat {
    fn work(&self) {
        loop {
            self.state.store(RESTING, Release);
            rest_until(|| self.state.load(Acquire) != RESTING);
            if self.state.load(Relaxed) == CLOSING {
                return;
            }
            // SAFETY: the claimant keeps its team alive until this seat rests again.
            let team = unsafe { &*self.team.load(Relaxed).cast::<Team>() };
            team.take_part(self.index.load(Relaxed));
        }
    }

    fn wait_until_resting(&self) {
        spin_until(|| self.state.load(Acquire) == RESTING);
    }
}

impl Team<'_> {
    fn take_part(&self, index: usize) {
        let member = Member { index, count: self.members.load(Relaxed), team: Some(self), barriers: Cell::new(0) };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| (self.job)(&member))) {
            let earlier = self.panic.lock().unwrap_or_else(PoisonError::into_inner).replace(payload);
            // Dropping a payload may panic, and nothing may unwind from here while others use the team.
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(earlier))) {
                std::mem::forget(payload);
            }
            self.abandoned.store(true, Release);
        }
    }
}

/// One thread's place in a job.
pub struct Member<'a> {
    pub index: usize,
    pub count: usize,
    team: Option<&'a Team<'a>>,
    barriers: Cell<usize>,
}

impl Member<'_> {
    /// The only member of a job that needs no pool.
    #[inline]
    pub fn alone() -> Self {
        Member { index: 0, count: 1, team: None, barriers: Cell::new(0) }
    }

    /// Waits until every member has arrived, and then sees their writes. Gives `false` if one has
    /// panicked, and the job must return at once.
    #[must_use]
    #[inline]
    pub fn barrier(&self) -> bool {
        let Some(team) = self.team else { return true };
        self.barriers.set(self.barriers.get() + 1);
        team.arrivals.0.fetch_add(1, AcqRel);
        let all_arrived = || team.arrivals.0.load(Acquire) >= self.barriers.get() * self.count;
        spin_until(|| all_arrived() || team.abandoned.load(Acquire));
        all_arrived()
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
