//! How a kernel's accesses move through memory, which decides the order of its loops.

use super::LoopNest;
use crate::graph::layout::in_panels;
use crate::size::{Axes, Size};
use tensor_abi::MAX_RANK;

/// Axis numbers that no kernel uses.
const SPARE_AXES: [usize; 2] = [4 * MAX_RANK, 4 * MAX_RANK + 1];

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

/// Whether each pack of `width` points along `axis` has consecutive addresses, from a multiple of `width` on.
pub(crate) fn is_aligned_run(nest: &LoopNest, address: &Size, axis: usize, width: i64) -> bool {
    let first = Size::axis(SPARE_AXES[0], &nest.axes[axis].quotient_up(width)) * width;
    lane_stride(nest, address, axis) == LaneStride::Consecutive
        && address.substitute(&|other| (other == axis).then(|| first.clone())).remainder(&width.into()).is(0)
}
