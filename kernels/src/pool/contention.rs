//! How a worker waits, and how it learns from that whether other threads want its core. The model checker replaces this module.
//!
//! A worker that is preempted inside a share holds up its team for a time slice, which is thousands of phases. So it
//! yields often between shares, where losing the core holds up nobody, and it measures how long the yields take.

use super::sync::{SPINS_BEFORE_YIELDING, spin, thread};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Waking a parked thread takes about 25 µs, so workers stay awake across the gaps of a loop.
const SPIN_BEFORE_PARKING: Duration = Duration::from_micros(500);
/// A worker with no time to wait still yields this often, which is well within any time slice.
const YIELD_INTERVAL: Duration = Duration::from_micros(250);
/// A yield that takes longer than this has let another thread run.
const LONGEST_IDLE_YIELD: Duration = Duration::from_micros(100);
/// The core is contended once the worker has lost this much more than half of the time that it held.
const TOLERATED_LOSS: Duration = Duration::from_millis(2);
/// After backing off, a worker must hold its core for this long before it takes work again.
const PROBE: Duration = Duration::from_millis(4);
/// The back-off doubles from the first to the second while the contention lasts.
const BACK_OFFS: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(128)];
/// Contention that returns after this long is a new spell of it.
const CALM: Duration = Duration::from_millis(50);

/// One worker's record of the competition for its core.
pub struct Contention {
    /// When the worker last got its core back.
    resumed: Cell<Instant>,
    /// The time that the worker has lost, less half of the time that it has held since.
    loss: Cell<Duration>,
    /// The length of the last back-off, and when that ended.
    back_off: Cell<(Duration, Instant)>,
}

impl Contention {
    pub fn new() -> Contention {
        let now = Instant::now();
        Contention { resumed: Cell::new(now), loss: Cell::default(), back_off: Cell::new((Duration::ZERO, now)) }
    }

    /// Whether the worker would slow a team down.
    #[inline]
    pub fn is_high(&self) -> bool {
        self.loss.get() > TOLERATED_LOSS
    }

    #[inline]
    pub fn yield_if_due(&self) {
        if self.resumed.get().elapsed() > YIELD_INTERVAL {
            self.yield_now();
        }
    }

    /// Waits for a thread that is at work, or until the contention is high.
    pub fn spin_until(&self, done: impl Fn() -> bool) {
        while !self.is_high() && !spin(SPINS_BEFORE_YIELDING, &done) {
            self.yield_now();
        }
    }

    /// Waits for what may never come. Whoever makes it true unparks this thread.
    pub fn rest_until(&self, done: impl Fn() -> bool) {
        let start = Instant::now();
        self.spin_until(|| done() || start.elapsed() > SPIN_BEFORE_PARKING);
        while !done() {
            thread::park();
            self.resumed.set(Instant::now());
        }
    }

    /// Sleeps, for longer each time in a row, unless `ends` comes true. The contention stays high until a probe passes.
    pub fn back_off(&self, ends: impl Fn() -> bool) {
        let ((last, ended), [shortest, longest]) = (self.back_off.get(), BACK_OFFS);
        let length = if ended.elapsed() < CALM { (2 * last).clamp(shortest, longest) } else { shortest };
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !ends()) {
            thread::park_timeout(left);
        }
        self.back_off.set((length, end));
    }

    /// Tries to hold the core for a while, with no work in hand, and forgets the contention if it can.
    pub fn probe(&self) {
        let start = Instant::now();
        while start.elapsed() < PROBE {
            spin(SPINS_BEFORE_YIELDING, || false);
            if self.yield_now() {
                return self.loss.set(2 * TOLERATED_LOSS);
            }
        }
        self.loss.set(Duration::ZERO);
    }

    /// Says whether another thread ran.
    fn yield_now(&self) -> bool {
        let start = Instant::now();
        thread::yield_now();
        let held = start - self.resumed.replace(Instant::now());
        let lost = Some(self.resumed.get() - start).filter(|&lost| lost > LONGEST_IDLE_YIELD);
        self.loss.set((self.loss.get() + lost.unwrap_or_default()).saturating_sub(held / 2));
        lost.is_some()
    }
}
