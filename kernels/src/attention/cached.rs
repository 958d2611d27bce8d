//! Attention of tokens to the sequences in a cache's slots.
//!
//! Each block of keys gives a query a record: its weighted sum of values, its largest score and its sum of weights. A
//! query's records are merged in order. Blocks start at fixed positions, so no bit of a token's result depends on the
//! other tokens of the call, or on which threads made its records.

use super::blocks::{BAND, KEYS, PITCH, QUERIES, Update, update_row};
use super::operands::Attention;
use super::runs::{Job, Run};
use crate::call::Call;
use crate::dispatch::{Dispatch, Routine};
use crate::gemm::{MAX_ROWS, PanelMatmul, Panels, Strided, Target};
use crate::lanes::{self, Bf16, first_lane, fold};
use crate::math;
use crate::ranges::pieces;
use crate::scratch::{Region, regions};
use crate::simd::Vector;
use std::ops::Range;
use tensor_abi::{ALIGNMENT, PANEL};

/// In `attention`, the batches of the keys and values are the slots, which have a spare row after their `keys`. The other
/// tensors have one batch, and the two widths are equal.
#[derive(Clone, Copy)]
pub struct CachedAttention {
    pub attention: Attention,
    /// Each token's slot times the rows of a slot, plus its position. A call that is about to fail may give any place.
    pub places: *const u32,
    /// A token sees at most so many positions, with its own.
    pub window: usize,
    /// Whether the keys and values are `Bf16`, which their strides then count.
    pub is_bf16: bool,
    /// A record for each block of a slot, each head and each of `split_tokens`.
    pub records: *mut f32,
    /// The runs that lie within so many of the first tokens have their keys split among threads.
    pub split_tokens: usize,
}

regions! {
    Buffers {
        queries,
        scores,
        transposed_keys,
        /// A block's values or a panel's keys, as `f32`.
        widened,
        /// A band's records for one block.
        parts,
        merged,
    }
}

impl Buffers<usize> {
    const fn lengths(width: usize) -> Self {
        Buffers {
            queries: QUERIES * width,
            scores: BAND * PITCH,
            transposed_keys: KEYS * width,
            widened: KEYS * width.next_multiple_of(PANEL),
            parts: BAND * record_length(width),
            merged: QUERIES * record_length(width),
        }
    }
}

/// The sums fill whole panels. The largest score and the total start the next.
const fn record_length(width: usize) -> usize {
    width.next_multiple_of(PANEL) + PANEL
}

pub const fn cached_attention_scratch_bytes(width: usize) -> usize {
    Buffers::lengths(width).bytes()
}

impl CachedAttention {
    /// Writes this thread's share of the records of the runs that are split.
    ///
    /// # Safety
    /// As for `Attention::forward`, with the spare rows. Each query has a readable place, the records are valid, and the
    /// scratch has `cached_attention_scratch_bytes`.
    #[inline(never)]
    pub unsafe fn split(&self, call: &Call) {
        unsafe { self.run(call, true) }
    }

    /// Writes this thread's share of the output.
    ///
    /// # Safety
    /// As for `split`, which all threads have finished if there are `split_tokens`.
    #[inline(never)]
    pub unsafe fn finish(&self, call: &Call) {
        unsafe { self.run(call, false) }
    }

    /// # Safety
    /// As for `split` or `finish`.
    unsafe fn run(&self, call: &Call, is_splitting: bool) {
        static ATTEND: Dispatch<Task> = Dispatch::of::<Task>();
        let buffers = Buffers::lengths(self.attention.width).take(call.scratch);
        let work = |job| unsafe { ATTEND.run(call.isa, &Task { cached: self, call, buffers, job, is_splitting }) };
        unsafe { self.for_each_job(call, is_splitting, work) }
    }
}

/// One job, under the contract of `CachedAttention::split` or `finish`.
struct Task {
    cached: *const CachedAttention,
    call: *const Call,
    buffers: Buffers,
    job: Job,
    is_splitting: bool,
}

