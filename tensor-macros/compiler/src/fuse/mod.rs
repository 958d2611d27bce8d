//! Fusion: decides which values get a kernel of their own, which share one, and which are stored.
//!
//! 1. `roots` picks the values that are computed exactly once. The rest are inlined into them.
//! 2. `group` lets each root join a neighbour's kernel, wherever `body` proves that it reads that
//!    kernel's values only at the point being computed.
//! 3. `commit` puts each write of state into the kernel that computes it, once the old contents have
//!    had their last read.
//! 4. `lower` stores what other kernels need, and turns indices into addresses.

mod body;
mod commit;
mod group;
mod lower;
mod producers;
mod roots;

use crate::HashMap;
use crate::graph::{Graph, Guard, Storage};
use crate::plan::{Plan, Step};

/// Kernels that have no order yet.
pub(crate) struct Fused {
    pub storages: Vec<Storage>,
    pub guards: Vec<Guard>,
    /// In the order of their first values in the graph.
    pub steps: Vec<Step>,
    /// For each step that stands for a loop, its body.
    pub bodies: HashMap<usize, Plan>,
    /// For each step, those that must finish before it starts.
    pub dependencies: Vec<Vec<usize>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Setting {
    /// How many loops the graph is inside of.
    pub depth: usize,
    /// Without this, each operation has a kernel of its own.
    pub fuses: bool,
}

pub(crate) fn fuse(graph: Graph, setting: Setting) -> Fused {
    let mut groups = group::Groups::of(graph, setting.fuses);
    let homes = commit::commit_writes(&mut groups);
    lower::lower(groups, homes, setting)
}
