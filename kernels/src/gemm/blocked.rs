//! The direct routine, which multiplies in blocks that fit the caches.

use super::patches::{MAX_PIXELS, Packed};
use super::share::{Grid, even_piece};
use super::task::Task;
use super::tile::{self, Offsets, Operands, Tiles};
use super::{Ahead, Left, MAX_STRIP, Matrix, PANEL, Product, Right, min, pack, pieces, thin};
use crate::dispatch::{Dispatch, Routine};
use crate::generated::larger;
use crate::lanes::Stored;
use crate::simd::Vector;
use std::ops::Range;

/// The longest run of the depth. A panel of it stays in the first-level cache.
const MAX_DEPTH: usize = 400;
/// A block of the left operand stays in the second-level cache.
const LHS_FLOATS: usize = 48 * 1024;
/// Partial sums that wait for the next run of the depth.
const SUM_FLOATS: usize = 64 * 1024;
/// The epilogue gets about this many sums at once, while they are in the first-level cache.
const EPILOGUE_FLOATS: usize = 768;
/// Much of a shallow product's time goes into writing results, and long rows of those are cheaper. So it takes several
/// strips at once, of up to so many floats and columns in all, and its epilogue gets three times as many sums.
const SHALLOW_FLOATS: usize = 8192;
const MAX_WIDTH: usize = 256;

pub static DIRECT: Dispatch<Task> = Dispatch::of::<Direct>();

struct Direct;

pub const fn scratch_floats(sizes: [usize; 4]) -> usize {
    let [lhs, tables, rhs, sums] = scratch_regions(sizes);
    lhs + tables + rhs + sums
}

const fn scratch_regions([rows, depth, columns, taps]: [usize; 4]) -> [usize; 4] {
    let (rows, columns) = (rows.next_multiple_of(PANEL), columns.next_multiple_of(MAX_STRIP * PANEL));
    let depth = min(depth, MAX_DEPTH);
    let (lhs, tables) = match taps {
        0 => (min(rows * depth, LHS_FLOATS) + pack::OVERRUN, 0),
        // However wide the window, a tile's pixels fit.
        _ => (LHS_FLOATS + 2 * PANEL * taps, MAX_PIXELS + MAX_DEPTH),
    };
    [
        lhs,
        tables,
        larger(depth * MAX_STRIP * PANEL, min(depth * columns, SHALLOW_FLOATS)),
        min(rows * columns, SUM_FLOATS),
    ]
}

impl Routine<Task> for Direct {
    /// Safety: as for `Product::run`.
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Product { batches, rows, depth, columns, .. } = task.product;
        let strip = tile::strip_panels::<V>(rows) * PANEL;
        let least = least_part(&task.product, strip);
        let grid = Grid { sizes: [batches, rows, columns], units: [PANEL, strip], least, cost: depth };
        let parts = task.part.is_none().then(|| grid.parts(&task.call));
        for part in parts.into_iter().flatten().chain(task.part.clone()) {
            unsafe { multiply_part::<V>(task, part, strip) };
        }
    }
}

/// The fewest rows and columns that repay reading or packing the other operand again.
fn least_part(&Product { rows, depth, columns, lhs, rhs, rhs_padded, .. }: &Product, strip: usize) -> [usize; 2] {
    const REPACKED: usize = 128;
    let rhs_stays = depth * columns <= 2 * LHS_FLOATS
        && rhs.in_place(columns, rhs_padded).is_some_and(|own| own.rows.element <= strip);
    let least_columns = match lhs {
        _ if rows <= thin::MAX_ROWS => thin::COLUMNS,
        Left::Matrix(own) if !should_pack(&own, depth.min(MAX_DEPTH), strip + 1, strip) => strip,
        _ => REPACKED,
    };
    [if rhs_stays { 3 * PANEL } else { REPACKED }, least_columns]
}

