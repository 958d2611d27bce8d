//! How a kernel's accesses move through memory, which decides the order of its loops.

use super::sweeps::{reloaded, sweeps_of};
use super::{ExprKind, LoopNest};
use crate::graph::layout::in_panels;
use crate::size::{Axes, Size};
use tensor_abi::MAX_RANK;

/// Axis numbers that no kernel uses.
const SPARE_AXES: [usize; 2] = [4 * MAX_RANK, 4 * MAX_RANK + 1];

/// A CPU's costs assume vectors of so many lanes.
const LANES: f64 = 8.0;
/// The costs, in additions, of moving one lane on its own, of finding a row's indices, and of combining a vector's lanes.
const LANE_COST: f64 = 2.0;
const ROW_COST: f64 = 12.0;
const FOLD_COST: f64 = 8.0;
/// A sum of more terms than this must be spread over whole vectors.
const LONG_SUM: f64 = 256.0;

/// How an index changes from one lane of a vector to the next.
#[derive(PartialEq)]
pub(crate) enum LaneStride {
    Same,
    Consecutive,
    /// The index is consecutive, except where a clamp holds it at either end.
    Clamped,
    Strided(Size),
    Irregular,
}

impl LaneStride {
    pub fn is_scattered(&self) -> bool {
        matches!(self, LaneStride::Strided(_) | LaneStride::Irregular)
    }
}

/// Vectors start at multiples of their length, so none crosses a panel's edge.
pub(crate) fn lane_stride(nest: &LoopNest, index: &Size, vector_axis: usize) -> LaneStride {
    let [panel, lane] = SPARE_AXES;
    let by_lane = index.substitute(&|axis| (axis == vector_axis).then(|| in_panels(&nest.axes[axis], panel, lane)));
    match by_lane.stride(lane) {
        Some(stride) if stride.is(0) => LaneStride::Same,
        Some(stride) if stride.is(1) => LaneStride::Consecutive,
        Some(stride) => LaneStride::Strided(stride),
        None if by_lane.is_clamped_run(lane) => LaneStride::Clamped,
        None => LaneStride::Irregular,
    }
}

/// The axis along which memory is cheapest to move, counting lanes that a short axis leaves idle.
/// The axis is never one of `serial`, such as a scatter's axis, along which lanes could collide.
pub(crate) fn best_vector_axis(nest: &LoopNest, serial: Axes) -> Option<usize> {
    let accesses: Vec<_> = nest.accesses().collect();
    let cost = |&axis: &usize| {
        let lanes = nest.axes[axis].bound().min(8);
        let scattered = accesses.iter().filter(|access| lane_stride(nest, &access.address, axis).is_scattered());
        (nest.point_cost() * 8 / lanes) + 16 * scattered.count() as i64
    };
    (0..nest.axes.len()).rev().filter(|axis| serial & 1 << axis == 0).min_by_key(cost)
}

/// As `best_vector_axis`, for a CPU, where it also matters how often each part of the nest runs.
pub(crate) fn fastest_vector_axis(nest: &LoopNest, serial: Axes) -> Option<usize> {
    let (varies, terms) = (nest.varying_axes(), nest.points_along(nest.reduced).bound() as f64);
    let frequency = |axes: Axes| if axes & nest.reduced == 0 { 1.0 / terms } else { 1.0 };
    let work = nest.exprs.iter().zip(&varies).map(|(expr, &axes)| expr.kind.cost() as f64 * frequency(axes));
    let work = work.chain(nest.stores.iter().map(|store| 2.0 * frequency(store.to.address.axes()))).sum::<f64>();
    let sweeps = sweeps_of(nest);
    let reductions = sweeps.iter().map(|sweep| sweep.reductions.len()).sum::<usize>() as f64;
    let again = reloaded(nest, &sweeps).into_iter().filter_map(|expr| match &nest.exprs[expr].kind {
        ExprKind::Load(access) => Some(access),
        _ => None,
    });
    let accesses = Vec::from_iter(nest.accesses().chain(again));
    let cost = |&axis: &usize| {
        let lanes = LANES.min(nest.axes[axis].bound() as f64);
        let scattered = accesses.iter().filter(|access| lane_stride(nest, &access.address, axis).is_scattered());
        let by_lane = scattered.map(|access| LANE_COST * frequency(access.address.axes())).sum::<f64>();
        let folds = if nest.is_reduced(axis) { FOLD_COST * reductions } else { 0.0 };
        // Small differences are left to the order of the axes, which follows memory.
        ((work / lanes + by_lane + (ROW_COST / lanes + folds) / terms) * LANES) as i64
    };
    let candidates = || (0..nest.axes.len()).rev().filter(|axis| serial & 1 << axis == 0);
    let cheapest = candidates().min_by_key(cost)?;
    if nest.is_reduced(cheapest) && (nest.axes[cheapest].bound() as f64) < LANES && terms > LONG_SUM {
        // Each of so few lanes would add many terms, and its rounding errors would pile up.
        return candidates().filter(|&axis| nest.is_reduced(axis)).max_by_key(|&axis| nest.axes[axis].bound());
    }
    Some(cheapest)
}

/// Whether each pack of `width` points along `axis` has consecutive addresses, from a multiple of `width` on.
pub(crate) fn is_aligned_run(nest: &LoopNest, address: &Size, axis: usize, width: i64) -> bool {
    let first = Size::axis(SPARE_AXES[0], &nest.axes[axis].quotient_up(width)) * width;
    lane_stride(nest, address, axis) == LaneStride::Consecutive
        && address.substitute(&|other| (other == axis).then(|| first.clone())).remainder(&width.into()).is(0)
}
