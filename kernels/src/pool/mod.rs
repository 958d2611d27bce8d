//! A fork-join pool for steps that last microseconds, on a machine that other programs may want too.
//!
//! A job's work is divided into shares, one for each thread. Any thread may run a share that its worker has not begun,
//! so a phase ends when its work is done, whoever has a core. A worker that keeps losing its core stays away for a while.

mod contention;
mod demand;
mod seat;
mod sync;
mod team;
#[cfg(test)]
mod tests;
mod threads;

pub use team::Member;
pub use threads::Pool;