#[inline(always)]
unsafe fn multiply_part<V: Vector>(task: &Task, [batches, own_rows, own_columns]: [Range<usize>; 3], strip: usize) {
    let Product { rows, depth, columns, lhs, .. } = task.product;
    let taps = if let Left::Patches(patches) = lhs { patches.taps() } else { 0 };
    let [lhs_floats, table_floats, rhs_floats, _] = scratch_regions([rows, depth, columns, taps]);
    let [row_run, depth_run] = runs(&task.product, own_rows.len(), strip, lhs_floats);
    let column_run = if depth <= depth_run { own_columns.len() } else { SUM_FLOATS / row_run / strip * strip };
    let widest = if depth <= depth_run { MAX_WIDTH.min(SHALLOW_FLOATS / depth) / strip * strip } else { 0 };
    let width = even_piece(own_columns.len().next_multiple_of(strip), widest.max(strip), strip);

    let mut ahead = Ahead::new();
    for batch in batches {
        unsafe {
            let (lhs, rhs, depth) = task.operands(batch);
            let tables = task.call.scratch.add(lhs_floats);
            let worker = Worker {
                task,
                batch,
                strip,
                width,
                fetches_rhs: own_rows.len() <= row_run || depth.len() * own_columns.len() > LHS_FLOATS,
                depth,
                lhs,
                rhs,
                packed_lhs: Packed {
                    floats: task.call.scratch,
                    capacity: lhs_floats,
                    pixels: tables.cast(),
                    features: tables.wrapping_add(MAX_PIXELS).cast(),
                },
                packed_rhs: tables.add(table_floats),
                sums: tables.add(table_floats + rhs_floats),
            };
            if let (Left::Matrix(lhs), ..=thin::MAX_ROWS) = (&worker.lhs, rows) {
                let own = [own_rows.clone(), own_columns.clone()];
                let is_done = match &rhs {
                    Right::F32(rhs) => worker.multiply_thin::<V, _>(lhs, rhs, own),
                    Right::Bf16(rhs) => worker.multiply_thin::<V, _>(lhs, rhs, own),
                };
                if is_done {
                    continue;
                }
            }
            let mut blocks = pieces(own_rows.clone(), row_run)
                .flat_map(|rows| pieces(own_columns.clone(), column_run).map(move |columns| (rows.clone(), columns)))
                .flat_map(|(rows, columns)| {
                    pieces(worker.depth.clone(), depth_run).map(move |depth| [rows.clone(), depth, columns.clone()])
                })
                .peekable();
            while let Some(block) = blocks.next() {
                worker.multiply_block::<V>(block, blocks.peek(), &mut ahead);
            }
        }
    }
}

/// A block's rows and depth. The depth must not depend on the thread's share, or the sums would.
fn runs(product: &Product, own_rows: usize, strip: usize, capacity: usize) -> [usize; 2] {
    let &Product { rows, depth, .. } = product;
    match &product.lhs {
        Left::Matrix(_) => {
            let depth_run = even_piece(depth, MAX_DEPTH, PANEL);
            [even_piece(own_rows, (LHS_FLOATS / depth_run).min(SUM_FLOATS / strip) / PANEL * PANEL, PANEL), depth_run]
        }
        Left::Patches(patches) if patches.transposed => {
            let features = patches.feature_run(rows, MAX_DEPTH);
            [features, patches.pixel_run(features, MAX_DEPTH, capacity)]
        }
        Left::Patches(patches) => {
            let features = patches.feature_run(depth, MAX_DEPTH);
            // Sums that wait share the second-level cache with the block.
            let most = if features < depth { MAX_PIXELS / 2 } else { MAX_PIXELS };
            [patches.pixel_run(features, most, capacity).min(own_rows), features]
        }
    }
}

/// One thread's view of one batch.
struct Worker<'a> {
    task: &'a Task,
    batch: usize,
    /// The columns of a full tile.
    strip: usize,
    /// The columns that the epilogue gets at once: whole strips.
    width: usize,
    depth: Range<usize>,
    /// Whether the right operand is read only once, or is too large to stay in a cache.
    fetches_rhs: bool,
    lhs: Left,
    rhs: Right,
    packed_lhs: Packed,
    packed_rhs: *mut f32,
    sums: *mut f32,
}

