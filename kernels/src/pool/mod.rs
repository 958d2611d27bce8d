//! A fork-join pool for steps that last microseconds.

mod demand;
mod sync;
mod team;

pub use team::{Member, Pool};
