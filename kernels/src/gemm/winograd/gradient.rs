//! The weight's gradient: at each point, channels by tiles times tiles by columns. It is the same algorithm, with the
//! outputs' gradients as 4 by 4 taps and the weight's as 3 by 3 outputs.

use super::tiles::{self, Square, Tiling};
use super::transforms::{Collect, Evaluate, Transform};
use super::{MAX_STRIP, Planes, SIDE, TAPS, Worker, equal_runs, is_spoilt, strip};
use crate::dispatch::Routine;
use crate::gemm::share::{Grid, even_piece};
use crate::gemm::task::Task;
use crate::gemm::{Ahead, PANEL, Product, Right, Strided, min, pieces};
use crate::simd::Vector;
use std::ops::Range;

/// The most tiles, channels and columns in a block.
const MAX_TILES: usize = 48;
const MAX_CHANNELS: usize = 64;
const MAX_COLUMNS: usize = 256;

/// The floats for the image, the outputs' gradients, their products, and the sums of those over blocks of tiles.
pub const fn regions(pixels: usize, channels: usize, columns: usize) -> [usize; 4] {
    let (tiles, channels) = (min(4 * pixels, MAX_TILES), min(channels.next_multiple_of(PANEL), MAX_CHANNELS));
    [
        Planes::floats(tiles, channels),
        Planes::floats(tiles, MAX_STRIP),
        Planes::floats(channels, MAX_STRIP),
        channels * TAPS * min(columns.next_multiple_of(MAX_STRIP), MAX_COLUMNS),
    ]
}

pub struct Gradient;

impl Routine<Task> for Gradient {
    /// Safety: as for `Product::run`, and `routine_for` chose this.
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Product { batches, rows, depth, columns, .. } = task.product;
        let grid = Grid {
            sizes: [batches, rows / TAPS, columns],
            units: [PANEL, strip::<V>()],
            least: [MAX_CHANNELS, 2 * MAX_STRIP],
            cost: 2 * depth,
        };
        for [batches, channels, columns] in grid.parts(&task.call) {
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

#[inline(always)]
unsafe fn sum_block<V: Vector>(worker: &Worker, channels: Range<usize>, columns: Range<usize>) {
    let (product, strip) = (&worker.task.product, worker.strip);
    let regions = regions(product.depth, product.rows / TAPS, product.columns);
    let [image, gradients, products, sums] = worker.scratch(regions);
    let (tiling, all_columns, mut ahead) = (Tiling::of(&worker.patches), columns.clone(), Ahead::new());
    let tiles = tiling.covering(worker.depth.clone());
    let tile_run = even_piece(tiles.len(), min(4 * product.depth, MAX_TILES), 4);
    let image = Planes::new(image, tile_run, channels.len().next_multiple_of(PANEL));
    let (gradients, products) = (Planes::new(gradients, tile_run, strip), Planes::new(products, channels.len(), strip));

    for block in pieces(tiles.clone(), tile_run) {
        let (is_first, is_last) = (block.start == tiles.start, block.end == tiles.end);
        unsafe { tiles::spread::<V>(&worker.patches, block.clone(), channels.clone(), image) };
        for (index, columns) in pieces(columns.clone(), strip).enumerate() {
            // With one block nothing is kept, so every strip can use the same warm lines.
            let sums = sums.wrapping_add(if is_first && is_last { 0 } else { index * channels.len() * TAPS * strip });
            let lhs = Strided { first: image.first, row: 1, step: image.pitch };
            let next = block.end..tiles.end.min(block.end + tile_run);
            let (next_tiles, next_columns) = match columns.end < all_columns.end {
                true => (block.clone(), columns.end..all_columns.end.min(columns.end + strip)),
                false => (next.clone(), all_columns.start..all_columns.end.min(all_columns.start + strip)),
            };
            if is_last {
                let rows = channels.start * TAPS..channels.end * TAPS;
                unsafe { worker.task.list_footprint(worker.batch, rows, columns.clone(), &mut ahead) };
            }
            tiling.lines(next_tiles).for_each(|pixels| worker.rhs.list(pixels, next_columns.clone(), &mut ahead));
            if index == 0 {
                tiles::list(&worker.patches, next, channels.clone(), &mut ahead);
            }
            let shape = [channels.len(), block.len(), columns.len()];
            unsafe {
                evaluate_gradients::<V>(worker, block.clone(), columns.clone(), gradients);
                worker.multiply(shape, (lhs, image.plane), gradients, (products, false), &mut ahead);
                let spoilt = collect::<V>(products, [channels.len(), columns.len()], sums, !is_first);
                for (own, are_finite) in equal_runs(spoilt, 0..if is_last { channels.len() } else { 0 }) {
                    let rows = (channels.start + own.start) * TAPS..(channels.start + own.end) * TAPS;
                    worker.finish(rows, columns.clone(), sums.add(own.start * TAPS * strip), are_finite);
                }
            }
        }
    }
}

/// The pixels of other batches count as zero.
#[inline(always)]
unsafe fn evaluate_gradients<V: Vector>(worker: &Worker, tiles: Range<usize>, columns: Range<usize>, target: Planes) {
    let (tiling, own) = (Tiling::of(&worker.patches), &worker.depth);
    let Right::F32(rhs) = &worker.rhs else { unreachable!("`routine_for` takes only what can be read in place") };
    let strides = [tiling.width * rhs.rows.element, rhs.rows.element].map(|stride| stride as isize);
    for run in tiling.runs(tiles) {
        for (place, tile) in run.tiles.clone().enumerate() {
            let (pixel, left) = (run.pixel + place * SIDE, run.left + place * SIDE);
            let mut inside =
                Square::<SIDE>::within([0..(tiling.height - run.top) as isize, 0..(tiling.width - left) as isize]);
            if pixel < own.start || pixel + SIDE * tiling.width > own.end {
                let is_own = |at: &usize| own.contains(&(pixel + at / SIDE * tiling.width + at % SIDE));
                inside &= (0..SIDE * SIDE).filter(is_own).map(|at| 1 << at).sum::<u64>();
            }
            let square = Square::<SIDE> { corner: rhs.at(pixel, columns.start), strides, inside };
            unsafe { square.transform::<V, Evaluate>(columns.len(), target, tile) };
        }
    }
}

/// Writes or adds nine rows of `sums` for each channel. Gives a bit for each whose sums are not all finite.
#[inline(always)]
unsafe fn collect<V: Vector>(products: Planes, [channels, columns]: [usize; 2], sums: *mut f32, adds: bool) -> u64 {
    let mut spoilt = 0;
    for channel in 0..channels {
        for column in (0..columns).step_by(V::LANES) {
            let from = products.at(0, channel).wrapping_add(column);
            let (to, mut total) = (sums.wrapping_add(channel * TAPS * products.pitch + column), V::splat(0.0));
            <Collect as Transform<6, 3>>::square::<V>(
                #[inline(always)]
                |row, column| unsafe { products.load(from, row, column) },
                #[inline(always)]
                |row, column, value| unsafe {
                    let place = to.add((row * 3 + column) * products.pitch);
                    let sum = if adds { value + V::load(place) } else { value };
                    sum.store(place);
                    total = total + sum;
                },
            );
            spoilt |= u64::from(is_spoilt(total, V::LANES.min(columns - column))) << channel;
        }
    }
    spoilt
}
