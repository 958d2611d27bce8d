//! Attention of tokens to the sequences in a cache's slots.
//!
//! Each block of keys gives a query a record: its weighted sum of values, its largest score and its sum of weights. A
//! query's records are merged in order. Blocks start at fixed positions, so no bit of a token's result depends on the
//! other tokens of the call, or on which threads made its records.

use super::blocks::{BAND, KEYS, PITCH, QUERIES, Update, update_row};
use super::cached_block::Worker;
use super::operands::Attention;
use super::runs::Job;
use crate::call::Call;
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::lanes::first_lane;
use crate::math;
use crate::ranges::pieces;
use crate::scratch::regions;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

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
pub const fn record_length(width: usize) -> usize {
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
        let work = |job: &Job, next: Option<&Job>| {
            let (job, next) = (job.clone(), next.cloned());
            unsafe { ATTEND.run(call.isa, &Task { cached: *self, isa: call.isa, buffers, job, next, is_splitting }) }
        };
        unsafe { self.for_each_job(call, is_splitting, work) }
    }
}

/// One job, under the contract of `CachedAttention::split` or `finish`.
struct Task {
    cached: CachedAttention,
    isa: Isa,
    buffers: Buffers,
    job: Job,
    /// The job whose keys are prefetched at the end of this one.
    next: Option<Job>,
    is_splitting: bool,
}

impl Routine<Task> for Task {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Task { cached, isa, buffers, job, .. } = task;
        let (attention, worker) = (&cached.attention, Worker::new(cached, *isa, *buffers, job));
        let length = record_length(attention.width);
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
                let keys = worker.keys(block, job.rows.end);
                let operands = worker.operands::<V>(keys.clone(), job.rows.len());
                let ahead = match &task.next {
                    _ if block + 1 < job.blocks.end => worker.span(attention.key, worker.keys(block + 1, job.rows.end)),
                    Some(next) => {
                        let worker = Worker::new(cached, *isa, *buffers, next);
                        worker.span(attention.key, worker.keys(next.blocks.start, next.rows.end))
                    }
                    None => worker.span(attention.key, keys.start..keys.start),
                };
                for band in pieces(job.rows.clone(), BAND) {
                    let queries = buffers.queries.start.add((band.start - job.rows.start) * attention.width);
                    let parts = if task.is_splitting { worker.record(block, band.start) } else { buffers.parts.start };
                    worker.weigh::<V>(queries, band.clone(), keys.start, operands, parts, ahead);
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
