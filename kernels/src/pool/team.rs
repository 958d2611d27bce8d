//! One job: its members go through its phases together, and each share of a phase is run by exactly one of them.

use super::contention::Contention;
use super::seat::Seat;
use super::sync::{Arc, AtomicBool, AtomicUsize, Mutex, SPINS_BEFORE_STEALING, spin, spin_until, thread};
use crate::Share;
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub type Job<'a> = &'a (dyn Fn(&Member) + Sync);

pub struct Worker {
    pub seat: Arc<Seat>,
    pub thread: thread::JoinHandle<()>,
}

/// A job's shared state, which lies on its caller's stack.
pub struct Team<'a> {
    job: Job<'a>,
    /// These are all of the pool's workers, whether or not they are members.
    workers: &'a [Worker],
    /// The members, and the shares of each phase.
    count: AtomicUsize,
    /// The shares that are finished, in all phases.
    finished: OwnLine<AtomicUsize>,
    is_abandoned: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[repr(align(128))]
struct OwnLine<T>(T);

impl<'a> Team<'a> {
    /// Runs `job` on the caller and on up to `threads - 1` free workers that are `wanted`. It waits for no worker that
    /// is taken, so callers cannot deadlock, however they nest.
    pub fn run(workers: &'a [Worker], threads: usize, wanted: impl Fn(&Seat) -> bool, job: Job<'a>) {
        let team = Team {
            job,
            workers,
            count: AtomicUsize::new(0),
            finished: OwnLine(AtomicUsize::new(0)),
            is_abandoned: AtomicBool::new(false),
            panic: Mutex::new(None),
        };
        let mut count = 1;
        for Worker { seat, .. } in workers {
            count += usize::from(count < threads && wanted(seat) && seat.claim(&team, count));
        }
        if count == 1 {
            return job(&Member::alone());
        }
        team.count.store(count, Relaxed);
        for Worker { seat, thread } in team.members() {
            // SAFETY: nothing unwinds before the offer is withdrawn below.
            unsafe { seat.offer() };
            // For a thread that is awake this only leaves a token, with no system call.
            thread.thread().unpark();
        }
        team.take_part(None);
        team.members().for_each(|worker| worker.seat.withdraw());
        team.members().for_each(|worker| worker.seat.release());
        if let Some(payload) = team.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }

    /// Runs the job as `worker`, or as the caller. Says whether it left before the end, for want of a core.
    pub fn take_part(&self, worker: Option<(&Seat, &Contention)>) -> bool {
        let (index, count) = (worker.map_or(0, |(seat, _)| seat.index()), self.count.load(Relaxed));
        let member = Member { index, count, team: Some(self), worker, ..Member::alone() };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| (self.job)(&member))) {
            let earlier = self.panic.lock().unwrap_or_else(PoisonError::into_inner).replace(payload);
            // Dropping a payload may panic, and nothing may unwind from here while others use the team.
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(earlier))) {
                std::mem::forget(payload);
            }
            self.is_abandoned.store(true, Release);
        }
        member.has_left.get()
    }

    fn members(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(|worker| worker.seat.belongs_to(self))
    }
}

/// One thread's place in a job. A worker may come late, leave, and start the job again, so a job has effects only in its phases.
pub struct Member<'a> {
    /// No other thread has this index during the job. The caller's is zero.
    pub index: usize,
    pub count: usize,
    team: Option<&'a Team<'a>>,
    worker: Option<(&'a Seat, &'a Contention)>,
    phase: Cell<usize>,
    /// Whether this member ran another's share in the last phase, whose owner is then probably still missing.
    has_stolen: Cell<bool>,
    has_left: Cell<bool>,
}

impl Member<'_> {
    /// The only member of a job that needs no pool.
    #[inline]
    pub fn alone() -> Self {
        let (phase, has_stolen, has_left) = Default::default();
        Member { index: 0, count: 1, team: None, worker: None, phase, has_stolen, has_left }
    }

    /// Runs `work` on the shares of the next phase that fall to this thread, and then sees the writes of all of them.
    /// Gives `false` if the job must return at once, because a member has panicked or this one is leaving.
    #[must_use]
    #[inline]
    pub fn phase(&self, mut work: impl FnMut(Share)) -> bool {
        match self.team {
            Some(team) => self.shared_phase(team, &mut work),
            None => {
                work(Share { index: 0, count: 1 });
                true
            }
        }
    }

    fn shared_phase(&self, team: &Team, work: &mut dyn FnMut(Share)) -> bool {
        if self.leaves() {
            return false;
        }
        let (phase, count) = (self.phase.replace(self.phase.get() + 1), self.count);
        let is_finished = || team.finished.0.load(Acquire) >= (phase + 1) * count;
        let is_over = || is_finished() || team.is_abandoned.load(Acquire);
        let mut run = |index: usize| {
            work(Share { index, count });
            team.finished.0.fetch_add(1, AcqRel);
        };
        self.begin_own(phase).map(&mut run);
        if let Some((_, contention)) = self.worker {
            contention.yield_if_due();
        }
        // Most waits are short, and a look at another's share costs its owner a cache miss.
        if self.has_stolen.replace(false) || !spin(SPINS_BEFORE_STEALING, is_over) {
            for worker in team.members().take_while(|_| !is_over() && !self.leaves()) {
                if let Some(index) = worker.seat.begin(phase) {
                    run(index);
                    self.has_stolen.set(true);
                }
            }
            match self.worker {
                Some((_, contention)) => contention.spin_until(is_over),
                None => spin_until(is_over),
            }
        }
        !self.leaves() && is_finished()
    }

    /// Runs this thread's shares of a job that is one phase. The job's end waits for the others.
    pub(super) fn only_phase(&self, work: impl Fn(Share)) {
        let others = self.team.into_iter().flat_map(Team::members).filter_map(|worker| worker.seat.begin(0));
        self.begin_own(0).into_iter().chain(others).for_each(|index| work(Share { index, count: self.count }));
    }

    /// Nobody takes the caller's share, since the job cannot end without the caller anyway.
    #[inline]
    fn begin_own(&self, phase: usize) -> Option<usize> {
        self.worker.map_or(Some(0), |(seat, _)| seat.begin(phase))
    }

    #[inline]
    fn leaves(&self) -> bool {
        self.has_left.set(self.has_left.get() || self.worker.is_some_and(|(_, contention)| contention.is_high()));
        self.has_left.get()
    }
}
