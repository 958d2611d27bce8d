//! Recomputes the weights from each query's `log_sum_exp`. One thread has all the queries of a head of
//! keys, so every sum is made in one order.

use super::blocks::{BAND, KEYS, PITCH, ScoreRow, Task, Update, as_panels, transposed, update_row};
use super::operands::Attention;
use crate::dispatch::Routine;
use crate::gemm::{PanelMatmul, Strided, Target};
use crate::ranges::pieces;
use crate::scratch::regions;
use crate::simd::Vector;
use crate::{lanes, math};
use core::ops::Range;
use tensor_abi::PANEL;

regions! {
    Buffers {
        weights,
        /// The gradients of a band's weights, which become those of its dot products.
        slopes,
        transposed_keys,
        packed_keys,
        key_sums,
        packed_queries,
        query_sums,
        transposed_values,
        value_sums,
        packed_outputs,
        /// What dropout multiplies one query's weights by.
        factors,
    }
}

impl Buffers<usize> {
    const fn lengths(width: usize, value_width: usize) -> Self {
        let (pitch, value_pitch) = (width.next_multiple_of(PANEL), value_width.next_multiple_of(PANEL));
        Buffers {
            weights: BAND * PITCH,
            slopes: BAND * PITCH,
            transposed_keys: KEYS * pitch,
            packed_keys: KEYS * pitch,
            key_sums: KEYS * pitch,
            packed_queries: BAND * pitch,
            query_sums: BAND * pitch,
            transposed_values: KEYS * value_pitch,
            value_sums: KEYS * value_pitch,
            packed_outputs: BAND * value_pitch,
            factors: KEYS,
        }
    }
}

pub const fn scratch_bytes(width: usize) -> usize {
    Buffers::lengths(width, width).bytes()
}

/// Has the contract of `Attention::backward`.
pub struct Backward;

impl Routine<Task> for Backward {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Attention { batches, key_heads, keys, .. } = task.attention;
        for job in task.jobs(batches * key_heads) {
            for keys in pieces(0..keys, KEYS) {
                unsafe { differentiate::<V>(task, job / key_heads, job % key_heads, keys) };
            }
        }
    }
}

