//! The weight's gradient: at each point, channels by tiles times tiles by columns. It is the same algorithm, with the
//! outputs' gradients as a 4 by 4 kernel and the weight's as 3 by 3 outputs.

use super::buffers::GradientBuffers;
use super::cancellation::{Ballot, is_inexact, larger, scale, smaller};
use super::planes::Planes;
use super::sizes::gradient::{MAX_CHANNELS, MAX_COLUMNS, MAX_TILES};
use super::sizes::{KERNEL_AREA, MAX_WIDTH, SIDE, strip};
use super::sparse::Sparse;
use super::tiles::{self, Square, Tiling};
use super::transforms::{Collect, Evaluate, Transform};
use super::worker::{PointMatmuls, Worker};
use crate::dispatch::Routine;
use crate::gemm::blocked;
use crate::gemm::matmul::Matmul;
use crate::gemm::operands::Rhs;
use crate::gemm::panels::Strided;
use crate::gemm::partition::{Axis, Grid, Part};
use crate::gemm::prefetch::PrefetchQueue;
use crate::gemm::task::Task;
use crate::math::abs;
use crate::ranges::{even_piece, pieces};
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// Takes a valid task for which `routine_for` chose it.
pub struct Gradient;

impl Routine<Task> for Gradient {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Matmul { batches, m, k, n, .. } = task.matmul;
        debug_assert!(task.matmul.bounds().kernel_area == KERNEL_AREA && m.is_multiple_of(KERNEL_AREA));
        let grid = Grid {
            batches,
            rows: Axis { size: m / KERNEL_AREA, unit: PANEL, least: MAX_CHANNELS },
            columns: Axis { size: n, unit: strip::<V>(), least: 2 * MAX_WIDTH },
            cost: 2 * k,
        };
        for Part { batches, rows: channels, columns } in grid.parts(&task.call) {
            for batch in batches {
                let worker = unsafe { Worker::new(task, batch, strip::<V>()) };
                for channels in pieces(channels.clone(), even_piece(channels.len(), MAX_CHANNELS, PANEL)) {
                    for columns in pieces(columns.clone(), MAX_COLUMNS) {
                        unsafe { sum_block::<V>(&worker, channels.clone(), columns) };
                    }
                }
            }
        }
    }
}

/// # Safety
/// The worker's task suits `Gradient`. The channels and columns are this thread's, and within their limits for a block.
#[inline(always)]
unsafe fn sum_block<V: Vector>(worker: &Worker, channels: Range<usize>, columns: Range<usize>) {
    debug_assert!(channels.len() <= MAX_CHANNELS && columns.len() <= MAX_COLUMNS);
    let (batch, strip, buffers) = (&worker.batch, worker.strip, GradientBuffers::of(worker.batch.task));
    let (tiling, all_columns, mut queue) = (Tiling::of(&worker.im2col), columns.clone(), PrefetchQueue::new());
    let tiles = tiling.covering(batch.k.clone());
    let kc = even_piece(tiles.len(), MAX_TILES.min(4 * batch.task.matmul.k), 4);
    let image = Planes::new(buffers.image, 0, kc, channels.len().next_multiple_of(PANEL));
    let gradients = Planes::new(buffers.gradients, 0, kc, strip);
    let products = Planes::new(buffers.products, 0, channels.len(), strip);

    for block in pieces(tiles.clone(), kc) {
        let (is_first, is_last) = (block.start == tiles.start, block.end == tiles.end);
        unsafe { tiles::spread::<V>(&worker.im2col, block.clone(), channels.clone(), image) };
        for (index, columns) in pieces(columns.clone(), strip).enumerate() {
            // With one block nothing is kept, so every strip can use the same warm lines.
            let kept = if is_first && is_last { 0 } else { index * channels.len() * strip };
            let sums = buffers.sums.span(kept * KERNEL_AREA, channels.len() * KERNEL_AREA * strip);
            let scales = buffers.scales.span(kept, channels.len() * strip);
            let next = block.end..tiles.end.min(block.end + kc);
            let (next_tiles, next_columns) = match columns.end < all_columns.end {
                true => (block.clone(), columns.end..all_columns.end.min(columns.end + strip)),
                false => (next.clone(), all_columns.start..all_columns.end.min(all_columns.start + strip)),
            };
            if is_last {
                let rows = channels.start * KERNEL_AREA..channels.end * KERNEL_AREA;
                unsafe { batch.prefetch_results(rows, columns.clone(), &mut queue) };
            }
            tiling.lines(next_tiles).for_each(|pixels| batch.rhs.prefetch(pixels, next_columns.clone(), &mut queue));
            if index == 0 {
                tiles::prefetch(&worker.im2col, next, channels.clone(), &mut queue);
            }
            let matmuls = PointMatmuls {
                m: channels.len(),
                k: block.len(),
                n: columns.len(),
                lhs: Strided::row_major(image.first, image.pitch).transposed(),
                lhs_plane: image.plane,
                rhs: gradients,
                target: products,
                adds: false,
            };
            unsafe {
                evaluate_gradients::<V>(worker, block.clone(), columns.clone(), gradients);
                worker.multiply(matmuls, &mut queue);
                let totals =
                    Totals { channels: channels.len(), columns: columns.len(), sums, scales, is_first, is_last };
                let mut inexact = collect::<V>(products, totals);
                if inexact != 0 {
                    let (channels, columns, totals) = (channels.clone(), columns.clone(), buffers.products);
                    inexact = Sparse { worker, channels, columns, sums, scales, totals, inexact: inexact.into() }.run();
                }
                for run in equal_runs(inexact, 0..if is_last { channels.len() } else { 0 }) {
                    let rows = (channels.start + run.start) * KERNEL_AREA..(channels.start + run.end) * KERNEL_AREA;
                    if inexact >> run.start & 1 == 0 {
                        worker.finish(rows, columns.clone(), sums.add(run.start * KERNEL_AREA * strip));
                    } else {
                        let batches = batch.index..batch.index + 1;
                        blocked::run_part(batch.task, Part { batches, rows, columns: columns.clone() });
                    }
                }
            }
        }
    }
}

