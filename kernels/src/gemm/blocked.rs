//! The blocked routine, which multiplies in blocks of MC × KC × NC that fit the caches.

use super::blocks::{BlockSizes, Buffers, SHALLOW_FLOATS};
use super::im2col::{MAX_PIXELS, Packed};
use super::matmul::Matmul;
use super::microkernel::{self, LhsLayout, LhsStrides, Operands, Panels, Prefetches, Target, Tiles};
use super::operands::{Lhs, Matrix};
use super::pack;
use super::partition::{Axis, Grid, Part};
use super::prefetch::PrefetchQueue;
use super::task::{BatchTask, Task};
use crate::dispatch::{Dispatch, Routine};
use crate::ranges::{even_piece, pieces};
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// The epilogue gets about this many sums at once, while they are in the first-level cache. It gets three times as many
/// from a matmul that takes several strips at once.
const EPILOGUE_FLOATS: usize = 768;
/// The most columns in the strips that a matmul with a short k takes at once.
const MAX_WIDTH: usize = 256;

pub static BLOCKED: Dispatch<Task> = Dispatch::of::<Blocked>();

/// Takes any valid task.
struct Blocked;

impl Routine<Task> for Blocked {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let strip = microkernel::strip_panels::<V>(task.matmul.m) * PANEL;
        let grid = grid(&task.matmul, task.blocks, strip);
        let parts = task.part.is_none().then(|| grid.parts(&task.call));
        for part in parts.into_iter().flatten().chain(task.part.clone()) {
            unsafe { multiply_part::<V>(task, part, strip) };
        }
    }
}

/// Computes `part` for another routine, whichever thread's share it is in.
///
/// # Safety
/// The task is valid. The part lies inside its results, starts at a whole panel, and is this thread's to write.
#[cold]
pub unsafe fn run_part(task: &Task, part: Part) {
    unsafe { BLOCKED.run(task.call.isa, &Task { part: Some(part), ..*task }) }
}

/// The results, with the fewest rows and columns that repay reading or packing the other operand again.
pub fn grid(
    &Matmul { batches, m, k, n, lhs, rhs, rhs_padded, .. }: &Matmul,
    blocks: &BlockSizes,
    strip: usize,
) -> Grid {
    let repacked = (blocks.mc_by_kc / blocks.kc).next_multiple_of(128);
    let rhs_stays =
        k * n <= 2 * blocks.mc_by_kc && rhs.in_place(n, rhs_padded).is_some_and(|rhs| rhs.rows.element <= strip);
    let least_columns = match lhs {
        Lhs::Matrix(lhs) if !should_pack(&lhs, k.min(blocks.kc), strip + 1, strip) => strip,
        _ => repacked,
    };
    Grid {
        batches,
        rows: Axis { size: m, unit: PANEL, least: if rhs_stays { 3 * PANEL } else { repacked } },
        columns: Axis { size: n, unit: strip, least: least_columns },
        cost: k,
    }
}

/// # Safety
/// As for `run_part`, and `strip` is the columns of the matmul's full tile.
#[inline(always)]
unsafe fn multiply_part<V: Vector>(task: &Task, part: Part, strip: usize) {
    let Matmul { batches, m, k, n, .. } = task.matmul;
    debug_assert!(part.batches.end <= batches && part.rows.end <= m && part.columns.end <= n);
    debug_assert!(part.columns.start.is_multiple_of(PANEL));
    let (blocks, mut scratch) = (task.blocks, task.call.scratch);
    let buffers = blocks.take_buffers(task.matmul.bounds(), &mut scratch);
    let LhsBlock { mc, kc } = LhsBlock::of(task, part.rows.len(), strip, buffers.lhs.floats.length);
    let nc = if k <= kc { part.columns.len() } else { blocks.mc_by_nc / mc / strip * strip };
    let widest = if k <= kc { MAX_WIDTH.min(SHALLOW_FLOATS / k) / strip * strip } else { 0 };
    let width = even_piece(part.columns.len().next_multiple_of(strip), widest.max(strip), strip);

    let mut queue = PrefetchQueue::new();
    for batch in part.batches {
        unsafe {
            let batch = task.batch(batch);
            let prefetches_rhs = part.rows.len() <= mc || batch.k.len() * part.columns.len() > blocks.mc_by_kc;
            let worker = Worker { batch, strip, width, prefetches_rhs, buffers };
            let mut blocks = pieces(part.rows.clone(), mc)
                .flat_map(|rows| pieces(part.columns.clone(), nc).map(move |columns| (rows.clone(), columns)))
                .flat_map(|(rows, columns)| {
                    let block = move |k| CacheBlock { rows: rows.clone(), k, columns: columns.clone() };
                    pieces(worker.batch.k.clone(), kc).map(block)
                })
                .peekable();
            // This thread's next part most likely lies below this one, or else beside it.
            let columns = if part.rows.end < m { part.columns.clone() } else { part.columns.end..n };
            let after = pieces(worker.batch.k.clone(), kc).next().map(|k| CacheBlock { rows: 0..0, k, columns });
            while let Some(block) = blocks.next() {
                worker.multiply_block::<V>(block, blocks.peek().or(after.as_ref()), &mut queue);
            }
        }
    }
}

