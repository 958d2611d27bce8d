//! The online softmax: each query keeps its largest score so far, and rescales its sums when a block of keys raises that.

use super::blocks::{BAND, KEYS, PITCH, QUERIES, ScoreRow, Task, Update, as_panels, transposed, update_row};
use crate::dispatch::Routine;
use crate::gemm::{PanelMatmul, Strided, Target};
use crate::ranges::pieces;
use crate::scratch::regions;
use crate::simd::Vector;
use crate::{lanes, math};
use tensor_abi::PANEL;

regions! {
    Buffers {
        /// A band's scores, which become its weights.
        scores,
        transposed_keys,
        packed_values,
        /// Each query's weighted sum of values.
        sums,
        /// Each query's largest score so far.
        largest,
        /// Each query's sum of weights.
        totals,
    }
}

impl Buffers<usize> {
    const fn lengths(width: usize, value_width: usize) -> Self {
        let pitch = value_width.next_multiple_of(PANEL);
        Buffers {
            scores: BAND * PITCH,
            transposed_keys: KEYS * width,
            packed_values: KEYS * pitch,
            sums: QUERIES * pitch,
            largest: QUERIES,
            totals: QUERIES,
        }
    }
}

pub const fn scratch_bytes(width: usize) -> usize {
    Buffers::lengths(width, width).bytes()
}

/// Has the contract of `Attention::forward`.
pub struct Forward;

impl Routine<Task> for Forward {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let (heads, blocks) = (task.attention.heads, task.attention.queries.div_ceil(QUERIES));
        for job in task.jobs(task.attention.batches * heads * blocks) {
            let (head, position) = (job / blocks, job % blocks);
            // Under a causal mask the first blocks are cheap and the last dear, so they alternate.
            let block = if position % 2 == 0 { position / 2 } else { blocks - 1 - position / 2 };
            unsafe { attend::<V>(task, head / heads, head % heads, block * QUERIES) };
        }
    }
}

/// Computes the block of queries that starts at `first`.
///
/// # Safety
/// As for `Attention::forward`. The block exists, and is this thread's.
#[inline(always)]
unsafe fn attend<V: Vector>(Task { attention, call }: &Task, batch: usize, head: usize, first: usize) {
    debug_assert!(batch < attention.batches && head < attention.heads && first < attention.queries);
    let (width, value_width) = (attention.width, attention.value_width);
    let queries = first..attention.queries.min(first + QUERIES);
    let [query, mask, output, log_sum_exp] =
        [attention.query, attention.mask, attention.output, attention.log_sum_exp].map(|rows| rows.head(batch, head));
    let key_head = head / (attention.heads / attention.key_heads);
    let [key, value] = [attention.key, attention.value].map(|rows| rows.head(batch, key_head));
    let (buffers, pitch) =
        (Buffers::lengths(width, value_width).take(call.scratch), value_width.next_multiple_of(PANEL));
    let (scores, sums, largest, totals) =
        (buffers.scores.start, buffers.sums.start, buffers.largest.start, buffers.totals.start);

    unsafe {
        for keys in pieces(0..attention.visible(queries.end - 1, &(0..attention.keys)), KEYS) {
            let key_panels = transposed::<V>(key, keys.clone(), width, buffers.transposed_keys);
            let value_panels = as_panels::<V>(value, keys.clone(), value_width, queries.len(), buffers.packed_values);
            for band in pieces(queries.clone(), BAND) {
                let (m, columns) = (band.len(), attention.visible(band.end - 1, &keys));
                if columns == 0 {
                    continue;
                }
                let (lhs, target) = (query.from(band.start), Target { first: scores, pitch: PITCH, adds: false });
                PanelMatmul { m, k: width, n: columns, lhs, rhs: key_panels, target }.run(call.isa);
                // Each pass takes all rows, since one row's would wait for its own maximum and total.
                let (mut highest, mut weighed) = ([0.0; BAND], [0.0; BAND]);
                for (at, row) in band.clone().enumerate() {
                    let (scores, mask) = (scores.add(at * PITCH), mask.row(row).wrapping_add(keys.start));
                    let mut most =
                        V::splat(if keys.start == 0 { f32::NEG_INFINITY } else { *largest.add(row - first) });
                    ScoreRow { dots: scores, mask, visible: attention.visible(row, &keys), columns }.for_each::<V>(
                        attention,
                        #[inline(always)]
                        |column, score, _| {
                            // A NaN need not count here, since it reaches the total.
                            most = V::select(most.lt(score), score, most);
                            score.store(scores.add(column));
                        },
                    );
                    highest[at] = lanes::first_lane(lanes::fold(most, V::at_least));
                }
                let shift = |at: usize| if highest[at] == f32::NEG_INFINITY { 0.0 } else { highest[at] };
                for (at, weighed) in weighed[..band.len()].iter_mut().enumerate() {
                    let (scores, shift, mut total) = (scores.add(at * PITCH), V::splat(shift(at)), V::splat(0.0));
                    for column in (0..columns).step_by(V::LANES) {
                        let weight = math::exp(V::load(scores.add(column)) - shift);
                        weight.store(scores.add(column));
                        total = total + weight;
                    }
                    *weighed = lanes::first_lane(lanes::fold(total, V::add));
                }
                if let Some(dropout) = attention.dropout {
                    for (at, row) in band.clone().enumerate() {
                        let position = attention.first_weight(batch, head, row) + keys.start;
                        for column in (0..columns).step_by(V::LANES) {
                            let weights = scores.add(at * PITCH + column);
                            (V::load(weights) * dropout.factors(position + column)).store(weights);
                        }
                    }
                }
                for (at, query) in (band.start - first..band.end - first).enumerate() {
                    let mut total = weighed[at];
                    if keys.start > 0 {
                        let factor = lanes::first_lane(math::exp(V::splat(*largest.add(query) - shift(at))));
                        let sums = sums.add(query * pitch);
                        update_row::<V>(sums, sums, pitch, factor, Update::Overwrite);
                        total += factor * *totals.add(query);
                    }
                    (*largest.add(query), *totals.add(query)) = (highest[at], total);
                }
                let weights = Strided::row_major(scores, PITCH);
                let target = Target { first: sums.add((band.start - first) * pitch), pitch, adds: keys.start > 0 };
                PanelMatmul { m, k: columns, n: pitch, lhs: weights, rhs: value_panels, target }.run(call.isa);
            }
        }

        for (at, row) in queries.enumerate() {
            let (total, is_fully_masked) = (*totals.add(at), *totals.add(at) == 0.0);
            let factor = if is_fully_masked { 0.0 } else { 1.0 / total };
            update_row::<V>(sums.add(at * pitch), output.row(row), value_width, factor, Update::Overwrite);
            if attention.log_sum_exp.is_present() {
                let parts = if is_fully_masked { [f32::INFINITY, 0.0] } else { [*largest.add(at), total.ln()] };
                log_sum_exp.row(row).cast::<[f32; 2]>().write(parts);
            }
        }
    }
}
