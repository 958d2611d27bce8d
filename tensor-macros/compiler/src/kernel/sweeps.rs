//! Sorts a kernel's reductions and stores into sweeps over its reduced axes.

use super::{ExprKind, LoopNest, Store};
use crate::graph::Reduction;
use crate::graph::layout::PANEL;

/// The expression `expr`, which reduces the expression `input`.
#[derive(Clone, Copy)]
pub(crate) struct Accumulation {
    pub expr: usize,
    pub reduction: Reduction,
    pub input: usize,
}

#[derive(Default)]
pub(crate) struct Sweep<'a> {
    pub reductions: Vec<Accumulation>,
    pub stores: Vec<&'a Store>,
}

/// Each reduction and store is in the first sweep that can compute it, except that a store in place
/// waits for the last sweep.
pub(crate) fn sweeps_of(nest: &LoopNest) -> Vec<Sweep<'_>> {
    let (mut sweeps, mut sweeps_before): (Vec<Sweep>, Vec<usize>) = (Vec::new(), Vec::new());
    for (expr, node) in nest.exprs.iter().enumerate() {
        let sweep = node.kind.inputs().iter().map(|&input| sweeps_before[input]).max().unwrap_or(0);
        if let ExprKind::Reduce(reduction, input) = node.kind {
            sweeps.resize_with(sweeps.len().max(sweep + 1), Sweep::default);
            sweeps[sweep].reductions.push(Accumulation { expr, reduction, input });
        }
        sweeps_before.push(sweep + usize::from(matches!(node.kind, ExprKind::Reduce(..))));
    }
    let stores = || nest.stores.iter().filter(|store| is_in_a_sweep(nest, store));
    let count = stores().map(|store| sweeps_before[store.value] + 1).fold(sweeps.len(), usize::max);
    sweeps.resize_with(count, Sweep::default);
    for store in stores() {
        sweeps[if store.in_place { count - 1 } else { sweeps_before[store.value] }].stores.push(store);
    }
    sweeps
}

/// The reduced axes whose loops go outside and inside that of the `lanes`. Short axes that follow the lanes' stay inside,
/// so that a sum reads each cache line once, and neighbours that cancel do so before the total grows.
pub(crate) fn around_lanes(nest: &LoopNest, lanes: Option<usize>) -> (Vec<usize>, Vec<usize>) {
    let serial = (0..nest.axes.len()).filter(|&axis| Some(axis) != lanes && nest.is_reduced(axis));
    serial.partition(|&axis| lanes.is_none_or(|lanes| axis < lanes) || nest.axes[axis].bound() >= PANEL)
}

/// The stores that have one value for all points of the reduced axes.
pub(crate) fn stores_after_sweeps(nest: &LoopNest) -> Vec<&Store> {
    nest.stores.iter().filter(|store| !is_in_a_sweep(nest, store)).collect()
}

/// The loads that `roots` need, apart from those behind a finished reduction.
pub(crate) fn loads_behind(nest: &LoopNest, roots: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut is_needed = vec![false; nest.exprs.len()];
    roots.for_each(|root| is_needed[root] = true);
    for (expr, node) in nest.exprs.iter().enumerate().rev() {
        if is_needed[expr] && !matches!(node.kind, ExprKind::Reduce(..)) {
            node.kind.inputs().iter().for_each(|&input| is_needed[input] = true);
        }
    }
    (0..nest.exprs.len())
        .filter(|&expr| is_needed[expr] && matches!(nest.exprs[expr].kind, ExprKind::Load(_)))
        .collect()
}

/// The loads along the reduced axes that more than one of `sweeps` makes.
pub(crate) fn reloaded(nest: &LoopNest, sweeps: &[Sweep]) -> Vec<usize> {
    let (mut counts, varies) = (vec![0; nest.exprs.len()], nest.varying_axes());
    for Sweep { reductions, stores } in sweeps {
        let roots = reductions.iter().map(|sum| sum.input).chain(stores.iter().map(|store| store.value));
        loads_behind(nest, roots).into_iter().for_each(|expr| counts[expr] += 1);
    }
    (0..nest.exprs.len()).filter(|&expr| counts[expr] > 1 && varies[expr] & nest.reduced != 0).collect()
}

fn is_in_a_sweep(nest: &LoopNest, store: &Store) -> bool {
    store.to.address.axes() & nest.reduced != 0
}
