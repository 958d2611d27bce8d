//! Both directions against the definition in `f64`, on every instruction set.

use super::{Attention, Rows, attention_scratch_bytes};
use crate::call::Call;
use crate::dispatch::Isa;
use crate::scratch::tests::Fenced;

const HEADS: usize = 2;
const SCALE: f32 = 0.3;

/// Two heads of queries share one of keys.
#[derive(Clone, Copy, Debug)]
struct Case {
    queries: usize,
    keys: usize,
    width: usize,
    value_width: usize,
    diagonal: usize,
    is_masked: bool,
}

struct Inputs {
    query: Vec<f32>,
    key: Vec<f32>,
    value: Vec<f32>,
    mask: Vec<f32>,
    output_gradient: Vec<f32>,
}

/// The output and the gradients of the queries, keys and values, and then each query's `delta`.
fn definition(case: Case, inputs: &Inputs) -> ([Vec<f64>; 4], Vec<f32>) {
    let Case { queries, keys, width, value_width, .. } = case;
    let row =
        |of: &[f32], at: usize, width: usize| of[at * width..][..width].iter().map(|&number| number.into()).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let add = |to: &mut [f64], at: usize, factor: f64, row: &[f64]| {
        to[at * row.len()..].iter_mut().zip(row).for_each(|(sum, term)| *sum += factor * term);
    };
    let key: Vec<Vec<f64>> = (0..keys).map(|at| row(&inputs.key, at, width)).collect();
    let value: Vec<Vec<f64>> = (0..keys).map(|at| row(&inputs.value, at, value_width)).collect();
    let lengths = [HEADS * queries * value_width, HEADS * queries * width, keys * width, keys * value_width];
    let ([mut output, mut of_query, mut of_key, mut of_value], mut deltas) =
        (lengths.map(|length| vec![0.0; length]), vec![]);
    for at in 0..HEADS * queries {
        let (query, gradient): (Vec<f64>, Vec<f64>) =
            (row(&inputs.query, at, width), row(&inputs.output_gradient, at, value_width));
        let bias = |seen: usize| if case.is_masked { inputs.mask[at * keys + seen].into() } else { 0.0 };
        let visible = 0..keys.min(case.diagonal.saturating_add(at % queries + 1));
        let powers: Vec<f64> =
            visible.map(|seen| (dot(&query, &key[seen]) * f64::from(SCALE) + bias(seen)).exp()).collect();
        let total = powers.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weights = || powers.iter().map(|power| power / total).enumerate();
        weights().for_each(|(seen, weight)| add(&mut output, at, weight, &value[seen]));
        let delta = dot(&output[at * value_width..], &gradient);
        for (seen, weight) in weights() {
            let slope = weight * (dot(&gradient, &value[seen]) - delta) * f64::from(SCALE);
            add(&mut of_query, at, slope, &key[seen]);
            add(&mut of_key, seen, slope, &query);
            add(&mut of_value, seen, weight, &gradient);
        }
        deltas.push(delta as f32);
    }
    ([output, of_query, of_key, of_value], deltas)
}

fn check(case: Case, threads: usize) {
    check_in_scratch(case, threads, attention_scratch_bytes(case.width.max(case.value_width)));
}

