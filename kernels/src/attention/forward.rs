//! The online softmax: each query keeps its largest score so far, and rescales its sums when a block of keys raises that.

use super::blocks::{BAND, KEYS, PITCH, QUERIES, ScoreRow, Task, Update, as_panels, transposed, update_row};
use super::operands::Attention;
use crate::dispatch::Routine;
use crate::gemm::{PanelMatmul, Strided, Target};
use crate::ranges::{even_piece, pieces};
use crate::scratch::regions;
use crate::simd::{Pair, Vector};
use crate::{lanes, math};
use core::ops::Range;
#[cfg(target_os = "none")]
use num_traits::Float;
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
        /// Each query's sum of weights, as a vector whose lanes are added at the end.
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
            totals: QUERIES * PANEL,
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
        let Attention { batches, heads, queries, .. } = task.attention;
        // Each block copies the keys and values again, so blocks are as large as leaves each thread a few.
        let wanted = (3 * task.call.threads).div_ceil(batches * heads);
        let size = even_piece(queries, queries.div_ceil(wanted).next_multiple_of(BAND).min(QUERIES), BAND);
        let blocks = queries.div_ceil(size);
        for job in task.jobs(batches * heads * blocks) {
            let (head, position) = (job / blocks, job % blocks);
            // Under a causal mask the first blocks are cheap and the last dear, so they alternate.
            let block = if position % 2 == 0 { position / 2 } else { blocks - 1 - position / 2 };
            unsafe { attend::<V>(task, head / heads, head % heads, block * size..queries.min((block + 1) * size)) };
        }
    }
}

/// # Safety
/// As for `Attention::forward`. The queries start at a whole band, are at most `QUERIES`, and are this thread's.
#[inline(always)]
unsafe fn attend<V: Vector>(Task { attention, call }: &Task, batch: usize, head: usize, queries: Range<usize>) {
    debug_assert!(batch < attention.batches && head < attention.heads && queries.end <= attention.queries);
    let (width, value_width) = (attention.width, attention.value_width);
    let first = queries.start;
    let [query, mask, output, log_sum_exp] =
        [attention.query, attention.mask, attention.output, attention.log_sum_exp].map(|rows| rows.head(batch, head));
    let key_head = head / (attention.heads / attention.key_heads);
    let [key, value] = [attention.key, attention.value].map(|rows| rows.head(batch, key_head));
    let (buffers, pitch) =
        (Buffers::lengths(width, value_width).take(call.scratch), value_width.next_multiple_of(PANEL));
    let (scores, sums, largest, totals) =
        (buffers.scores.start, buffers.sums.start, buffers.largest.start, buffers.totals.start);

    unsafe {
        (0..queries.len().next_multiple_of(PANEL)).for_each(|at| largest.add(at).write(f32::NEG_INFINITY));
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
                let (mut shifts, mut factors) = ([0.0; BAND], [0.0; BAND]);
                for (at, row) in band.clone().enumerate() {
                    let (scores, mask) = (scores.add(at * PITCH), mask.row(row).wrapping_add(keys.start));
                    let mut most = V::splat(*largest.add(row - first));
                    ScoreRow { dots: scores, mask, visible: attention.visible(row, &keys), columns }.for_each::<V>(
                        attention,
                        #[inline(always)]
                        |column, score, _| {
                            // Whatever a NaN does here, it reaches the total.
                            most = most.at_least(score);
                            score.store(scores.add(column));
                        },
                    );
                    shifts[at] = lanes::first_lane(lanes::fold(most, V::at_least));
                }
                for at in (0..m).step_by(V::LANES) {
                    let (highest, largest) = (V::load(shifts.as_ptr().add(at)), largest.add(band.start - first + at));
                    let shift = V::select(highest.eq(V::splat(f32::NEG_INFINITY)), V::splat(0.0), highest);
                    math::exp(V::load(largest) - shift).store(factors.as_mut_ptr().add(at));
                    highest.store(largest);
                    shift.store(shifts.as_mut_ptr().add(at));
                }
                for (at, query) in (band.start - first..band.end - first).enumerate() {
                    let mut total = exponentiate::<V>(scores.add(at * PITCH), columns, shifts[at]);
                    let (sums, totals) = (sums.add(query * pitch), totals.add(query * PANEL));
                    if keys.start > 0 {
                        update_row::<V>(sums, sums, pitch, factors[at], Update::Overwrite);
                        total = V::load(totals).mul_add(V::splat(factors[at]), total);
                    }
                    total.store(totals);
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
                let weights = Strided::row_major(scores, PITCH);
                let target = Target { first: sums.add((band.start - first) * pitch), pitch, adds: keys.start > 0 };
                PanelMatmul { m, k: columns, n: pitch, lhs: weights, rhs: value_panels, target }.run(call.isa);
            }
        }

        for (at, row) in queries.enumerate() {
            let total = lanes::first_lane(lanes::fold(V::load(totals.add(at * PANEL)), V::add));
            let is_fully_masked = total == 0.0;
            let factor = if is_fully_masked { 0.0 } else { 1.0 / total };
            update_row::<V>(sums.add(at * pitch), output.row(row), value_width, factor, Update::Overwrite);
            if attention.log_sum_exp.is_present() {
                let parts = if is_fully_masked { [f32::INFINITY, 0.0] } else { [*largest.add(at), total.ln()] };
                log_sum_exp.row(row).cast::<[f32; 2]>().write(parts);
            }
        }
    }
}

/// Turns a row of scores, none of which is above `shift`, into weights. The result's lanes add up to their sum.
///
/// # Safety
/// `columns` scores are initialised, in whole vectors.
#[inline(always)]
unsafe fn exponentiate<V: Vector>(scores: *mut f32, columns: usize, shift: f32) -> V {
    // One vector at a time would wait on its own long chain of operations.
    type Wide<V> = Pair<Pair<V>>;
    let (wide, mut total) = (columns - columns % Wide::<V>::LANES, V::splat(0.0));
    unsafe {
        for column in (0..wide).step_by(Wide::<V>::LANES) {
            let weights = math::exp_of_nonpositive(Wide::<V>::load(scores.add(column)) - Wide::splat(shift));
            weights.store(scores.add(column));
            total = total + weights.sum_of_halves().sum_of_halves();
        }
        for column in (wide..columns).step_by(V::LANES) {
            let weights = math::exp_of_nonpositive(V::load(scores.add(column)) - V::splat(shift));
            weights.store(scores.add(column));
            total = total + weights;
        }
    }
    total
}
