//! Damaged and lying files, and saves that are cut short. A binary of its own, since it counts what readers allocate.

mod formats;
mod fuzz;
#[cfg(target_os = "linux")]
mod interrupted;
mod lies;
mod mutate;
mod reader;

use std::sync::{Mutex, MutexGuard, PoisonError};
use tensor_tests::allocations::Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Every test holds this, because the allocator counts all threads.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
