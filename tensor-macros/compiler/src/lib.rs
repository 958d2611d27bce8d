//! Turns a graph of tensor values into a plan of fused kernels over buffers, and prints it as code.
//!
//! This crate knows nothing of Rust syntax or of the run-time types, and has no stable interface.

mod arrange;
pub mod autodiff;
mod convolution;
pub mod emit;
mod fuse;
pub mod graph;
pub mod inspect;
pub mod interpret;
mod layout;
mod legalize;
mod memory;
pub mod plan;
pub mod scan;
mod schedule;
mod simplify;
pub mod size;
mod strides;
pub mod summary;
pub mod tables;

pub use layout::Layout;
pub use memory::live_bytes;
pub use simplify::simplify;

// The standard hasher is slow in the unoptimised builds that a macro gets.
use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};

/// The optimisations that tests turn off, to tell their faults from others.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub fuses: bool,
    pub reuses_memory: bool,
}

/// Simplifies, fuses, orders and places everything that `graph` writes.
pub fn compile(graph: &graph::Graph) -> plan::Plan {
    compile_with(graph, Options { fuses: true, reuses_memory: true })
}

pub fn compile_with(graph: &graph::Graph, options: Options) -> plan::Plan {
    let mut plan = order(graph, fuse::Setting { depth: 0, fuses: options.fuses });
    memory::place_temporaries(&mut plan, options.reuses_memory);
    debug_assert_eq!(plan.verify(), Ok(()));
    plan
}

fn order(graph: &graph::Graph, setting: fuse::Setting) -> plan::Plan {
    let graph = legalize::legalize(&arrange::arrange(simplify(graph)));
    debug_assert_eq!(graph.verify(), Ok(()));
    schedule::schedule(fuse::fuse(graph, setting))
}