impl Worker<'_> {
    /// A block is its rows, depth and columns.
    #[inline(always)]
    unsafe fn multiply_block<V: Vector>(
        &self,
        [rows, depth, columns]: [Range<usize>; 3],
        next_block: Option<&[Range<usize>; 3]>,
        ahead: &mut Ahead,
    ) {
        let (first, last) = (depth.start == self.depth.start, depth.end == self.depth.end);
        let is_packed = unsafe { self.pack_lhs::<V>(rows.clone(), depth.clone(), columns.len()) };

        let band_floats = if self.width > self.strip { 3 * EPILOGUE_FLOATS } else { EPILOGUE_FLOATS };
        let band_rows = (band_floats / self.width).next_multiple_of(2 * tile::MAX_ROWS);
        // Whole rows of results follow one another, so the hardware fetches them.
        let fetches_results = self.width == self.strip || self.width < self.task.product.columns;
        let (last_column, bands) = (columns.end, rows.len().div_ceil(band_rows));
        for (index, columns) in pieces(columns, self.width).enumerate() {
            // Each band fetches some steps of the next strip.
            let (mut next_steps, next_columns) = match next_block {
                _ if columns.end < last_column => (depth.clone(), columns.end..last_column),
                Some([_, depth, columns]) => (depth.clone(), columns.clone()),
                None => (0..0, 0..0),
            };
            let next_columns = next_columns.start..next_columns.end.min(next_columns.start + self.width);
            let steps_a_band = if self.fetches_rhs { next_steps.len().div_ceil(bands) } else { 0 };
            let (rhs, rhs_panel, rhs_step) = unsafe { self.rhs_strip::<V>(rows.len(), depth.clone(), columns.clone()) };
            // With one run of the depth nothing is kept, so every block can use the same warm lines.
            let keeps_sums = !(first && last);
            let mut target = self.sums.wrapping_add(usize::from(keeps_sums) * index * rows.len() * self.width);
            let mut band = rows.start..rows.start;
            while band.end < rows.end {
                // The last band also takes what would make a low tile.
                let is_last = rows.end - band.end < band_rows + tile::tile_rows::<V>();
                band = band.end..if is_last { rows.end } else { band.end + band_rows };
                ahead.clear();
                if last && fetches_results {
                    unsafe { self.task.list_footprint(self.batch, band.clone(), columns.clone(), ahead) };
                }
                let steps = next_steps.start..next_steps.end.min(next_steps.start + steps_a_band);
                if !steps.is_empty() {
                    next_steps.start = steps.end;
                    self.rhs.list(steps, next_columns.clone(), ahead);
                }

                let (lhs, offsets) = self.lhs_from(band.start, [&rows, &depth], is_packed);
                let mut lines = ahead.lines();
                for panels in pieces(0..columns.len().div_ceil(PANEL), self.strip / PANEL) {
                    let rhs = rhs.wrapping_add(panels.start * rhs_panel);
                    let operands = Operands { lhs, rhs, rhs_panel, rhs_step, depth: depth.len() };
                    let target = target.wrapping_add(panels.start * PANEL);
                    let mut tiles = Tiles { operands, offsets, target, pitch: self.width, adds: !first, ahead: lines };
                    unsafe { tile::multiply::<V>(band.len(), panels.len(), &mut tiles) };
                    lines = tiles.ahead;
                }
                if last {
                    unsafe { self.task.finish(self.batch, band.clone(), columns.clone(), target, self.width) };
                }
                if keeps_sums {
                    target = target.wrapping_add(band.len() * self.width);
                }
            }
        }
    }

    /// Where a block's left operand lies, from `row` on.
    #[inline(always)]
    fn lhs_from(&self, row: usize, [rows, depth]: [&Range<usize>; 2], is_packed: bool) -> (*const f32, Offsets) {
        let Packed { floats, pixels, features, .. } = self.packed_lhs;
        match &self.lhs {
            Left::Patches(patches) => {
                let (listed, steps) = if patches.transposed { (features, pixels) } else { (pixels, features) };
                (floats, Offsets::Listed { rows: listed.wrapping_add(row - rows.start), steps })
            }
            Left::Matrix(_) if is_packed => (floats.wrapping_add((row - rows.start) * depth.len()), Offsets::Packed),
            Left::Matrix(own) => {
                (own.at(row, depth.start), Offsets::Strided { row: own.rows.element, step: own.columns.element })
            }
        }
    }

    /// Says whether the operands suit it.
    #[inline(always)]
    unsafe fn multiply_thin<V: Vector, T: Stored>(
        &self,
        lhs: &Matrix,
        rhs: &Matrix<T>,
        [rows, columns]: [Range<usize>; 2],
    ) -> bool {
        let Some(order) = thin::order(lhs, rhs, self.task.product.rhs_padded) else { return false };
        for columns in pieces(columns.clone(), even_piece(columns.len(), thin::COLUMNS, PANEL)) {
            let (block, pitch) =
                ([rows.clone(), self.depth.clone(), columns.clone()], columns.len().next_multiple_of(PANEL));
            unsafe {
                thin::multiply::<V, T>((lhs, rhs, order), block, self.task.call.turn % 2 == 1, self.sums, pitch);
                self.task.finish(self.batch, rows.clone(), columns, self.sums, pitch);
            }
        }
        true
    }

    /// Says whether it made a copy.
    #[inline(always)]
    unsafe fn pack_lhs<V: Vector>(&self, rows: Range<usize>, depth: Range<usize>, columns: usize) -> bool {
        match &self.lhs {
            Left::Matrix(matrix) if !should_pack(matrix, depth.len(), columns, self.strip) => return false,
            Left::Matrix(matrix) => unsafe {
                pack::tiles::<V>(matrix, rows, self.task.product.rows, depth, self.packed_lhs.floats)
            },
            Left::Patches(patches) => {
                let (pixels, features) = if patches.transposed { (depth, rows) } else { (rows, depth) };
                unsafe { patches.pack::<V>(pixels, features, &self.packed_lhs) };
            }
        }
        true
    }

    /// The address, panel stride and row stride of a strip that `rows` rows will read.
    #[inline(always)]
    unsafe fn rhs_strip<V: Vector>(
        &self,
        rows: usize,
        depth: Range<usize>,
        columns: Range<usize>,
    ) -> (*const f32, usize, usize) {
        // Rows far apart fall into few cache sets, which matters only if they are read again.
        if let Some(rhs) = self.rhs.in_place(columns.len(), self.task.product.rhs_padded)
            && (rhs.rows.element <= self.strip || rows <= tile::tile_rows::<V>())
        {
            return (rhs.at(depth.start, columns.start), rhs.columns.panel, rhs.rows.element);
        }
        for (index, columns) in pieces(columns, PANEL).enumerate() {
            unsafe {
                self.rhs.pack_panel::<V>(depth.clone(), columns, self.packed_rhs.add(index * depth.len() * PANEL))
            };
        }
        (self.packed_rhs, depth.len() * PANEL, PANEL)
    }
}

/// Lines at a stride that is a multiple of a large power of two crowd into few of a cache's sets.
/// A copy spreads them out, and pays if enough strips read it.
#[inline(always)]
fn should_pack(lhs: &Matrix, depth: usize, columns: usize, strip: usize) -> bool {
    let Matrix { rows: row_stride, columns: step, .. } = *lhs;
    if !row_stride.is_even() || !step.is_even() {
        return true;
    }
    match (row_stride.element, step.element) {
        (1, step) => {
            // Each step of the depth touches a new line, in one of 64 sets.
            let sets = 64 >> step.trailing_zeros().saturating_sub(4).min(6);
            step >= PANEL && depth > 4 * sets && columns > strip
        }
        (row_stride, 1) => row_stride.is_multiple_of(512) && row_stride > 2 * depth && columns >= 16 * PANEL,
        _ => true,
    }
}
