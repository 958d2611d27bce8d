//! The convolution of a few tiles. Storing transformed weights would take several times as long as multiplying by them,
//! so they are transformed in registers, again for each group of tiles.

use super::buffers::ForwardBuffers;
use super::outputs::collect;
use super::planes::Planes;
use super::sizes::forward::{FUSED_TILES as GROUP, IMAGE_FLOATS};
use super::sizes::{KERNEL_AREA, POINTS, strip};
use super::tiles;
use super::transforms::{Evaluate, Transform};
use super::worker::Worker;
use crate::gemm::matmul::Matmul;
use crate::gemm::pack;
use crate::gemm::partition::{Axis, Grid, Part};
use crate::gemm::task::Task;
use crate::lanes::{opaque, prefetch_near};
use crate::ranges::pieces;
use crate::scratch::Region;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// A group's transformed image lies as squares of `PANEL` channels, by points and tiles.
const SQUARE: usize = POINTS * GROUP * PANEL;
/// The channels that are summed at once. A panel of their weights stays in the first-level cache.
const KC: usize = 32;

/// Whether the registers hold a group's sums at three points, beside the transform. Otherwise it takes two at a time.
#[inline(always)]
fn takes_three<V: Vector>() -> bool {
    V::ACCUMULATORS * PANEL / V::LANES > 3 * GROUP
}

#[inline(always)]
pub fn suits<V: Vector>(tiles: usize, channels: usize) -> bool {
    let groups = tiles.div_ceil(GROUP);
    let most = if takes_three::<V>() { 3 } else { 1 };
    groups <= most && groups * channels.div_ceil(PANEL) * SQUARE <= IMAGE_FLOATS
}

/// # Safety
/// The task suits `Forward`, its image has so many `tiles`, and this module `suits` them.
#[inline(always)]
pub unsafe fn run<V: Vector>(task: &Task, tiles: usize) {
    let Matmul { batches, k, n, .. } = task.matmul;
    let (strip, channels) = (strip::<V>(), k / KERNEL_AREA);
    debug_assert!(suits::<V>(tiles, channels));
    let (rows, columns) = (Axis { size: 1, unit: 1, least: 1 }, Axis { size: n, unit: strip, least: strip });
    let grid = Grid { batches, rows, columns, cost: 4 * tiles * k };
    let mut spread_batch = None;
    for Part { batches, columns, .. } in grid.parts(&task.call) {
        for batch in batches {
            let (worker, buffers) = (unsafe { Worker::new(task, batch, strip) }, ForwardBuffers::of(task));
            let image = buffers.image.span(0, tiles.div_ceil(GROUP) * channels.div_ceil(PANEL) * SQUARE);
            let products = Planes::new(buffers.products, 0, tiles.next_multiple_of(GROUP), strip);
            if spread_batch.replace(batch) != Some(batch) {
                unsafe { spread::<V>(&worker, tiles, worker.channels(), image) };
            }
            for columns in pieces(columns.clone(), strip) {
                for panel in pieces(columns.clone(), PANEL) {
                    let products =
                        Planes { first: products.first.wrapping_add(panel.start - columns.start), ..products };
                    unsafe { multiply::<V>(&worker, image, tiles, panel, buffers.packed_weights, products) };
                }
                unsafe { collect::<V>(&worker, 0..tiles, columns, products, &buffers) };
            }
        }
    }
}

/// What the last group has beyond `tiles` is left as it is, and its sums are not used.
///
/// # Safety
/// The worker's image has those tiles and channels, and `first` has room for their squares.
#[inline(always)]
unsafe fn spread<V: Vector>(worker: &Worker, tiles: usize, channels: usize, mut first: *mut f32) {
    for group in pieces(0..tiles, GROUP) {
        for channels in pieces(0..channels, PANEL) {
            let square = Planes { first, plane: GROUP * PANEL, pitch: PANEL };
            unsafe { tiles::spread::<V>(&worker.im2col, group.clone(), channels, square) };
            first = first.wrapping_add(SQUARE);
        }
    }
}

