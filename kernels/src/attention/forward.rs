//! Each query keeps its largest score so far, and rescales its sums when a block of keys raises that.

use super::{BAND, KEYS, PITCH, Scratch, Task, as_panels, transposed, update_row};
use crate::dispatch::Routine;
use crate::gemm::{PANEL, Strided, multiply_panels, pieces};
use crate::simd::Vector;
use crate::{lanes, math};

/// The queries that share one copy of each block of keys.
pub(super) const QUERIES: usize = 4 * BAND;

pub(super) struct Forward;

impl Routine<Task> for Forward {
    /// Safety: as for `Attention::forward`.
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Task { attention: own, call } = task;
        let heads = own.batches * own.heads;
        // Neighbouring jobs cost the same, also under a causal mask.
        for job in (call.thread..heads * own.queries.div_ceil(QUERIES)).step_by(call.threads) {
            unsafe { attend::<V>(task, job % heads / own.heads, job % own.heads, job / heads * QUERIES) };
        }
    }
}

#[inline(always)]
unsafe fn attend<V: Vector>(Task { attention: own, call }: &Task, batch: usize, head: usize, first: usize) {
    let queries = first..own.queries.min(first + QUERIES);
    let [query, mask, output, log_sum] =
        [own.query, own.mask, own.output, own.log_sum].map(|rows| rows.head(batch, head));
    let [key, value] = [own.key, own.value].map(|rows| rows.head(batch, head / (own.heads / own.key_heads)));
    let (mut scratch, pitch) = (Scratch(call.scratch), own.value_width.next_multiple_of(PANEL));
    let [scores, key_copy, value_copy, sums, largest, totals] =
        [BAND * PITCH, KEYS * own.width, KEYS * pitch, QUERIES * pitch, QUERIES, QUERIES]
            .map(|floats| scratch.take(floats));

    unsafe {
        for keys in pieces(0..own.visible(queries.end - 1, &(0..own.keys)), KEYS) {
            let key_panels = transposed::<V>(key, keys.clone(), own.width, key_copy);
            let value_panels = as_panels::<V>(value, keys.clone(), own.value_width, queries.len(), value_copy);
            for band in pieces(queries.clone(), BAND) {
                let columns = own.visible(band.end - 1, &keys);
                if columns == 0 {
                    continue;
                }
                let shape = [band.len(), own.width, columns];
                multiply_panels(call.isa, shape, query.from(band.start), key_panels, (scores, PITCH), false);
                for row in band.clone() {
                    let (scores, at) = (scores.add((row - band.start) * PITCH), row - first);
                    let (mask, visible) = (mask.row(row).wrapping_add(keys.start), own.visible(row, &keys));
                    let before = if keys.start == 0 { f32::NEG_INFINITY } else { *largest.add(at) };
                    let mut most = V::splat(before);
                    for column in (0..columns).step_by(V::LANES) {
                        let score = own.score::<V>(scores, mask, column, visible);
                        // A NaN need not count here, since it reaches the total.
                        most = V::select(most.lt(score), score, most);
                        score.store(scores.add(column));
                    }
                    let most = lanes::first_lane(lanes::fold(most, V::at_least));
                    let (shift, mut total) = (if most == f32::NEG_INFINITY { 0.0 } else { most }, V::splat(0.0));
                    for column in (0..columns).step_by(V::LANES) {
                        let weight = math::exp(V::load(scores.add(column)) - V::splat(shift));
                        weight.store(scores.add(column));
                        total = total + weight;
                    }
                    let mut total = lanes::first_lane(lanes::fold(total, V::add));
                    if keys.start > 0 {
                        let factor = lanes::first_lane(math::exp(V::splat(before - shift)));
                        update_row::<V>(sums.add(at * pitch), sums.add(at * pitch), pitch, factor, false);
                        total += factor * *totals.add(at);
                    }
                    (*largest.add(at), *totals.add(at)) = (most, total);
                }
                let (weights, target) =
                    (Strided { first: scores, row: PITCH, step: 1 }, sums.add((band.start - first) * pitch));
                multiply_panels(
                    call.isa,
                    [band.len(), columns, pitch],
                    weights,
                    value_panels,
                    (target, pitch),
                    keys.start > 0,
                );
            }
        }

        for (at, row) in queries.enumerate() {
            let (total, is_blind) = (*totals.add(at), *totals.add(at) == 0.0);
            update_row::<V>(
                sums.add(at * pitch),
                output.row(row),
                own.value_width,
                if is_blind { 0.0 } else { 1.0 / total },
                false,
            );
            if !own.log_sum.data.is_null() {
                *log_sum.row(row) = if is_blind { f32::INFINITY } else { *largest.add(at) + total.ln() };
            }
        }
    }
}
