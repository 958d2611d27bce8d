//! How one worker is offered a job, and how the offer is taken back. Nobody waits for a worker that has not accepted.

use super::contention::Contention;
use super::sync::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, spin_until};
use super::team::Team;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const RESTING: u8 = 0;
/// The claimant has published its team. Either the worker accepts, or the claimant withdraws the offer.
const OFFERED: u8 = 1;
/// The worker uses the team, so the claimant must keep that alive.
const WORKING: u8 = 2;
const CLOSING: u8 = 3;

#[repr(align(128))]
pub struct Seat {
    /// The team that has claimed it, or null.
    team: AtomicPtr<()>,
    /// The index of the worker's share in that team.
    index: AtomicUsize,
    /// The phases in which some member has begun that share.
    begun: AtomicUsize,
    state: AtomicU8,
    /// A hint that the worker is backing off.
    is_away: AtomicBool,
}

impl Seat {
    /// A new seat counts as working until `work` has started.
    pub fn new() -> Seat {
        Seat {
            team: AtomicPtr::new(null_mut()),
            index: AtomicUsize::new(0),
            begun: AtomicUsize::new(0),
            state: AtomicU8::new(WORKING),
            is_away: AtomicBool::new(false),
        }
    }

    /// The worker's whole life.
    pub fn work(&self) {
        let (contention, state) = (Contention::new(), || self.state.load(Acquire));
        self.state.store(RESTING, Release);
        loop {
            contention.rest_until(|| state() != RESTING);
            if state() == CLOSING {
                return;
            }
            if contention.is_high() {
                self.is_away.store(true, Relaxed);
                contention.probe();
            }
            if self.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed).is_ok() {
                // SAFETY: the claimant keeps its team alive while this seat is working.
                let team = unsafe { &*self.team.load(Relaxed).cast::<Team>() };
                let left_early = team.take_part(Some((self, &contention)));
                // The offer then stands, so that the worker can come back to a long job.
                self.state.store(if left_early { OFFERED } else { RESTING }, Release);
            }
            if contention.is_high() {
                self.is_away.store(true, Relaxed);
                contention.back_off(|| state() == CLOSING);
            }
            self.is_away.store(false, Relaxed);
        }
    }

    pub fn is_away(&self) -> bool {
        self.is_away.load(Relaxed)
    }

    /// Reserves a free seat for the share `index` of `team`.
    pub fn claim(&self, team: &Team, index: usize) -> bool {
        let is_claimed = self.team.compare_exchange(null_mut(), address(team), Acquire, Relaxed).is_ok();
        if is_claimed {
            self.index.store(index, Relaxed);
            self.begun.store(0, Relaxed);
        }
        is_claimed
    }

    pub fn belongs_to(&self, team: &Team) -> bool {
        self.team.load(Relaxed) == address(team)
    }

    /// The worker must be unparked next.
    ///
    /// # Safety
    /// The caller has claimed this seat, and its team lives until `withdraw` has returned.
    pub unsafe fn offer(&self) {
        self.state.store(OFFERED, Release);
    }

    /// Gives the index of this seat's share, to the one member that is to run it in `phase`.
    #[inline]
    pub fn begin(&self, phase: usize) -> Option<usize> {
        // A plain load leaves the line in its owner's cache. The team's count of finished shares orders the work itself.
        let is_begun = self.begun.load(Relaxed) != phase
            || self.begun.compare_exchange(phase, phase + 1, Relaxed, Relaxed).is_err();
        (!is_begun).then(|| self.index())
    }

    pub fn index(&self) -> usize {
        self.index.load(Relaxed)
    }

    /// Takes the offer back, or waits for the worker to leave the job.
    pub fn withdraw(&self) {
        spin_until(|| match self.state.load(Acquire) {
            OFFERED => self.state.compare_exchange(OFFERED, RESTING, Acquire, Relaxed).is_ok(),
            state => state == RESTING,
        });
    }

    /// No member of the team may be at work, since each can begin this seat's share.
    pub fn release(&self) {
        self.team.store(null_mut(), Release);
    }

    /// The worker must be unparked next.
    pub fn close(&self) {
        self.state.store(CLOSING, Release);
    }
}

fn address(team: &Team) -> *mut () {
    std::ptr::from_ref(team).cast_mut().cast()
}
