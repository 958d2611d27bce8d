//! Divides a product among threads, then into blocks that fit the caches.

use super::patches::{MAX_PIXELS, Packed};
use super::tile::{self, Offsets, Operands};
use super::{Batch, Batches, Block, Left, MAX_STRIP, Matrix, PANEL, Patches, Product, pack, pieces, thin};
use crate::dispatch::{Dispatch, Routine};
use crate::program::{Call, part_of};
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
/// A thread takes no smaller share, in multiply-adds.
const THREAD_WORK: usize = 1 << 15;

pub struct Task {
    pub product: Product,
    pub call: Call,
    pub batches: Batches,
    pub epilogue: &'static Dispatch<Block>,
}

/// The scratch that one thread needs for products of at most these rows, depths and columns. The
/// fourth number counts a convolution's taps, and is zero for a matrix.
pub const fn scratch_floats(mut products: &[[usize; 4]]) -> usize {
    let mut most = 0;
    while let [sizes, rest @ ..] = products {
        let [lhs, tables, rhs, sums] = scratch_regions(*sizes);
        if lhs + tables + rhs + sums > most {
            most = lhs + tables + rhs + sums;
        }
        products = rest;
    }
    most
}

const fn scratch_regions([rows, depth, columns, taps]: [usize; 4]) -> [usize; 4] {
    const fn min(a: usize, b: usize) -> usize {
        if a < b { a } else { b }
    }
    let (rows, columns) = (rows.next_multiple_of(PANEL), columns.next_multiple_of(MAX_STRIP * PANEL));
    let depth = min(depth, MAX_DEPTH);
    let (lhs, tables) = match taps {
        0 => (min(rows * depth, LHS_FLOATS) + pack::OVERRUN, 0),
        // However wide the window, a tile's pixels fit.
        _ => (LHS_FLOATS + 2 * PANEL * taps, MAX_PIXELS + MAX_DEPTH),
    };
    [lhs, tables, depth * MAX_STRIP * PANEL, min(rows * columns, SUM_FLOATS)]
}

impl Routine<Task> for Task {
    /// Safety: as for `Product::run`.
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Product { rows, depth, columns, lhs, rhs, .. } = task.product;
        let strip = tile::strip_panels::<V>(rows) * PANEL;
        let [batches, own_rows, own_columns] = share(&task.product, strip, task.call.thread, task.call.threads);
        if own_rows.is_empty() || own_columns.is_empty() {
            return;
        }
        let taps = if let Left::Patches(patches) = lhs { patches.taps() } else { 0 };
        let [lhs_floats, table_floats, rhs_floats, _] = scratch_regions([rows, depth, columns, taps]);
        let [row_run, depth_run] = runs(&task.product, own_rows.len(), strip, lhs_floats);
        let column_run = if depth <= depth_run { own_columns.len() } else { SUM_FLOATS / row_run / strip * strip };

        for batch in batches {
            unsafe {
                let Batch { offsets, depth } = (task.batches)(&task.call, batch as isize);
                let tables = task.call.scratch.add(lhs_floats);
                let worker = Worker {
                    task,
                    batch,
                    strip,
                    depth: depth.start as usize..depth.end as usize,
                    lhs: match lhs {
                        Left::Matrix(matrix) => Left::Matrix(Matrix { data: matrix.data.offset(offsets[0]), ..matrix }),
                        Left::Patches(own) => Left::Patches(Patches { data: own.data.offset(offsets[0]), ..own }),
                    },
                    rhs: Matrix { data: rhs.data.offset(offsets[1]), ..rhs },
                    packed_lhs: Packed {
                        floats: task.call.scratch,
                        capacity: lhs_floats,
                        pixels: tables.cast(),
                        features: tables.wrapping_add(MAX_PIXELS).cast(),
                    },
                    packed_rhs: tables.add(table_floats),
                    sums: tables.add(table_floats + rhs_floats),
                };
                if let Left::Matrix(lhs) = &worker.lhs
                    && rows <= thin::MAX_ROWS
                    && thin::suits(lhs, &rhs)
                {
                    worker.multiply_thin::<V>(lhs, own_rows.clone(), own_columns.clone());
                    continue;
                }
                for rows in pieces(own_rows.clone(), row_run) {
                    for columns in pieces(own_columns.clone(), column_run) {
                        for depth in pieces(worker.depth.clone(), depth_run) {
                            worker.multiply_block::<V>(rows.clone(), depth, columns.clone());
                        }
                    }
                }
            }
        }
    }
}