/// The size of a block of the left operand.
struct LhsBlock {
    mc: usize,
    kc: usize,
}

impl LhsBlock {
    /// Fits a share of so many `rows` to `capacity` floats. KC must not depend on the share, or the sums would.
    fn of(task: &Task, rows: usize, strip: usize, capacity: usize) -> LhsBlock {
        let (&Matmul { m, k, .. }, blocks) = (&task.matmul, task.blocks);
        match &task.matmul.lhs {
            Lhs::Matrix(_) => {
                let kc = even_piece(k, blocks.kc, PANEL);
                let most_rows = (blocks.mc_by_kc / kc).min(blocks.mc_by_nc / strip) / PANEL * PANEL;
                LhsBlock { mc: even_piece(rows, most_rows, PANEL), kc }
            }
            Lhs::Im2col(image) if image.transposed => {
                let features = image.block_features(m, blocks.kc);
                LhsBlock { mc: features, kc: image.block_pixels(features, blocks.kc, capacity) }
            }
            Lhs::Im2col(image) => {
                let features = image.block_features(k, blocks.kc);
                // Sums that wait share the second-level cache with the block.
                let most = if features < k { MAX_PIXELS / 2 } else { MAX_PIXELS };
                LhsBlock { mc: image.block_pixels(features, most, capacity).min(rows), kc: features }
            }
        }
    }
}

/// At most MC rows, KC steps of k and NC columns of one batch.
struct CacheBlock {
    rows: Range<usize>,
    k: Range<usize>,
    columns: Range<usize>,
}

/// One thread's view of one batch of a valid task.
struct Worker<'a> {
    batch: BatchTask<'a>,
    /// The columns of a full tile.
    strip: usize,
    /// The columns that the epilogue gets at once, which are whole strips.
    width: usize,
    /// Whether the right operand is read only once, or is too large to stay in a cache.
    prefetches_rhs: bool,
    buffers: Buffers,
}

