//! The convolution: at each point, tiles by channels times channels by columns.

use super::buffers::ForwardBuffers;
use super::fused;
use super::outputs::collect;
use super::planes::Planes;
use super::sizes::forward::{IMAGE_FLOATS, KC, KEPT_FLOATS, MAX_TILES};
use super::sizes::{KERNEL_AREA, MAX_WIDTH, POINTS, strip};
use super::tiles::{self, Square, Tiling};
use super::transforms::Evaluate;
use super::worker::{PointMatmuls, Worker};
use crate::dispatch::Routine;
use crate::gemm::matmul::Matmul;
use crate::gemm::microkernel::{MAX_ROWS, Panels};
use crate::gemm::operands::Lhs;
use crate::gemm::pack;
use crate::gemm::panels::Strided;
use crate::gemm::partition::{Axis, Grid, Part};
use crate::gemm::prefetch::PrefetchQueue;
use crate::gemm::task::Task;
use crate::ranges::{even_piece, part_of, pieces};
use crate::scratch::Region;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// The tiles in a block while the transformed weights are kept.
const KEPT_TILES: usize = 24;

/// Takes a valid task for which `routine_for` chose it, and `takes_every_batch` holds.
pub struct Forward;

impl Routine<Task> for Forward {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let &Matmul { batches, m, k, n, lhs: Lhs::Im2col(ref im2col), .. } = &task.matmul else { return };
        debug_assert!(!im2col.transposed && im2col.kernel_area() == KERNEL_AREA);
        let tiles = Tiling::of(im2col).covering(0..m).len();
        let (strip, channels) = (strip::<V>(), k / KERNEL_AREA);
        if fused::suits::<V>(tiles, channels) {
            return unsafe { fused::run::<V>(task, tiles) };
        }
        let keeps = tiles > MAX_TILES && n.div_ceil(strip) * Planes::floats(channels, strip) <= KEPT_FLOATS;
        let (least_tiles, least_columns) = match keeps {
            true => (KEPT_TILES, usize::MAX),
            false => (MAX_TILES, if tiles <= MAX_TILES { strip } else { 4 * MAX_WIDTH }),
        };
        let grid = Grid {
            batches,
            rows: Axis { size: tiles, unit: 2, least: least_tiles },
            columns: Axis { size: n, unit: strip, least: least_columns },
            cost: 4 * k,
        };
        let mut held = Held { keeps, weights: None, image: None };
        for Part { batches, rows: tiles, columns } in grid.parts(&task.call) {
            for batch in batches {
                unsafe { convolve::<V>(&Worker::new(task, batch, strip), tiles.clone(), columns.clone(), &mut held) };
            }
        }
    }
}

/// What the scratch has in its transformed form.
struct Held {
    /// Whether there is room and use for all of a batch's weights.
    keeps: bool,
    /// The range counts columns.
    weights: Option<Slice>,
    /// The range counts tiles.
    image: Option<Slice>,
}

/// A range of one batch's operand.
#[derive(PartialEq)]
struct Slice {
    batch: usize,
    range: Range<usize>,
}

/// Says whether `place` had something else before.
#[inline(always)]
fn changes(place: &mut Option<Slice>, batch: usize, range: &Range<usize>) -> bool {
    place.replace(Slice { batch, range: range.clone() }) != *place
}

