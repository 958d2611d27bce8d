//! Finds the kernel behind a failed check, by following its count back through the plan.

use crate::kernel::{Expr, ExprKind, LoopNest};
use crate::plan::{Placed, Plan};

/// The step that computes the floats whose bad elements are counted in the storage `count`. There is none if the floats
/// come from outside the call, or were folded to a constant.
pub fn step_behind(plan: &Plan, count: usize) -> Option<usize> {
    source_of(plan, &plan.timeline().steps, count)
}

/// Follows `storage` back to the step that computes its floats, from the last of `steps` that writes it.
fn source_of(plan: &Plan, steps: &[Placed], storage: usize) -> Option<usize> {
    let whole = plan.outermost(storage);
    let number =
        steps.iter().rposition(|placed| placed.step.written().any(|written| plan.outermost(written) == whole))?;
    let step = steps[number].step;
    let Some(LoopNest { exprs, stores, .. }) = step.kernel.nest() else { return Some(number) };
    match stores.iter().find(|store| step.operands[store.to.operand] == storage) {
        Some(store) => source_in(plan, &steps[..=number], exprs, store.value),
        None => Some(number),
    }
}

/// Continues the search at `expr`, among the `exprs` of the last of `steps`.
fn source_in(plan: &Plan, steps: &[Placed], exprs: &[Expr], expr: usize) -> Option<usize> {
    let (last, earlier) = steps.split_last()?;
    match &exprs[expr].kind {
        ExprKind::Constant(_) | ExprKind::Literal(..) | ExprKind::Index(_) => None,
        ExprKind::Load(access) => source_of(plan, earlier, last.step.operands[access.operand]),
        _ if exprs[expr].dtype.is_float() => Some(earlier.len()),
        kind => kind.inputs().iter().find_map(|&input| source_in(plan, steps, exprs, input)),
    }
}