impl Routine<Task> for Task {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let (cached, call) = unsafe { (&*task.cached, &*task.call) };
        let (attention, Task { buffers, job, .. }) = (&cached.attention, task);
        let (group, length) = (attention.heads / attention.key_heads, record_length(attention.width));
        let worker = Worker { cached, call, buffers: *buffers, run: job.run, key_head: job.key_head, group, length };
        let merged = |row: usize| buffers.merged.span((row - job.rows.start) * length, length);
        let is_merging = job.run.is_split && !task.is_splitting;
        unsafe {
            for row in job.rows.clone() {
                if !is_merging {
                    let query = buffers.queries.span((row - job.rows.start) * attention.width, attention.width);
                    query.copy_from_nonoverlapping(worker.row_of(attention.query, row), attention.width);
                }
                if !task.is_splitting {
                    merged(row).write_bytes(0, length);
                    *merged(row).add(length - PANEL) = f32::NEG_INFINITY;
                }
            }
            for block in job.blocks.clone() {
                if is_merging {
                    let sees = |keys: Range<usize>| (keys.start / KEYS..keys.end.div_ceil(KEYS)).contains(&block);
                    for row in job.rows.clone().filter(|&row| sees(worker.visible(row))) {
                        merge::<V>(merged(row), worker.record(block, row), length);
                    }
                    continue;
                }
                let keys = block * KEYS..worker.visible(job.rows.end - 1).end.min((block + 1) * KEYS);
                let panels = worker.panels::<V>(keys.clone(), job.rows.len());
                for band in pieces(job.rows.clone(), BAND) {
                    let queries = buffers.queries.start.add((band.start - job.rows.start) * attention.width);
                    let parts = if task.is_splitting { worker.record(block, band.start) } else { buffers.parts.start };
                    worker.weigh::<V>(queries, band.clone(), keys.start, panels, parts);
                    for (at, row) in band.enumerate().filter(|_| !task.is_splitting) {
                        merge::<V>(merged(row), parts.add(at * length), length);
                    }
                }
            }
            for row in job.rows.clone().filter(|_| !task.is_splitting) {
                let total = *merged(row).add(length - PANEL + 1);
                let (output, factor) =
                    (worker.row_of(attention.output, row), if total == 0.0 { 0.0 } else { 1.0 / total });
                update_row::<V>(merged(row), output, attention.width, factor, Update::Overwrite);
            }
        }
    }
}

/// Works on one key head of a run. Its rows are the heads of that group, token after token.
struct Worker<'a> {
    cached: &'a CachedAttention,
    call: &'a Call,
    buffers: Buffers,
    run: Run,
    key_head: usize,
    group: usize,
    /// The floats of a record.
    length: usize,
}

