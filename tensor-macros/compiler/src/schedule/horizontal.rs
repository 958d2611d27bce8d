//! Horizontal fusion: small steps of one phase become one launch, as an optimizer's step counts do.
//!
//! Steps of one phase are independent, so merging them makes no cycle and delays nothing.

use crate::kernel::{Expr, ExprKind, Kernel, LoopNest, Store};
use crate::plan::{Step, Task, Work};
use crate::target::Fusion;
use std::rc::Rc;

/// `tasks` are sorted by phase.
pub(super) fn merge_small_steps(tasks: &mut Vec<Task>, limits: Fusion) {
    let (mut merged, mut positions): (Vec<Task>, Vec<usize>) = Default::default();
    // For each step of this phase that may still grow, its position and how many kernels it holds.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for mut task in tasks.drain(..) {
        task.dependencies.iter_mut().for_each(|other| *other = positions[*other]);
        if merged.last().is_some_and(|last| last.phase != task.phase) {
            open.clear();
        }
        let mut position = merged.len();
        if let Some(nest) = small_nest(&task, limits) {
            let has_its_axes = |&(other, _): &(usize, usize)| {
                nest_of(&merged[other]).is_some_and(|other| (&other.axes, other.reduced) == (&nest.axes, nest.reduced))
            };
            match open.iter().position(has_its_axes).map(|found| open.swap_remove(found)) {
                Some((other, count)) if count < limits.horizontal_kernels && has_room(&merged[other], nest, limits) => {
                    position = other;
                    open.push((other, count + 1));
                }
                _ => open.push((position, 1)),
            }
        }
        positions.push(position);
        match (merged.get_mut(position), task.work) {
            (Some(Task { work: Work::Step(step), dependencies, .. }), Work::Step(other)) => {
                append(step, other);
                dependencies.extend(task.dependencies);
            }
            (_, work) => merged.push(Task { work, ..task }),
        }
    }
    for task in &mut merged {
        task.dependencies.sort_unstable();
        task.dependencies.dedup();
    }
    *tasks = merged;
}

fn nest_of(task: &Task) -> Option<&LoopNest> {
    let Work::Step(step) = &task.work else { return None };
    if let Kernel::Loops(nest) = &*step.kernel { Some(nest) } else { None }
}

fn small_nest(task: &Task, limits: Fusion) -> Option<&LoopNest> {
    let points = |nest: &LoopNest| nest.axes.iter().fold(1, |points: i64, axis| points.saturating_mul(axis.bound()));
    nest_of(task).filter(|nest| points(nest) <= limits.horizontal_points)
}

fn has_room(task: &Task, other: &LoopNest, limits: Fusion) -> bool {
    let streams = |nest: &LoopNest| nest.accesses().filter(|access| access.address.axes() != 0).count();
    nest_of(task).is_some_and(|nest| {
        nest.exprs.len() + other.exprs.len() <= limits.most_exprs
            && streams(nest) + streams(other) < limits.most_streams
    })
}

/// Appends the work of `other` to `step`. Both are loop nests over the same axes.
fn append(step: &mut Step, other: Step) {
    let (Kernel::Loops(nest), Kernel::Loops(mut added)) =
        (Rc::make_mut(&mut step.kernel), Rc::unwrap_or_clone(other.kernel))
    else {
        unreachable!("only loops are merged")
    };
    let mut operand = |(storage, dtype)| {
        step.operands.iter().position(|&known| known == storage).unwrap_or_else(|| {
            step.operands.push(storage);
            nest.operands.push(dtype);
            nest.operands.len() - 1
        })
    };
    let operands: Vec<usize> = other.operands.into_iter().zip(added.operands.drain(..)).map(&mut operand).collect();
    added.indices_mut().for_each(|index| *index = index.renumber_lookups(&|old| operands[old]));
    added.accesses_mut().for_each(|access| access.operand = operands[access.operand]);

    let first = nest.exprs.len();
    for Expr { kind, .. } in &mut added.exprs {
        match kind {
            ExprKind::Apply(_, inputs) => inputs.iter_mut().for_each(|input| *input += first),
            ExprKind::Reduce(_, input) => *input += first,
            _ => {}
        }
    }
    nest.exprs.extend(added.exprs);
    nest.stores.extend(added.stores.into_iter().map(|store| Store { value: first + store.value, ..store }));
    step.lines.extend(other.lines);
    step.lines.sort_unstable();
    step.lines.dedup();
}