/// Writes a row of each plane for each tile. The pixels of other batches count as zero.
///
/// # Safety
/// The worker's task suits `Gradient` and has those tiles and columns. The planes have room for them in whole vectors.
#[inline(always)]
unsafe fn evaluate_gradients<V: Vector>(worker: &Worker, tiles: Range<usize>, columns: Range<usize>, target: Planes) {
    debug_assert!(columns.len() <= target.pitch && tiles.len() * target.pitch <= target.plane);
    let (tiling, summed) = (Tiling::of(&worker.im2col), &worker.batch.k);
    let Rhs::F32(rhs) = &worker.batch.rhs else { unreachable!("`routine_for` takes only what can be read in place") };
    let (row_stride, column_stride) = ((tiling.width * rhs.rows.element) as isize, rhs.rows.element as isize);
    for run in tiling.runs(tiles) {
        for (place, tile) in run.tiles.clone().enumerate() {
            let (pixel, left) = (run.pixel + place * SIDE, run.left + place * SIDE);
            let mut inside =
                Square::<SIDE>::within(0..(tiling.height - run.top) as isize, 0..(tiling.width - left) as isize);
            if pixel < summed.start || pixel + SIDE * tiling.width > summed.end {
                let is_summed = |at: &usize| summed.contains(&(pixel + at / SIDE * tiling.width + at % SIDE));
                inside &= (0..SIDE * SIDE).filter(is_summed).map(|at| 1 << at).sum::<u64>();
            }
            let square = Square::<SIDE> { corner: rhs.at(pixel, columns.start), row_stride, column_stride, inside };
            unsafe { square.transform::<V, Evaluate>(columns.len(), target, tile) };
        }
    }
}

/// One strip's sums over the blocks of tiles.
#[derive(Clone, Copy)]
struct Totals {
    channels: usize,
    columns: usize,
    /// Each channel has nine rows here.
    sums: *mut f32,
    /// Each channel has one row here.
    scales: *mut f32,
    /// Whether this block of tiles is the first, which writes where the others add.
    is_first: bool,
    is_last: bool,
}

/// Adds one block's products to the totals. After the last block it gives a bit for each channel that has an inexact sum.
///
/// # Safety
/// The planes have a row for each channel. The totals' rows have the planes' pitch, and hold the earlier blocks' sums.
#[inline(always)]
unsafe fn collect<V: Vector>(products: Planes, totals: Totals) -> u64 {
    let Totals { channels, columns, sums, scales, is_first, is_last } = totals;
    debug_assert!(channels <= u64::BITS as usize && columns <= products.pitch);
    let (pitch, mut inexact) = (products.pitch, 0);
    for channel in 0..channels {
        let (sums, scales) = (sums.wrapping_add(channel * KERNEL_AREA * pitch), scales.wrapping_add(channel * pitch));
        let mut ballot = Ballot::<V>::new();
        for lane in (0..columns).step_by(V::LANES) {
            let from = products.at(0, channel).wrapping_add(lane);
            let (mut scale, mut smallest) = (unsafe { scale::<V>(products, from) }, V::splat(f32::INFINITY));
            <Collect as Transform<6, 3>>::square::<V>(
                #[inline(always)]
                |row, column| unsafe { products.load(from, row, column) },
                #[inline(always)]
                |row, column, value| unsafe {
                    let place = sums.add((row * 3 + column) * pitch + lane);
                    let sum = if is_first { value } else { value + V::load(place) };
                    sum.store(place);
                    // Every product goes into one of the corners, so these show any that is not finite.
                    if row != 1 && column != 1 {
                        scale = larger(scale, abs(sum));
                    }
                    smallest = smaller(smallest, abs(sum));
                },
            );
            if !is_first {
                scale = larger(scale, unsafe { V::load(scales.add(lane)) });
            }
            unsafe { scale.store(scales.add(lane)) };
            ballot.add(smallest, scale, V::LANES.min(columns - lane));
        }
        for position in 0..if is_last && ballot.is_carried() { KERNEL_AREA } else { 0 } {
            inexact |= u64::from(unsafe { is_inexact::<V>(sums.add(position * pitch), scales, columns) }) << channel;
        }
    }
    inexact
}

/// The runs of equal bits among `positions`.
#[inline(always)]
fn equal_runs(bits: u64, mut positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let (start, rest) = (positions.start, bits.checked_shr(positions.start as u32)?);
        let length = if rest & 1 == 0 { rest.trailing_zeros() } else { rest.trailing_ones() };
        positions.start = positions.end.min(start + length as usize);
        (start < positions.end).then_some(start..positions.start)
    })
}