/// # Safety
/// The worker's task suits `Forward`, and the tiles and columns are this thread's part of it. `held` is true of the scratch.
#[inline(always)]
unsafe fn convolve<V: Vector>(worker: &Worker, tiles: Range<usize>, columns: Range<usize>, held: &mut Held) {
    let (batch, strip, keeps) = (&worker.batch, worker.strip, held.keeps);
    let channels = worker.channels();
    let (pitch, kc) = (channels.next_multiple_of(PANEL), even_piece(channels, KC, PANEL));
    let buffers = ForwardBuffers::of(batch.task);

    let strip_floats = Planes::floats(channels, strip);
    let most = (if keeps { KEPT_TILES } else { MAX_TILES }).min(IMAGE_FLOATS / (POINTS * pitch));
    let mc = even_piece(tiles.len(), most / MAX_ROWS * MAX_ROWS, MAX_ROWS);

    let (tiling, mut queue) = (Tiling::of(&worker.im2col), PrefetchQueue::new());
    let (last_column, strips) = (columns.end, columns.len().div_ceil(strip));
    for block in pieces(tiles.clone(), mc) {
        let image = Planes::new(buffers.image, 0, block.len(), pitch);
        let products = Planes::new(buffers.products, 0, block.len(), strip);
        if changes(&mut held.image, batch.index, &block) {
            unsafe { tiles::spread::<V>(&worker.im2col, block.clone(), 0..channels, image) };
        }
        let evaluates = !keeps || changes(&mut held.weights, batch.index, &columns);
        for (index, columns) in pieces(columns.clone(), strip).enumerate() {
            for k in pieces(0..channels, kc) {
                let weights = match keeps {
                    true => {
                        let all = Planes::new(buffers.weights, index * strip_floats, channels, strip);
                        Planes { first: all.at(0, k.start), ..all }
                    }
                    false => Planes::new(buffers.weights, 0, kc, strip),
                };
                if evaluates {
                    unsafe {
                        evaluate_weights::<V>(worker, k.clone(), columns.clone(), weights, buffers.packed_weights)
                    };
                    let (start, columns) = match k.end < channels {
                        true => (k.end, columns.clone()),
                        false => (0, columns.end..last_column.min(columns.end + strip)),
                    };
                    batch.rhs.prefetch(
                        start * KERNEL_AREA..channels.min(start + kc) * KERNEL_AREA,
                        columns,
                        &mut queue,
                    );
                }
                if k.end == channels {
                    for pixels in tiling.lines(block.clone()) {
                        unsafe { batch.prefetch_results(pixels, columns.clone(), &mut queue) };
                    }
                    // Each strip fetches its own part of the next block's channels.
                    let panels = part_of(pitch / PANEL, index, strips);
                    let next = block.end..tiles.end.min(block.end + mc);
                    tiles::prefetch(&worker.im2col, next, panels.start * PANEL..panels.end * PANEL, &mut queue);
                }
                let matmuls = PointMatmuls {
                    m: block.len(),
                    k: k.len(),
                    n: columns.len(),
                    lhs: Strided::row_major(image.first.wrapping_add(k.start), pitch),
                    lhs_plane: image.plane,
                    rhs: weights,
                    target: products,
                    adds: k.start > 0,
                };
                unsafe { worker.multiply(matmuls, &mut queue) };
            }
            unsafe { collect::<V>(worker, block.clone(), columns, products, &buffers) };
        }
    }
}

/// Writes a row of each plane for each channel.
///
/// # Safety
/// The worker's weights have those channels and columns. The planes have room for them in whole panels, and `packed` has
/// room for one panel.
#[inline(always)]
unsafe fn evaluate_weights<V: Vector>(
    worker: &Worker,
    channels: Range<usize>,
    columns: Range<usize>,
    target: Planes,
    packed: Region,
) {
    debug_assert!(columns.len() <= target.pitch && channels.len() * target.pitch <= target.plane);
    let (rhs, features) = (&worker.batch.rhs, channels.start * KERNEL_AREA..channels.end * KERNEL_AREA);
    for (index, columns) in pieces(columns.clone(), PANEL).enumerate() {
        let Panels { first, k_stride, .. } = match rhs.in_place(columns.len(), worker.batch.task.matmul.rhs_padded) {
            Some(rhs) => rhs.panels(features.start, columns.start),
            None => unsafe { pack::rhs::<V>(rhs, features.clone(), columns, packed) },
        };
        let target = Planes { first: target.first.wrapping_add(index * PANEL), ..target };
        for channel in 0..channels.len() {
            let kernel = Square::<3> {
                corner: first.wrapping_add(channel * KERNEL_AREA * k_stride),
                row_stride: 3 * k_stride as isize,
                column_stride: k_stride as isize,
                inside: Square::<3>::within(0..3, 0..3),
            };
            unsafe { kernel.transform::<V, Evaluate>(PANEL, target, channel) };
        }
    }
}
