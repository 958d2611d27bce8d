//! Finds the kernel behind a failed check, by following its count back through the plan.

use crate::graph::Function;
use crate::memory::outermost;
use crate::plan::{Expr, ExprKind, Formula, Plan};

/// The step that computes the floats whose breaches are counted in the storage `count`. There is none if
/// they come from outside the call, or were folded to a constant.
pub fn step_behind(plan: &Plan, count: usize) -> Option<usize> {
    source_of(plan, count, plan.steps.len())
}

/// Starts at the last step before `end` that writes `storage`.
fn source_of(plan: &Plan, storage: usize, end: usize) -> Option<usize> {
    let whole = outermost(plan, storage);
    let number = plan.steps[..end].iter().rposition(|step| step.written().any(|own| outermost(plan, own) == whole))?;
    let step = &plan.steps[number];
    let Some(Formula { exprs, stores, .. }) = step.kernel.formula() else { return Some(number) };
    match stores.iter().find(|store| step.operands[store.to.operand] == storage) {
        Some(store) => source_in(plan, number, exprs, store.value),
        None => Some(number),
    }
}

fn source_in(plan: &Plan, number: usize, exprs: &[Expr], expr: usize) -> Option<usize> {
    match &exprs[expr].kind {
        ExprKind::Constant(_) | ExprKind::Index(_) => None,
        ExprKind::Load(access) => source_of(plan, plan.steps[number].operands[access.operand], number),
        ExprKind::Apply(Function::Cast, inputs) if exprs[inputs[0]].dtype == exprs[expr].dtype => {
            source_in(plan, number, exprs, inputs[0])
        }
        _ if exprs[expr].dtype.is_float() => Some(number),
        kind => kind.inputs().iter().find_map(|&input| source_in(plan, number, exprs, input)),
    }
}