impl Worker<'_> {
    #[inline(always)]
    fn row_of(&self, tensor: super::Rows, row: usize) -> *mut f32 {
        tensor.head(0, self.key_head * self.group + row % self.group).row(self.run.first_token + row / self.group)
    }

    #[inline(always)]
    fn visible(&self, row: usize) -> Range<usize> {
        self.cached.visible(self.run.first_position + row / self.group)
    }

    #[inline(always)]
    fn record(&self, block: usize, row: usize) -> *mut f32 {
        let CachedAttention { attention, records, split_tokens, .. } = self.cached;
        let token = (block * attention.key_heads + self.key_head) * split_tokens + self.run.first_token;
        records.wrapping_add((token * self.group + row) * self.length)
    }

    /// The first byte of a row of the keys or values, and the bytes from one row to the next.
    #[inline(always)]
    fn cached_row(&self, tensor: super::Rows, row: usize) -> (*const u8, usize) {
        let bytes = if self.cached.is_bf16 { 2 } else { 4 };
        let head = self.run.slot as isize * tensor.batch_stride + self.key_head as isize * tensor.head_stride;
        let stride = tensor.row_stride as usize * bytes;
        (tensor.data.cast::<u8>().wrapping_offset(head * bytes as isize).wrapping_add(row * stride), stride)
    }

    /// Copies `rows` to the start of `widened`, each in whole panels.
    ///
    /// # Safety
    /// They exist, and are at most `KEYS`.
    #[inline(always)]
    unsafe fn widen<V: Vector>(&self, tensor: super::Rows, rows: Range<usize>) -> Strided {
        let (width, pitch) = (self.cached.attention.width, self.length - PANEL);
        let (first, stride) = self.cached_row(tensor, rows.start);
        for row in 0..rows.len() {
            let (source, target) = (first.wrapping_add(row * stride), self.buffers.widened.span(row * pitch, pitch));
            for at in (0..pitch).step_by(V::LANES) {
                let count = width.saturating_sub(at).min(V::LANES);
                let values: V = match (count, self.cached.is_bf16) {
                    (0, _) => V::splat(0.0),
                    (_, true) => unsafe { lanes::load(source.cast::<Bf16>().add(at), count) },
                    (_, false) => unsafe { lanes::load(source.cast::<f32>().add(at), count) },
                };
                unsafe { values.store(target.add(at)) };
            }
        }
        Strided::row_major(self.buffers.widened.start, pitch)
    }

    /// The transposed keys and the values of a block, as the right operands of so many `readers`.
    ///
    /// # Safety
    /// The keys exist, and are at most `KEYS`.
    #[inline(always)]
    unsafe fn panels<V: Vector>(&self, keys: Range<usize>, readers: usize) -> [Panels; 2] {
        let Attention { key, value, width, keys: capacity, .. } = self.cached.attention;
        let in_place = |tensor, row: usize| {
            let (first, stride) = self.cached_row(tensor, row);
            Strided::row_major(first.cast(), stride / 4)
        };
        let transposed = self.buffers.transposed_keys;
        // A whole panel is the quickest to transpose, and the scores of rows beyond the last key are not used.
        for (number, panel) in pieces(keys.start..keys.end.next_multiple_of(PANEL).min(capacity + 1), PANEL).enumerate()
        {
            for (tensor, ahead) in [(key, 2 * PANEL), (value, 0)] {
                let (first, stride) = self.cached_row(tensor, panel.start + ahead);
                (0..PANEL * stride).step_by(ALIGNMENT).for_each(|line| lanes::prefetch_near(first.wrapping_add(line)));
            }
            let rows = if self.cached.is_bf16 {
                unsafe { self.widen::<V>(key, panel.clone()) }
            } else {
                in_place(key, panel.start)
            };
            let target =
                Region { start: transposed.span(number * width * PANEL, width * PANEL), length: width * PANEL };
            unsafe { rows.transposed().pack::<V>(width, panel.len(), target) };
        }
        let is_readable = !self.cached.is_bf16
            && width.is_multiple_of(PANEL)
            && (readers <= MAX_ROWS || value.row_stride == width as isize);
        let values = if is_readable { in_place(value, keys.start) } else { unsafe { self.widen::<V>(value, keys) } };
        [
            Panels { first: transposed.start, panel_stride: width * PANEL, k_stride: PANEL },
            Panels { first: values.first, panel_stride: PANEL, k_stride: values.row_stride },
        ]
    }

    /// Writes the records of a band of rows for the block that starts at `first_key`.
    ///
    /// # Safety
    /// `queries` has the band's, and `records` has room for it. The panels have the block's keys that it sees.
    #[inline(always)]
    unsafe fn weigh<V: Vector>(
        &self,
        queries: *const f32,
        band: Range<usize>,
        first_key: usize,
        [keys, values]: [Panels; 2],
        records: *mut f32,
    ) {
        let (attention, scores, pitch) = (&self.cached.attention, self.buffers.scores.start, self.length - PANEL);
        let column = |key: usize| key.saturating_sub(first_key).min(KEYS);
        let (m, columns) = (band.len(), column(self.visible(band.end - 1).end).max(1));
        let (lhs, target) =
            (Strided::row_major(queries, attention.width), Target { first: scores, pitch: PITCH, adds: false });
        let (scale, hidden) = (V::splat(attention.scale), V::splat(f32::NEG_INFINITY));
        unsafe {
            PanelMatmul { m, k: attention.width, n: columns, lhs, rhs: keys, target }.run(self.call.isa);
            // Each pass takes all rows, since one row's would wait for its own maximum and total.
            for (at, row) in band.enumerate() {
                let (scores, visible) = (scores.add(at * PITCH), self.visible(row));
                let (seen, mask) = (
                    column(visible.start)..column(visible.end),
                    self.row_of(attention.mask, row).wrapping_add(first_key),
                );
                let [first, end] = [seen.start, seen.end].map(|column| V::splat(column as f32));
                let mut most = hidden;
                for column in (0..columns).step_by(V::LANES) {
                    let mut score = V::load(scores.add(column)) * scale;
                    if attention.mask.is_present() && column < seen.end {
                        score = score + lanes::load(mask.add(column), V::LANES.min(seen.end - column));
                    }
                    if column < seen.start || column + V::LANES > seen.end {
                        let places = lanes::progression::<V>(column as isize, 1).signed_to_f32();
                        score = V::select(V::both(first.le(places), places.lt(end)), score, hidden);
                    }
                    // A NaN need not count here, since it reaches the total.
                    most = V::select(most.lt(score), score, most);
                    score.store(scores.add(column));
                }
                *records.add(at * self.length + pitch) = first_lane(fold(most, V::at_least));
            }
            for at in 0..m {
                let (scores, record) = (scores.add(at * PITCH), records.add(at * self.length + pitch));
                let (shift, mut total) =
                    (V::splat(if *record == f32::NEG_INFINITY { 0.0 } else { *record }), V::splat(0.0));
                for column in (0..columns).step_by(V::LANES) {
                    let weight = math::exp(V::load(scores.add(column)) - shift);
                    weight.store(scores.add(column));
                    total = total + weight;
                }
                *record.add(1) = first_lane(fold(total, V::add));
            }
            let (lhs, target) =
                (Strided::row_major(scores, PITCH), Target { first: records, pitch: self.length, adds: false });
            PanelMatmul { m, k: columns, n: pitch, lhs, rhs: values, target }.run(self.call.isa);
        }
    }
}

/// Adds the record `part` to `whole`.
///
/// # Safety
/// Both have `length` floats.
#[inline(always)]
unsafe fn merge<V: Vector>(whole: *mut f32, part: *const f32, length: usize) {
    let pitch = length - PANEL;
    unsafe {
        let ([largest, total], [part_largest, part_total]) =
            (whole.add(pitch).cast::<[f32; 2]>().read(), part.add(pitch).cast::<[f32; 2]>().read());
        // A block that the query does not see has no weight, and its values may be anything.
        if part_total == 0.0 {
            return;
        }
        let lesser = if largest == part_largest {
            1.0
        } else {
            first_lane(math::exp(V::splat(-(largest - part_largest).abs())))
        };
        let (old, new) = if largest < part_largest { (lesser, 1.0) } else { (1.0, lesser) };
        for at in (0..pitch).step_by(V::LANES) {
            V::load(whole.add(at)).mul_add(V::splat(old), V::load(part.add(at)) * V::splat(new)).store(whole.add(at));
        }
        whole.add(pitch).cast::<[f32; 2]>().write([largest.max(part_largest), total * old + part_total * new]);
    }
}