fn check_in_scratch(case: Case, threads: usize, scratch_bytes: usize) {
    let Case { queries, keys, width, value_width, diagonal, is_masked } = case;
    let numbers = |length: usize, seed: usize| {
        (0..length).map(|at| ((at * at + 7 * at + seed) % 23) as f32 / 11.0 - 1.0).collect()
    };
    // The second query's row is fully masked.
    let bias = |at: usize| if at % 5 == 3 || at / keys == 1 { f32::NEG_INFINITY } else { (at % 3) as f32 };
    let mut inputs = Inputs {
        query: numbers(HEADS * queries * width, 1),
        key: numbers(keys * width, 2),
        value: numbers(keys * value_width, 3),
        mask: (0..HEADS * queries * keys).map(bias).collect(),
        output_gradient: numbers(HEADS * queries * value_width, 4),
    };
    let (expected, mut deltas) = definition(case, &inputs);
    let rows = |of: &mut Vec<f32>, rows: usize, width: usize| Rows {
        data: of.as_mut_ptr(),
        batch_stride: 0,
        head_stride: (rows * width) as isize,
        row_stride: width as isize,
    };

    for isa in Isa::available() {
        let mut results = expected.each_ref().map(|tensor| vec![f32::NAN; tensor.len()]);
        let mut log_sums = vec![f32::NAN; HEADS * queries * 2];
        let forward = Attention {
            batches: 1,
            heads: HEADS,
            key_heads: 1,
            queries,
            keys,
            width,
            value_width,
            scale: SCALE,
            diagonal,
            dropout: None,
            query: rows(&mut inputs.query, queries, width),
            key: rows(&mut inputs.key, keys, width),
            value: rows(&mut inputs.value, keys, value_width),
            mask: if is_masked { rows(&mut inputs.mask, queries, keys) } else { Rows::NONE },
            output: rows(&mut results[0], queries, value_width),
            log_sum_exp: rows(&mut log_sums, queries, 2),
            delta: rows(&mut deltas, queries, 1),
            query_gradient: rows(&mut results[1], queries, width),
            key_gradient: rows(&mut results[2], keys, width),
            value_gradient: rows(&mut results[3], keys, value_width),
        };
        let backward = Attention { output: rows(&mut inputs.output_gradient, queries, value_width), ..forward };
        let mut memory = Fenced::new(scratch_bytes);
        let scratch = memory.scratch();
        let calls = || (0..threads).map(|thread| Call::of_thread(thread, threads, isa, scratch));
        // SAFETY: each tensor has the sizes that its strides give.
        calls().for_each(|call| unsafe { forward.forward(&call) });
        calls().for_each(|call| unsafe { backward.backward(&call) });

        assert!(!memory.is_overrun(), "the scratch is overrun for {case:?} on {}", isa.name());
        for ((name, got), expected) in ["output", "query", "key", "value"].iter().zip(&results).zip(&expected) {
            for (at, (&got, &expected)) in got.iter().zip(expected).enumerate() {
                let is_close = (f64::from(got) - expected).abs() <= 2e-5 * (1.0 + expected.abs());
                assert!(is_close, "{name}[{at}] is {got}, not {expected}, for {case:?} on {}", isa.name());
            }
        }
    }
}

#[test]
fn sizes_around_every_vector_and_tile() {
    let sizes = [1, 3, 4, 5, 7, 15, 16, 17, 32, 33, 65];
    for (index, &keys) in sizes.iter().enumerate() {
        for (variant, diagonal) in [usize::MAX, 0, 2].into_iter().enumerate() {
            let [queries, width, value_width] = [2, 3, 5].map(|step| sizes[(step * index + variant) % sizes.len()]);
            check(
                Case { queries, keys, width, value_width, diagonal, is_masked: (index + variant) % 2 == 0 },
                1 + variant,
            );
        }
    }
}

#[test]
fn more_queries_and_keys_than_a_block() {
    check(Case { queries: 197, keys: 197, width: 5, value_width: 16, diagonal: 0, is_masked: false }, 3);
    check(Case { queries: 50, keys: 261, width: 16, value_width: 3, diagonal: usize::MAX, is_masked: true }, 2);
    check(Case { queries: 1, keys: 300, width: 32, value_width: 32, diagonal: 140, is_masked: false }, 1);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "the scratch is too small"]
fn scratch_that_is_one_line_short_is_refused() {
    let case = Case { queries: 3, keys: 5, width: 16, value_width: 16, diagonal: 0, is_masked: false };
    check_in_scratch(case, 1, attention_scratch_bytes(16) - tensor_abi::ALIGNMENT);
}
