//! Fusion: decides which values get a kernel of their own, which share one, and which are stored.
//!
//! 1. `roots` picks the values that are computed exactly once. The rest are inlined into them.
//! 2. `group` lets each root join a neighbour's kernel, wherever `body` proves that it reads that
//!    kernel's values only at the point being computed.
//! 3. `commit` puts each write of state into the kernel that computes it, once the old contents have
//!    had their last read.
//! 4. `homes` gives a storage to what other kernels need, and `loops` compiles bodies over those.
//! 5. `lower` turns indices into addresses.

mod axes;
mod body;
mod commit;
mod group;
mod homes;
mod loops;
mod lower;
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
    let mut all = group::Groups::of(graph, setting.fuses);
    let written = commit::commit_writes(&mut all);
    let mut homes = homes::Homes::choose(&all, written);
    let bodies = loops::compile_bodies(&all, &mut homes, setting);
    let steps = all.groups.iter().map(|group| lower::lower(&all.graph, &homes, &group.body)).collect();
    let dependencies = all.groups.iter().map(|group| group.dependencies.iter().copied().collect()).collect();
    Fused { storages: homes.storages, guards: all.graph.guards.clone(), steps, bodies, dependencies }
}
