//! Unroll-and-jam: one pass over the reduced axes serves several neighbouring points of a kept axis.
//!
//! Their sums then wait on none of the others, and what they have in common is loaded once: a depthwise convolution's
//! weights, and the overlap of its windows. No sum changes its order.

use super::lanes::{LaneStride, lane_stride};
use super::sweeps::{loads_behind, sweeps_of};
use super::{Access, Expr, ExprKind, LoopNest, Store};
use crate::HashMap;
use crate::graph::layout::PANEL;
use crate::size::{Axes, Size};

/// More sums than this would not stay in sixteen registers.
const MOST_COPIES: i64 = 7;
/// The code of a longer kernel would cost more build time than the copies save.
const MOST_EXPRS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jam {
    /// A kept axis of constant extent. If `copies` does not divide that, the last block overlaps the one before.
    pub axis: usize,
    pub copies: i64,
    /// The innermost reduced axis, if that is written out too.
    pub unrolled: Option<usize>,
}

/// A nest in which `Jam::axis` counts the first of the copies, and `Jam::unrolled` has an extent of 1.
pub(crate) struct Jammed {
    /// It has the stores of each copy in turn.
    pub nest: LoopNest,
    /// What each reduction takes in at one point, in order.
    pub terms: HashMap<usize, Vec<usize>>,
}

impl Jam {
    /// The jam along the last kept axis whose points share a load, if lanes run along `vector_axis`.
    pub(crate) fn of(nest: &LoopNest, vector_axis: usize) -> Option<Jam> {
        let (sweeps, varies) = (sweeps_of(nest), nest.varying_axes());
        let [sweep] = &sweeps[..] else { return None };
        let is_plain = sweep.stores.is_empty() && sweep.reductions.len() == 1;
        let varies_in_the_sweep = |index: &&Size| index.axes() & nest.reduced != 0;
        let is_whole =
            |index| matches!(lane_stride(nest, index, vector_axis), LaneStride::Same | LaneStride::Consecutive);
        if !is_plain || nest.exprs.len() > MOST_EXPRS || !nest.indices().filter(varies_in_the_sweep).all(is_whole) {
            return None;
        }
        let loads = loads_behind(nest, sweep.reductions.iter().map(|sum| sum.input));
        let moves_with = |axes: Axes| loads.iter().any(|&load| varies[load] & axes == axes);
        let is_shared =
            |axis: usize| loads.iter().any(|&load| varies[load] & nest.reduced != 0 && varies[load] & 1 << axis == 0);
        let (reduced, kept) = nest.reduced_and_kept(None);
        // A sum along its lanes waits on memory, unless it meets each row many times, as distances between all pairs do.
        let is_reused = |&load: &usize| nest.points_along(!varies[load]).bound() >= PANEL;
        if nest.is_reduced(vector_axis) && !loads.iter().all(is_reused) {
            return None;
        }
        let axis = kept.into_iter().rfind(|&axis| axis != vector_axis && !nest.axes[axis].is(1) && is_shared(axis))?;
        let extent = nest.axes[axis].as_constant().filter(|_| moves_with(1 << axis))?;
        let blocks = (extent + MOST_COPIES - 1) / MOST_COPIES;
        let copies = (extent + blocks - 1) / blocks;
        // An overlapping block would read what another thread may be overwriting.
        if extent % copies != 0 && nest.stores.iter().any(|store| store.in_place) {
            return None;
        }
        let is_short = |inner: usize| nest.axes[inner].as_constant().is_some_and(|extent| extent <= MOST_COPIES);
        let unrolled = reduced
            .last()
            .copied()
            .filter(|&inner| inner != vector_axis && is_short(inner) && moves_with(1 << axis | 1 << inner));
        Some(Jam { axis, copies, unrolled })
    }

