//! Shares maps, reductions and scatters among threads.

use super::{MULTIPROCESSORS, PACK_BYTES, THREADS, WARP};
use crate::kernel::lanes::{LaneStride, best_vector_axis, is_aligned_run, lane_stride};
use crate::kernel::sweeps::{reloaded, sweeps_of};
use crate::kernel::{Access, LoopNest, Owners, Packs, Teams, Tiling};

/// So many threads keep enough loads in flight to use all of the memory's rate.
const ENOUGH_THREADS: i64 = MULTIPROCESSORS * 1024;
/// A smaller kernel needs threads more than wide accesses, and compiles sooner without them.
const FEWEST_PACKED_POINTS: i64 = 4096;
/// A thread holds at most so many packs of a row in registers, and so many values of all its rows.
const HELD_PACKS: i64 = 8;
const HELD_VALUES: i64 = 96;
/// A team across rows stops growing when each thread has this few terms.
const FEWEST_TERMS: i64 = 8;
/// A block of teams across rows takes at least so many packs of each row, or half as many wide ones if blocks are scarce.
const FEWEST_PACKS_ACROSS: i64 = 8;

pub(super) fn teams(nest: &LoopNest) -> Teams {
    let Some(axis) = fastest_axis(nest) else { return Teams { packs: None, size: 1, holds_rows: false } };
    let packs = packs(nest, axis, PACK_BYTES / 2);
    let (reduced, kept) = nest.reduced_and_kept(Some(axis));
    let [length, rows] = [reduced, kept].map(|axes| packs.count(nest, &axes).bound());
    if !nest.is_reduced(axis) {
        let may_grow = |size: i64| {
            let are_scarce = packs.width >= 4 && rows * size < MULTIPROCESSORS * THREADS;
            THREADS / size > FEWEST_PACKS_ACROSS / if are_scarce { 2 } else { 1 } || rows * size < THREADS
        };
        let should_grow = |size: i64| length > FEWEST_TERMS * size && rows * size < ENOUGH_THREADS && may_grow(size);
        let size = (0..THREADS.ilog2()).map(|power| 1 << power).find(|&size| !should_grow(size)).unwrap_or(THREADS);
        return Teams { packs: Some(packs), size, holds_rows: false };
    }
    let needs_a_block = length > WARP * HELD_PACKS || (length > 2 * WARP && rows * WARP < MULTIPROCESSORS * THREADS);
    let size = if needs_a_block { THREADS } else { (length as u64).next_power_of_two().min(WARP as u64) as i64 };
    let (parts, loads) = ((length + size - 1) / size, reloaded(nest, &sweeps_of(nest)).len() as i64);
    let holds_rows = loads > 0 && parts <= HELD_PACKS && parts * packs.width * loads <= HELD_VALUES;
    Teams { packs: Some(packs), size, holds_rows }
}

/// The axis along which memory is cheapest to move. If it has only one pack, the threads of a warp go along the next. So a
/// copy between a few planes and as many channels can use whole sectors on both sides.
fn fastest_axis(nest: &LoopNest) -> Option<usize> {
    let is_scattered = |access: &Access, axis: usize| lane_stride(nest, &access.address, axis).is_scattered();
    let usual = best_vector_axis(nest, 0)?;
    if let (0, [.., _, extent]) = (nest.reduced, &nest.axes[..])
        && nest.accesses().any(|access| is_scattered(access, usual))
    {
        let last = nest.axes.len() - 1;
        let is_dense = |access: &Access| match is_scattered(access, last) {
            true => !is_scattered(access, last - 1),
            false => access.address.stride(last - 1).is_some_and(|stride| stride == *extent || stride.is(0)),
        };
        if extent.is(packs(nest, last, PACK_BYTES / 2).width) && nest.accesses().all(is_dense) {
            return Some(last);
        }
    }
    Some(usual)
}

pub(super) fn scatter(nest: &LoopNest) -> Tiling {
    // Lanes along the scatter's own axis could collide.
    let packs = best_vector_axis(nest, nest.reduced).map(|axis| packs(nest, axis, PACK_BYTES / 4));
    let (reduced, kept) = nest.reduced_and_kept(packs.map(|packs| packs.axis));
    let (length, points) = (nest.points_along(nest.reduced).bound(), nest.points_along(!nest.reduced).bound());
    // A warp can share a lookup only along an axis that the lookup does not depend on.
    let columns = packs.filter(|packs| nest.stores[0].to.address.stride(packs.axis).is_some());
    let has_enough_threads = points >= if columns.is_some() { ENOUGH_THREADS } else { THREADS };
    if length <= WARP || has_enough_threads || reduced.len() != 1 {
        return Tiling::Teams(Teams { packs, size: 1, holds_rows: false });
    }
    let warps = Owners { columns, count: 1 }.warps(nest, &kept).bound();
    let wanted = (ENOUGH_THREADS / WARP / warps).clamp(1, length / 4);
    Tiling::Owners(Owners { columns, count: 1 << wanted.ilog2() })
}

/// The widest packs along `axis`, of at most `widest` elements, in which every consecutive access moves at once. A thread
/// with several points of a misaligned one would use only part of each sector that its warp touches.
pub(super) fn packs(nest: &LoopNest, axis: usize, widest: i64) -> Packs {
    let is_consecutive = |access: &&Access| {
        matches!(lane_stride(nest, &access.address, axis), LaneStride::Consecutive | LaneStride::Clamped)
    };
    let accesses: Vec<&Access> = nest.accesses().filter(is_consecutive).collect();
    let bytes = accesses.iter().map(|access| nest.operands[access.operand].bytes() as i64).max();
    let mut width =
        bytes.filter(|_| nest.points().bound() >= FEWEST_PACKED_POINTS).map_or(1, |bytes| PACK_BYTES / bytes);
    let suits = |width: i64| {
        width <= widest.min(nest.axes[axis].bound())
            && accesses.iter().all(|access| is_aligned_run(nest, &access.address, axis, width))
    };
    while width > 1 && !suits(width) {
        width /= 2;
    }
    Packs { axis, width }
}
