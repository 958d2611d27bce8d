//! Compiles many plans together, and runs them with no host types.
//!
//! That is much cheaper than a `#[model]` for each: equal kernels are compiled once, and clippy never sees them.

#[cfg_attr(feature = "cuda", expect(dead_code))]
mod cpu;
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
mod gpu;
mod runner;

#[cfg(not(feature = "cuda"))]
use cpu as backend;
#[cfg(feature = "cuda")]
use gpu as backend;

pub use backend::{Batch, TARGET};
pub use runner::{Runner, Timed};
use tensor_compiler::graph::Graph;
use tensor_compiler::plan::Plan;
use tensor_compiler::size::Size;
use tensor_compiler::{Options, compile_with};

/// A plan may have so many bounded dimensions.
pub const DIMS: usize = 2;

/// The plan for the device under test, with every stage verified.
pub fn plan(graph: &Graph) -> Plan {
    compile_with(graph, TARGET, Options::FOR_TESTS)
}

pub fn number(size: &Size, dims: &[usize]) -> i64 {
    size.evaluate(&|dim| dims[dim.index] as i64)
}

/// For rustc, and for the emulator's compiler.
pub fn opt_level() -> String {
    std::env::var("OPT_LEVEL").unwrap_or("0".into())
}