    pub(crate) fn apply(self, original: &LoopNest) -> Jammed {
        let mut nest = LoopNest { exprs: Vec::new(), stores: Vec::new(), ..original.clone() };
        nest.axes[self.axis] = &nest.axes[self.axis] - (self.copies - 1);
        let steps = self.unrolled.map_or(1, |axis| std::mem::replace(&mut nest.axes[axis], Size::ONE).bound());
        let first = Size::axis(self.axis, &nest.axes[self.axis]);
        replicate(original, nest, (self.copies, steps), &|axis, copy, step| match axis {
            _ if axis == self.axis => Some(&first + copy),
            _ => (Some(axis) == self.unrolled).then(|| step.into()),
        })
    }
}

/// A nest in which each panel of the kept `vector_axis` stands for so many neighbouring `panels`, which divide the axis.
pub(crate) fn widened(original: &LoopNest, vector_axis: usize, panels: i64) -> LoopNest {
    let mut nest = LoopNest { exprs: Vec::new(), stores: Vec::new(), ..original.clone() };
    nest.axes[vector_axis] = nest.axes[vector_axis].quotient(&panels.into());
    let at = Size::axis(vector_axis, &nest.axes[vector_axis]);
    let first = &at + at.quotient(&PANEL.into()) * (PANEL * (panels - 1));
    replicate(original, nest, (panels, 1), &|axis, copy, _| (axis == vector_axis).then(|| &first + copy * PANEL)).nest
}

/// Adds copies of `original` to `nest`. `position` says what stands for an axis, in a copy and at an unrolled step.
fn replicate(
    original: &LoopNest,
    mut nest: LoopNest,
    (copies, steps): (i64, i64),
    position: &dyn Fn(usize, i64, i64) -> Option<Size>,
) -> Jammed {
    let (mut terms, mut known) = (HashMap::default(), HashMap::default());
    for copy in 0..copies {
        let moved = |index: &Size, step: i64| index.substitute(&|axis| position(axis, copy, step));
        // For each of the original's expressions, its copy at each step.
        let mut copies: Vec<Vec<usize>> = Vec::new();
        for Expr { kind, dtype } in &original.exprs {
            let mut push = |kind: ExprKind| {
                nest.exprs.push(Expr { kind, dtype: *dtype });
                nest.exprs.len() - 1
            };
            let mut shared = |kind: ExprKind| *known.entry((kind.clone(), *dtype)).or_insert_with(|| push(kind));
            let at_each_step = |make: &mut dyn FnMut(i64) -> usize| Vec::from_iter((0..steps).map(make));
            copies.push(match kind {
                ExprKind::Constant(_) => vec![shared(kind.clone()); steps as usize],
                &ExprKind::Reduce(reduction, input) => {
                    let sum = push(ExprKind::Reduce(reduction, copies[input][0]));
                    terms.insert(sum, copies[input].clone());
                    vec![sum; steps as usize]
                }
                ExprKind::Load(Access { operand, address }) => at_each_step(&mut |step| {
                    shared(ExprKind::Load(Access { operand: *operand, address: moved(address, step) }))
                }),
                ExprKind::Literal(table, index) => {
                    at_each_step(&mut |step| shared(ExprKind::Literal(table.clone(), moved(index, step))))
                }
                ExprKind::Index(index) => at_each_step(&mut |step| shared(ExprKind::Index(moved(index, step)))),
                ExprKind::Apply(function, inputs) => at_each_step(&mut |step| {
                    let inputs = inputs.iter().map(|&input| copies[input][step as usize]);
                    shared(ExprKind::Apply(*function, inputs.collect()))
                }),
                ExprKind::Matmul => unreachable!("an epilogue has no reduction"),
            });
        }
        nest.stores.extend(original.stores.iter().map(|Store { to, value, in_place }| Store {
            to: Access { operand: to.operand, address: moved(&to.address, 0) },
            value: copies[*value][0],
            in_place: *in_place,
        }));
    }
    Jammed { nest, terms }
}
