//! Sorts a kernel's reductions and stores into passes over its reduced axes.

use crate::graph::Reduction;
use crate::plan::{ExprKind, Formula, Store};

#[derive(Default)]
pub(super) struct Pass<'a> {
    /// Each with its own expression first, and that of its input last.
    pub reductions: Vec<(usize, Reduction, usize)>,
    pub stores: Vec<&'a Store>,
}

/// Each reduction and store is in the first pass that can compute it, except that what is
/// overwritten waits for the last.
pub(super) fn passes_of(formula: &Formula) -> Vec<Pass<'_>> {
    let (mut passes, mut passes_before): (Vec<Pass>, Vec<usize>) = (Vec::new(), Vec::new());
    for (expr, own) in formula.exprs.iter().enumerate() {
        let pass = own.kind.inputs().iter().map(|&input| passes_before[input]).max().unwrap_or(0);
        if let ExprKind::Reduce(reduction, input) = own.kind {
            passes.resize_with(passes.len().max(pass + 1), Pass::default);
            passes[pass].reductions.push((expr, reduction, input));
        }
        passes_before.push(pass + usize::from(matches!(own.kind, ExprKind::Reduce(..))));
    }
    let stores = || formula.stores.iter().filter(|store| is_in_a_pass(formula, store));
    let count = stores().map(|store| passes_before[store.value] + 1).fold(passes.len(), usize::max);
    passes.resize_with(count, Pass::default);
    for store in stores() {
        passes[if store.in_place { count - 1 } else { passes_before[store.value] }].stores.push(store);
    }
    passes
}

/// Those of one value for all of the reduced axes.
pub(super) fn stores_after_passes(formula: &Formula) -> Vec<&Store> {
    formula.stores.iter().filter(|store| !is_in_a_pass(formula, store)).collect()
}

fn is_in_a_pass(formula: &Formula, store: &Store) -> bool {
    store.to.address.axes() & formula.reduced != 0
}