/// Writes the gradients of a block of keys and values, and adds their part of the queries'.
///
/// # Safety
/// As for `Attention::backward`. The head is this thread's, and its earlier blocks of at most `KEYS` keys have run.
#[inline(always)]
unsafe fn differentiate<V: Vector>(Task { attention, call }: &Task, batch: usize, key_head: usize, keys: Range<usize>) {
    debug_assert!(batch < attention.batches && key_head < attention.key_heads);
    debug_assert!(keys.len() <= KEYS && keys.end <= attention.keys);
    let (width, value_width, group) = (attention.width, attention.value_width, attention.heads / attention.key_heads);
    let [key, value] = [attention.key, attention.value].map(|rows| rows.head(batch, key_head));
    let [pitch, value_pitch] = [width, value_width].map(|width| width.next_multiple_of(PANEL));
    let buffers = Buffers::lengths(width, value_width).take(call.scratch);
    let (weights, slopes, factors) = (buffers.weights.start, buffers.slopes.start, buffers.factors.start);
    let key_sums = Target { first: buffers.key_sums.start, pitch, adds: true };
    let value_sums = Target { first: buffers.value_sums.start, pitch: value_pitch, adds: true };
    let query_sums = Target { first: buffers.query_sums.start, pitch, adds: false };
    let seen = keys.start..keys.start + attention.visible(attention.queries - 1, &keys);

    unsafe {
        key_sums.first.write_bytes(0, keys.len() * pitch);
        value_sums.first.write_bytes(0, keys.len() * value_pitch);
        let transposed_keys = transposed::<V>(key, seen.clone(), width, buffers.transposed_keys);
        let transposed_values = transposed::<V>(value, seen.clone(), value_width, buffers.transposed_values);
        let key_panels = as_panels::<V>(key, seen, width, attention.queries, buffers.packed_keys);
        for (head, band) in (key_head * group..(key_head + 1) * group)
            .flat_map(|head| pieces(0..attention.queries, BAND).map(move |band| (head, band)))
        {
            let (rows, columns) = (band.len(), attention.visible(band.end - 1, &keys));
            if columns == 0 {
                continue;
            }
            let Attention { query, mask, output, log_sum_exp, delta, query_gradient, .. } = *attention;
            let [query, mask, output, log_sum_exp, delta, query_gradient] =
                [query, mask, output, log_sum_exp, delta, query_gradient].map(|rows| rows.head(batch, head));
            let scores = |first| Target { first, pitch: PITCH, adds: false };
            let (lhs, rhs) = (query.from(band.start), transposed_keys);
            PanelMatmul { m: rows, k: width, n: columns, lhs, rhs, target: scores(weights) }.run(call.isa);
            let (lhs, rhs) = (output.from(band.start), transposed_values);
            PanelMatmul { m: rows, k: value_width, n: columns, lhs, rhs, target: scores(slopes) }.run(call.isa);
            for (at, row) in band.clone().enumerate() {
                let (weights, slopes) = (weights.add(at * PITCH), slopes.add(at * PITCH));
                let (mask, visible) = (mask.row(row).wrapping_add(keys.start), attention.visible(row, &keys));
                let (largest, rest) = (V::splat(*log_sum_exp.row(row)), V::splat(*log_sum_exp.row(row).add(1)));
                let (delta, scale) = (V::splat(*delta.row(row)), V::splat(attention.scale));
                if let Some(dropout) = attention.dropout {
                    let position = attention.first_weight(batch, head, row) + keys.start;
                    for column in (0..columns).step_by(V::LANES) {
                        let factor = dropout.factors::<V>(position + column);
                        factor.store(factors.add(column));
                        (V::load(slopes.add(column)) * factor).store(slopes.add(column));
                    }
                }
                ScoreRow { dots: weights, mask, visible, columns }.for_each::<V>(
                    attention,
                    #[inline(always)]
                    |column, score, count| {
                        let (mut weight, mut slope) = (V::splat(0.0), V::splat(0.0));
                        if count > 0 {
                            weight = math::exp(score - largest - rest);
                            slope =
                                lanes::fill_rest(weight * (V::load(slopes.add(column)) - delta) * scale, count, slope);
                        }
                        weight.store(weights.add(column));
                        slope.store(slopes.add(column));
                    },
                );
                if attention.dropout.is_some() {
                    for column in (0..columns).step_by(V::LANES) {
                        (V::load(weights.add(column)) * V::load(factors.add(column))).store(weights.add(column));
                    }
                }
            }

            let (weights, slopes) = (Strided::row_major(weights, PITCH), Strided::row_major(slopes, PITCH));
            let (lhs, rhs) = (
                weights.transposed(),
                as_panels::<V>(output, band.clone(), value_width, columns, buffers.packed_outputs),
            );
            PanelMatmul { m: columns, k: rows, n: value_pitch, lhs, rhs, target: value_sums }.run(call.isa);
            let (lhs, rhs) =
                (slopes.transposed(), as_panels::<V>(query, band.clone(), width, columns, buffers.packed_queries));
            PanelMatmul { m: columns, k: rows, n: pitch, lhs, rhs, target: key_sums }.run(call.isa);
            if attention.query_gradient.is_present() {
                PanelMatmul { m: rows, k: columns, n: pitch, lhs: slopes, rhs: key_panels, target: query_sums }
                    .run(call.isa);
                let update = if keys.start > 0 { Update::Add } else { Update::Overwrite };
                for (at, row) in band.enumerate() {
                    update_row::<V>(query_sums.first.add(at * pitch), query_gradient.row(row), width, 1.0, update);
                }
            }
        }

        let results = [(attention.key_gradient, key_sums, width), (attention.value_gradient, value_sums, value_width)];
        for (gradient, sums, width) in results {
            for (at, row) in keys.clone().enumerate().filter(|_| gradient.is_present()) {
                let target = gradient.head(batch, key_head).row(row);
                update_row::<V>(sums.first.add(at * sums.pitch), target, width, 1.0, Update::Overwrite);
            }
        }
    }
}
