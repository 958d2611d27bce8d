//! The verifiers of graphs and plans. A fault that one finds is the compiler's own, and its text shows where.

mod addresses;
mod graph;
mod hazards;
mod plan;

pub use graph::graph;
pub use plan::plan;