/// Writes one panel's products.
///
/// # Safety
/// `spread` has written `image` for these tiles, and `columns` are one panel of the worker's weights. `packed` has room for
/// `KC` channels of that panel, and `products` for the panel in whole groups of tiles.
#[inline(always)]
unsafe fn multiply<V: Vector>(
    worker: &Worker,
    image: *const f32,
    tiles: usize,
    columns: Range<usize>,
    packed: Region,
    products: Planes,
) {
    let (matmul, rhs, groups) = (&worker.batch.task.matmul, &worker.batch.rhs, tiles.div_ceil(GROUP));
    debug_assert!(columns.len() <= PANEL && groups * GROUP * products.pitch <= products.plane);
    let all = worker.channels();
    let in_place = rhs.in_place(columns.len(), matmul.rhs_padded).filter(|rhs| rhs.rows.element == PANEL);
    for channels in pieces(0..all, KC) {
        let features = channels.start * KERNEL_AREA..channels.end * KERNEL_AREA;
        let kernels = match in_place {
            Some(rhs) => rhs.at(features.start, columns.start),
            None => unsafe { pack::rhs::<V>(rhs, features.clone(), columns.clone(), packed) }.first,
        };
        let sweeps = groups * PANEL / V::LANES * POINTS / if takes_three::<V>() { 3 } else { 2 };
        let mut prefetcher = Prefetcher {
            next: kernels.wrapping_add(features.len() * PANEL),
            step: if in_place.is_some() { (KERNEL_AREA * PANEL).div_ceil(sweeps) } else { 0 },
        };
        for group in 0..groups {
            for lane in (0..columns.len()).step_by(V::LANES) {
                let operands = Operands {
                    image: image.wrapping_add((group * all.div_ceil(PANEL) + channels.start / PANEL) * SQUARE),
                    kernels: kernels.wrapping_add(lane),
                    channels: channels.len(),
                    products: Planes { first: products.at(0, group * GROUP).wrapping_add(lane), ..products },
                    adds: channels.start > 0,
                };
                unsafe { sweep_all::<V>(operands, &mut prefetcher) };
            }
        }
    }
}

/// The operands of one group of tiles and one vector of columns.
#[derive(Clone, Copy)]
struct Operands {
    image: *const f32,
    kernels: *const f32,
    channels: usize,
    products: Planes,
    adds: bool,
}

/// Walks through the next channels' weights, which follow these in memory.
struct Prefetcher {
    next: *const f32,
    step: usize,
}

/// # Safety
/// As for `sweep`.
#[inline(always)]
unsafe fn sweep_all<V: Vector>(operands: Operands, prefetcher: &mut Prefetcher) {
    macro_rules! rows {
        ($($row:literal)*) => {$(
            if takes_three::<V>() {
                sweep::<V, $row, 0b000111>(operands, prefetcher);
                sweep::<V, $row, 0b111000>(operands, prefetcher);
            } else {
                sweep::<V, $row, 0b000110>(operands, prefetcher);
                sweep::<V, $row, 0b011000>(operands, prefetcher);
                sweep::<V, $row, 0b100001>(operands, prefetcher);
            }
        )*};
    }
    V::apart(
        #[inline(always)]
        move || unsafe {
            rows!(0 1 2 3 4 5);
        },
    );
}

/// Sums over the channels at the points of `ROW` whose bits are in `COLUMNS`. The optimiser drops the rest of the transform.
///
/// # Safety
/// `image` has the group's squares for those channels, and `kernels` is a vector in a panel of their weights. The planes
/// have a vector for each tile of the group, which is initialised if `adds` is set.
#[cfg_attr(not(unoptimised), inline(always))]
#[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
unsafe fn sweep<V: Vector, const ROW: usize, const COLUMNS: u32>(operands: Operands, prefetcher: &mut Prefetcher) {
    let Operands { image, mut kernels, channels, products, adds } = operands;
    let (zero, mut next) = (V::splat(0.0), prefetcher.next);
    let mut sums = [[zero; GROUP]; 6];
    for square in 0..channels.div_ceil(PANEL) {
        let mut factors = image.wrapping_add(square * SQUARE + ROW * 6 * GROUP * PANEL);
        for _ in 0..PANEL.min(channels - square * PANEL) {
            prefetch_near(next);
            next = next.wrapping_add(prefetcher.step);
            let mut line = [zero; 3];
            for column in 0..3 {
                let mut down = [zero; 3];
                for row in 0..3 {
                    down[row] = unsafe { V::load(kernels.add((row * 3 + column) * PANEL)) };
                }
                line[column] = Evaluate::line(down)[ROW];
            }
            let weights = Evaluate::line(line);
            for column in 0..6 {
                for tile in 0..GROUP * (COLUMNS as usize >> column & 1) {
                    let factor = V::splat(unsafe { *factors.add((column * GROUP + tile) * PANEL) });
                    sums[column][tile] = factor.mul_add(weights[column], sums[column][tile]);
                }
            }
            (factors, kernels) = (opaque(factors.wrapping_add(1)), opaque(kernels.wrapping_add(KERNEL_AREA * PANEL)));
        }
    }
    prefetcher.next = next;
    for column in 0..6 {
        for tile in 0..GROUP * (COLUMNS as usize >> column & 1) {
            let (sum, place) = (sums[column][tile], products.at(ROW * 6 + column, tile));
            unsafe { if adds { (V::load(place) + sum).store(place) } else { sum.store(place) } }
        }
    }
}
