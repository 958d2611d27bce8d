//! Times the steps of a plan, for profiles.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// Divides the time that passes among the steps of a plan.
pub struct Stopwatch<'a> {
    nanoseconds: &'a [AtomicU64],
    last: Instant,
}

impl Stopwatch<'_> {
    pub fn start(nanoseconds: &[AtomicU64]) -> Stopwatch<'_> {
        Stopwatch { nanoseconds, last: Instant::now() }
    }

    /// Adds the time since the last lap to `step`.
    pub fn lap(&mut self, step: usize) {
        let earlier = std::mem::replace(&mut self.last, Instant::now());
        self.nanoseconds[step].fetch_add((self.last - earlier).as_nanos() as u64, Relaxed);
    }
}
