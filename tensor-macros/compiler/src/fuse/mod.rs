//! Fusion: decides which values get a kernel of their own, which share one, and which are stored.
//!
//! 1. `roots` picks the values that are computed exactly once. The rest are inlined into them.
//! 2. `group` lets each root join a neighbour's kernel, wherever `draft` proves that it reads that
//!    kernel's values only at the point being computed.
//! 3. `commit` puts each write of state into the kernel that computes it, once the old contents have
//!    had their last read.
//! 4. `pitch` pads some rows, `buffers` assigns a storage to what other kernels need, and `loops` binds each loop's body to those.
//! 5. `lower` turns indices into addresses.

mod axes;
mod buffers;
mod commit;
mod draft;
mod group;
mod loops;
mod lower;
mod pitch;
mod roots;
pub(crate) mod tables;

use crate::graph::{Graph, Op, Storage};
use crate::plan::{Plan, Task, Work};
use crate::target::Target;
use std::collections::BTreeSet;

/// Fuses the legal `graph` into a plan. Its tasks are in the order of their first values, and have no phases yet.
/// Without `fuses`, each operation has a kernel of its own.
pub(crate) fn fuse(graph: Graph, target: &Target, fuses: bool) -> Plan {
    let guards = graph.guards.clone();
    let (storages, tasks) = tasks_of(graph, target, fuses, 0);
    Plan { storages, tasks, guards, setup_tasks: 0, unguarded_tasks: 0, arena_bytes: 0 }
}

/// `depth` counts the loops around `graph`. The storages are the graph's, and then the temporaries.
fn tasks_of(graph: Graph, target: &Target, fuses: bool, depth: usize) -> (Vec<Storage>, Vec<Task>) {
    let mut all = group::Groups::of(graph, target.fusion, fuses);
    let written = commit::commit_writes(&mut all);
    if let Some(alignment) = target.row_alignment {
        pitch::pad_rows(&mut all, alignment);
    }
    let mut buffers = buffers::Buffers::assign(&all, written);
    let work = |group: &group::Group| match &all.graph[group.draft.first()].op {
        Op::Scan(scan) => {
            let fuse_body = |body| tasks_of(body, target, fuses, depth + 1);
            let inner = loops::bind(&all.graph, scan, &group.draft, &mut buffers, depth, fuse_body);
            (!inner.body.is_empty()).then_some(Work::Loop(inner))
        }
        // A concatenation needs no kernel, since its inputs are stored where its result will be.
        Op::Concat(_) => None,
        _ => Some(Work::Step(lower::lower(&all.graph, &buffers, &group.draft))),
    };
    let works: Vec<Option<Work>> = all.groups.iter().map(work).collect();

    // A group without work gets no task, so its dependents inherit its dependencies.
    let mut count = 0..;
    let numbers: Vec<Option<usize>> = works.iter().map(|work| work.as_ref().and_then(|_| count.next())).collect();
    let task = |(work, group): (Option<Work>, &group::Group)| {
        let (work, mut dependencies, mut pending) = (work?, BTreeSet::new(), Vec::from_iter(&group.dependencies));
        while let Some(&other) = pending.pop() {
            match numbers[other] {
                Some(number) => _ = dependencies.insert(number),
                None => pending.extend(&all.groups[other].dependencies),
            }
        }
        Some(Task { work, dependencies: dependencies.into_iter().collect(), phase: 0 })
    };
    let tasks = works.into_iter().zip(&all.groups).filter_map(task).collect();
    (buffers.storages, tasks)
}