/// A block's rows and depth. The depth must not depend on the thread's share, or the sums would.
fn runs(product: &Product, own_rows: usize, strip: usize, capacity: usize) -> [usize; 2] {
    let &Product { rows, depth, .. } = product;
    match &product.lhs {
        Left::Matrix(_) => {
            let depth_run = even_piece(depth, MAX_DEPTH);
            [even_piece(own_rows, (LHS_FLOATS / depth_run).min(SUM_FLOATS / strip) / PANEL * PANEL), depth_run]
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

/// This thread's batches, rows and columns, from the grid of threads with the cheapest largest share.
fn share(product: &Product, strip: usize, thread: usize, threads: usize) -> [Range<usize>; 3] {
    let &Product { batches, rows, depth, columns, .. } = product;
    let threads = threads.min(batches * rows * depth * columns / THREAD_WORK);
    if threads <= 1 {
        return [0..usize::from(thread == 0) * batches, 0..rows, 0..columns];
    }
    let (bands, strips) = (rows.div_ceil(PANEL), columns.div_ceil(strip));
    let mut best = (usize::MAX, [1; 3]);
    for by_batch in (1..=threads.min(batches)).rev() {
        for by_row in 1..=(threads / by_batch).min(bands) {
            let by_column = (threads / by_batch / by_row).min(strips);
            let (height, width) = (rows.min(bands.div_ceil(by_row) * PANEL), strips.div_ceil(by_column) * strip);
            // Fetching an operand's element costs about as much as eight multiply-adds.
            let cost = batches.div_ceil(by_batch) * (height * width + 8 * (height + width));
            if cost < best.0 {
                best = (cost, [by_batch, by_row, by_column]);
            }
        }
    }
    let [by_batch, by_row, by_column] = best.1;
    let scaled = |units: Range<usize>, unit: usize, end: usize| end.min(units.start * unit)..end.min(units.end * unit);
    [
        part_of(batches, thread / (by_row * by_column), by_batch),
        scaled(part_of(bands, thread / by_column % by_row, by_row), PANEL, rows),
        scaled(part_of(strips, thread % by_column, by_column), strip, columns),
    ]
}

/// The length, at most `limit`, that cuts `total` into nearly equal pieces at multiples of 16.
#[inline(always)]
fn even_piece(total: usize, limit: usize) -> usize {
    if total <= limit { total } else { total.div_ceil(total.div_ceil(limit)).next_multiple_of(PANEL) }
}

/// One thread's view of one batch.
struct Worker<'a> {
    task: &'a Task,
    batch: usize,
    /// The columns of a full tile.
    strip: usize,
    depth: Range<usize>,
    lhs: Left,
    rhs: Matrix,
    packed_lhs: Packed,
    packed_rhs: *mut f32,
    sums: *mut f32,
}

impl Worker<'_> {
    #[inline(always)]
    unsafe fn multiply_block<V: Vector>(&self, rows: Range<usize>, depth: Range<usize>, columns: Range<usize>) {
        let (first, last) = (depth.start == self.depth.start, depth.end == self.depth.end);
        let is_packed = unsafe { self.pack_lhs::<V>(rows.clone(), depth.clone(), columns.len()) };

        for (index, columns) in pieces(columns, self.strip).enumerate() {
            let (rhs, rhs_panel, rhs_step) = unsafe { self.rhs_strip::<V>(rows.len(), depth.clone(), columns.clone()) };
            // With one run of the depth nothing is kept, so every block can use the same warm lines.
            let keeps_sums = !(first && last);
            let mut sums = self.sums.wrapping_add(usize::from(keeps_sums) * index * rows.len() * self.strip);
            let (mut unfinished, mut row) = (rows.start, rows.start);
            while row < rows.end {
                let height = tile::next_height::<V>(rows.end - row);
                let Packed { floats, pixels, features, .. } = self.packed_lhs;
                let (lhs, offsets) = match &self.lhs {
                    Left::Patches(patches) => {
                        let (listed, steps) = if patches.transposed { (features, pixels) } else { (pixels, features) };
                        (floats.cast_const(), Offsets::Listed { rows: listed.wrapping_add(row - rows.start), steps })
                    }
                    Left::Matrix(_) if is_packed => {
                        let tile = floats.wrapping_add((row - rows.start) * depth.len());
                        (tile.cast_const(), Offsets::Strided { row: 1, step: height })
                    }
                    Left::Matrix(own) => (
                        own.at(row, depth.start),
                        Offsets::Strided { row: own.rows.element, step: own.columns.element },
                    ),
                };
                let operands = Operands { lhs, rhs, rhs_panel, rhs_step, depth: depth.len() };
                let target = sums.wrapping_add((row - unfinished) * self.strip);
                let shape = (height, columns.len().div_ceil(PANEL));
                unsafe { tile::multiply::<V>(shape, &operands, offsets, target, self.strip, !first) };
                row += height;
                if last && (row == rows.end || (row - unfinished) * self.strip >= EPILOGUE_FLOATS) {
                    unsafe { self.finish(unfinished..row, columns.clone(), sums, self.strip) };
                    sums = sums.wrapping_add(usize::from(keeps_sums) * (row - unfinished) * self.strip);
                    unfinished = row;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_thin<V: Vector>(&self, lhs: &Matrix, rows: Range<usize>, columns: Range<usize>) {
        for columns in pieces(columns.clone(), even_piece(columns.len(), thin::COLUMNS)) {
            let pitch = columns.len().next_multiple_of(PANEL);
            unsafe {
                thin::multiply::<V>(
                    lhs,
                    &self.rhs,
                    [rows.clone(), self.depth.clone(), columns.clone()],
                    self.sums,
                    pitch,
                );
                self.finish(rows.clone(), columns, self.sums, pitch);
            }
        }
    }

    /// Says whether it made a copy.
    #[inline(always)]
    unsafe fn pack_lhs<V: Vector>(&self, rows: Range<usize>, depth: Range<usize>, columns: usize) -> bool {
        match &self.lhs {
            Left::Matrix(matrix) if !self.should_pack(matrix, depth.len(), columns) => return false,
            Left::Matrix(matrix) => unsafe { pack::tiles::<V>(matrix, rows, depth, self.packed_lhs.floats) },
            Left::Patches(patches) => {
                let (pixels, features) = if patches.transposed { (depth, rows) } else { (rows, depth) };
                unsafe { patches.pack::<V>(pixels, features, &self.packed_lhs) };
            }
        }
        true
    }

    /// Lines at a stride that is a multiple of a large power of two crowd into few of a cache's sets.
    /// A copy spreads them out, and pays if enough strips read it.
    #[inline(always)]
    fn should_pack(&self, lhs: &Matrix, depth: usize, columns: usize) -> bool {
        let Matrix { rows: row_stride, columns: step, .. } = *lhs;
        if !row_stride.is_even() || !step.is_even() {
            return true;
        }
        match (row_stride.element, step.element) {
            (1, step) => {
                // Each step of the depth touches a new line, in one of 64 sets.
                let sets = 64 >> step.trailing_zeros().saturating_sub(4).min(6);
                step >= PANEL && depth > 4 * sets && columns > self.strip
            }
            (row_stride, 1) => row_stride.is_multiple_of(512) && row_stride > 2 * depth && columns >= 16 * PANEL,
            _ => true,
        }
    }

    /// The address, panel stride and row stride of a strip that `rows` rows will read.
    #[inline(always)]
    unsafe fn rhs_strip<V: Vector>(
        &self,
        rows: usize,
        depth: Range<usize>,
        columns: Range<usize>,
    ) -> (*const f32, usize, usize) {
        let rhs = &self.rhs;
        let whole = self.task.product.rhs_padded || columns.len().is_multiple_of(PANEL);
        let readable = whole && rhs.columns.element == 1 && rhs.rows.is_even();
        // Rows far apart fall into few cache sets, which matters only if they are read again.
        if readable && (rhs.rows.element <= self.strip || rows <= tile::tile_rows::<V>()) {
            return (rhs.at(depth.start, columns.start), rhs.columns.panel, rhs.rows.element);
        }
        for (index, columns) in pieces(columns, PANEL).enumerate() {
            unsafe { pack::panel::<V>(rhs, depth.clone(), columns, self.packed_rhs.add(index * depth.len() * PANEL)) };
        }
        (self.packed_rhs, depth.len() * PANEL, PANEL)
    }

    #[inline(always)]
    unsafe fn finish(&self, rows: Range<usize>, columns: Range<usize>, values: *const f32, pitch: usize) {
        let block = Block {
            call: self.task.call,
            batch: self.batch as isize,
            rows: rows.start as isize..rows.end as isize,
            columns: columns.start as isize..columns.end as isize,
            values,
            stride: pitch as isize,
        };
        unsafe { self.task.epilogue.run(self.task.call.isa, &block) }
    }
}