impl Worker<'_> {
    /// # Safety
    /// The block lies in this thread's part of the batch, and the buffers were taken for its size. The blocks of the same
    /// results with an earlier k have just run, in order.
    #[inline(always)]
    unsafe fn multiply_block<V: Vector>(
        &self,
        block: CacheBlock,
        next: Option<&CacheBlock>,
        queue: &mut PrefetchQueue,
    ) {
        let (CacheBlock { rows, k, .. }, batch) = (&block, &self.batch);
        debug_assert!(batch.k.start <= k.start && k.end <= batch.k.end);
        let (is_first, is_last) = (k.start == batch.k.start, k.end == batch.k.end);
        let is_packed = unsafe { self.pack_lhs::<V>(&block) };

        let band_floats = if self.width > self.strip { 3 * EPILOGUE_FLOATS } else { EPILOGUE_FLOATS };
        let band_rows = (band_floats / self.width).next_multiple_of(2 * microkernel::MAX_ROWS);
        // Whole rows of results follow one another, so the hardware fetches them. A very short k leaves no time to fetch any.
        let prefetches_results = (self.width == self.strip || self.width < batch.task.matmul.n) && k.len() >= 8;
        let (last_column, bands) = (block.columns.end, rows.len().div_ceil(band_rows));
        for (index, columns) in pieces(block.columns.clone(), self.width).enumerate() {
            // Each band prefetches some steps of the next strip.
            let (mut next_k, next_columns) = match next {
                _ if columns.end < last_column => (k.clone(), columns.end..last_column),
                Some(next) => (next.k.clone(), next.columns.clone()),
                None => (0..0, 0..0),
            };
            let next_columns = next_columns.start..next_columns.end.min(next_columns.start + self.width);
            let steps_a_band = if self.prefetches_rhs { next_k.len().div_ceil(bands) } else { 0 };
            let rhs = unsafe { self.rhs_strip::<V>(rows.len(), k.clone(), columns.clone()) };
            // With one block of k no sums are kept, so every band can use the same warm lines.
            let keeps_sums = !(is_first && is_last);
            let mut sums_offset = usize::from(keeps_sums) * index * rows.len() * self.width;
            let mut band = rows.start..rows.start;
            while band.end < rows.end {
                // The last band also takes what would make a low tile.
                let takes_rest = rows.end - band.end < band_rows + microkernel::tile_rows::<V>();
                band = band.end..if takes_rest { rows.end } else { band.end + band_rows };
                queue.clear();
                if is_last && prefetches_results {
                    unsafe { batch.prefetch_results(band.clone(), columns.clone(), queue) };
                }
                let steps = next_k.start..next_k.end.min(next_k.start + steps_a_band);
                if !steps.is_empty() {
                    next_k.start = steps.end;
                    batch.rhs.prefetch(steps, next_columns.clone(), queue);
                }

                let (lhs, lhs_layout) = self.lhs_from(band.start, &block, is_packed);
                let sums = self.buffers.sums.span(sums_offset, band.len() * self.width);
                let strips = columns.len().div_ceil(self.strip);
                let mut prefetches = Prefetches::spread::<V>(queue.lines(), strips, band.len(), k.len());
                // Five panels become three and two, since narrow tiles are slow.
                let all_panels = columns.len().div_ceil(PANEL);
                for panels in pieces(0..all_panels, all_panels.div_ceil(strips)) {
                    let operands = Operands { lhs, rhs: rhs.moved(panels.start * rhs.panel_stride), k: k.len() };
                    let target = Target { first: sums, pitch: self.width, adds: !is_first }.moved(panels.start * PANEL);
                    let mut tiles = Tiles { operands, lhs_layout, target, prefetches };
                    unsafe { microkernel::multiply::<V>(band.len(), panels.len(), &mut tiles) };
                    prefetches = tiles.prefetches;
                }
                if is_last {
                    unsafe { batch.finish(band.clone(), columns.clone(), sums, self.width) };
                }
                if keeps_sums {
                    sums_offset += band.len() * self.width;
                }
            }
        }
    }

    /// Where a block's left operand lies, from `row` on.
    #[inline(always)]
    fn lhs_from(
        &self,
        row: usize,
        CacheBlock { rows, k, .. }: &CacheBlock,
        is_packed: bool,
    ) -> (*const f32, LhsLayout) {
        let Packed { floats, pixels, features } = self.buffers.lhs;
        match &self.batch.lhs {
            Lhs::Im2col(image) => {
                let (by_row, by_k) = if image.transposed { (features, pixels) } else { (pixels, features) };
                let (row_offsets, k_offsets) = (by_row.span(row - rows.start, rows.end - row), by_k.span(0, k.len()));
                (floats.start, LhsLayout::Indirect { row_offsets, k_offsets })
            }
            Lhs::Matrix(_) if is_packed => (floats.start.wrapping_add((row - rows.start) * k.len()), LhsLayout::Packed),
            Lhs::Matrix(lhs) => {
                let strides = LhsStrides { row: lhs.rows.element, k: lhs.columns.element };
                (lhs.at(row, k.start), LhsLayout::Strided(strides))
            }
        }
    }

    /// Packs the block's left operand unless it is better read in place, and says whether it made a copy.
    ///
    /// # Safety
    /// The block lies in the batch, and the buffers were taken for its size.
    #[inline(always)]
    unsafe fn pack_lhs<V: Vector>(&self, block: &CacheBlock) -> bool {
        let (rows, k, target) = (block.rows.clone(), block.k.clone(), &self.buffers.lhs);
        match &self.batch.lhs {
            Lhs::Matrix(matrix) if !should_pack(matrix, k.len(), block.columns.len(), self.strip) => return false,
            Lhs::Matrix(matrix) => unsafe {
                pack::tiles::<V>(matrix, rows, self.batch.task.matmul.m, k, target.floats)
            },
            Lhs::Im2col(image) => {
                let (pixels, features) = if image.transposed { (k, rows) } else { (rows, k) };
                unsafe { image.pack::<V>(pixels, features, target) };
            }
        }
        true
    }

    /// The panels of a strip that `rows` rows will read, in place or packed.
    ///
    /// # Safety
    /// The strip lies in the batch, starts at a whole panel, and has at most KC steps and `width` columns.
    #[inline(always)]
    unsafe fn rhs_strip<V: Vector>(&self, rows: usize, k: Range<usize>, columns: Range<usize>) -> Panels {
        debug_assert!(columns.len() <= self.width);
        // Rows far apart fall into few cache sets, which matters only if they are read again.
        if let Some(rhs) = self.batch.rhs.in_place(columns.len(), self.batch.task.matmul.rhs_padded)
            && (rhs.rows.element <= self.strip || rows <= microkernel::tile_rows::<V>())
        {
            return rhs.panels(k.start, columns.start);
        }
        unsafe { pack::rhs::<V>(&self.batch.rhs, k, columns, self.buffers.rhs) }
    }
}

/// Lines at a stride that is a multiple of a large power of two crowd into few of a cache's sets.
/// A copy spreads them out, and pays if enough strips read it.
#[inline(always)]
fn should_pack(lhs: &Matrix, kc: usize, nc: usize, strip: usize) -> bool {
    if !lhs.rows.is_even() || !lhs.columns.is_even() {
        return true;
    }
    match (lhs.rows.element, lhs.columns.element) {
        (1, k_stride) => {
            // Each step of k touches a new line, in one of 64 sets.
            let sets = 64 >> k_stride.trailing_zeros().saturating_sub(4).min(6);
            k_stride >= PANEL && kc > 4 * sets && nc > strip
        }
        // A wide tile does enough with each line to put up with some crowding.
        (row_stride, 1) if strip > 2 * PANEL && row_stride <= 2048 => false,
        (row_stride, 1) => row_stride.is_multiple_of(512) && row_stride > 2 * kc && nc >= 16 * PANEL,
        _ => true,
    }
}
