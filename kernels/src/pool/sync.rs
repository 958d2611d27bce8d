//! What the pool is built from, and how it waits. The model checker replaces this module.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize};
pub use std::sync::{Arc, Mutex};
pub use std::thread;
use std::time::{Duration, Instant};

/// Waking a parked thread takes about 25 µs, so workers stay awake across the gaps of a loop.
const SPIN_BEFORE_PARKING: Duration = Duration::from_micros(500);
/// After this many spins a waiter yields, in case the thread it waits for has no core.
const SPINS_BEFORE_YIELDING: u32 = 1000;

/// Waits for a thread that is at work.
pub fn spin_until(done: impl Fn() -> bool) {
    while !spin_briefly(&done) {
        thread::yield_now();
    }
}

/// Waits for what may never come. Whoever makes it true unparks this thread.
pub fn rest_until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !spin_briefly(&done) {
        if start.elapsed() < SPIN_BEFORE_PARKING { thread::yield_now() } else { thread::park() }
    }
}

fn spin_briefly(done: impl Fn() -> bool) -> bool {
    (0..SPINS_BEFORE_YIELDING).any(|_| {
        done() || {
            std::hint::spin_loop();
            false
        }
    })
}
