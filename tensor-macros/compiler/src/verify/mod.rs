//! The verifiers of graphs and plans. A fault that they find is a bug in the compiler, and its text shows where.

mod addresses;
mod graph;
mod hazards;
mod plan;

pub use graph::graph;
pub use plan::plan;
