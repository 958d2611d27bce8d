//! Turns a graph of tensor values into a plan of fused kernels for one target, and prints that as code.
//!
//! This crate knows nothing of Rust syntax or of the run-time types, and has no stable interface.
//!
//! A module uses only those before it here: `size`, `graph`, `autodiff`, `interpret`, `kernel`, `plan`, `target`,
//! `passes`, `fuse`, `schedule`, `verify`, `pipeline`, `inspect`, `report`, `emit`, `routines`.

pub mod autodiff;
pub mod emit;
mod fuse;
pub mod graph;
pub mod inspect;
pub mod interpret;
pub mod kernel;
mod passes;
mod pipeline;
pub mod plan;
pub mod report;
pub mod routines;
mod schedule;
pub mod size;
pub mod target;
pub mod verify;

pub use pipeline::{Options, check_memory, compile, compile_with, lower};

// The standard hasher is slow in the unoptimised builds that a macro gets.
use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};
