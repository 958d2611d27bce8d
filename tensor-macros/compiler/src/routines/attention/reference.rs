//! What the kernels compute, plainly and in `f64`, so that the interpreter can run a graph that has lost its definitions.

use super::{Attention, CachedAttention, Operands};
use crate::graph::opaque::Array;
use crate::graph::{DType, Function};

pub(super) fn evaluate(attention: Attention, operands: &Operands<&Array>) -> Vec<Vec<f64>> {
    let Operands { query, key, value, mask, random_key, output_gradient, log_sum_exp, delta, .. } = *operands;
    let (&[batches, heads, queries, _], &[_, key_heads, keys, _]) = (&query.shape[..], &value.shape[..]) else {
        unreachable!("the operands have four axes")
    };
    let diagonal = if attention.is_causal { 0 } else { keys };
    let scale = attention.scale.get();
    let dropout = |position: usize| match attention.dropout.zip(random_key) {
        Some((probability, [first, second])) => {
            let drawn =
                Function::Uniform.evaluate(&[first.elements[0], second.elements[0], position as f64], DType::F32);
            if drawn >= f64::from(probability.get() as f32) { 1.0 / (1.0 - probability.get()) } else { 0.0 }
        }
        None => 1.0,
    };
    let zeros = |rows: &Array, width: usize| Merged {
        elements: vec![0.0; rows.shape[..3].iter().product::<usize>() * width],
        heads: rows.shape[1],
        rows: rows.shape[2],
        width,
    };
    let (mut output, mut logarithms) = (zeros(query, value.shape[3]), Vec::new());
    let [mut to_query, mut to_key, mut to_value] = [query, key, value].map(|operand| zeros(operand, operand.shape[3]));

    for position in 0..batches * heads * queries {
        let at = [position / queries / heads, position / queries % heads, position % queries];
        let key_at = |number: usize| [at[0], at[1] / (heads / key_heads), number];
        let score = |number: usize| {
            scale * dot(row(query, at), row(key, key_at(number))) + mask.map_or(0.0, |mask| row(mask, at)[number])
        };
        let scores: Vec<f64> = (0..keys.min(at[2] + diagonal + 1)).map(score).collect();
        if scores.iter().all(|&score| score == f64::NEG_INFINITY) {
            logarithms.extend([f64::INFINITY, 0.0]);
            continue;
        }
        let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let computed = [largest, scores.iter().map(|score| (score - largest).exp()).sum::<f64>().ln()];
        logarithms.extend(computed);
        let saved = log_sum_exp.map_or(&computed[..], |saved| row(saved, at));
        for (number, score) in scores.into_iter().enumerate() {
            let (weight, kept) = ((score - saved[0] - saved[1]).exp(), dropout(position * keys + number));
            output.add(at, weight * kept, row(value, key_at(number)));
            if let (Some(gradient), Some(delta)) = (output_gradient, delta) {
                let slope =
                    scale * weight * (kept * dot(row(gradient, at), row(value, key_at(number))) - row(delta, at)[0]);
                to_query.add(at, slope, row(key, key_at(number)));
                to_key.add(key_at(number), slope, row(query, at));
                to_value.add(key_at(number), weight * kept, row(gradient, at));
            }
        }
    }
    if output_gradient.is_some() {
        vec![to_query.elements, to_key.elements, to_value.elements]
    } else {
        vec![output.elements, logarithms]
    }
}

/// The `operands` are as `CachedAttention` says.
pub(super) fn evaluate_cached(attention: CachedAttention, operands: &[&Array]) -> Vec<f64> {
    let ([query, key, value, places], mask) = ([0, 1, 2, 3].map(|at| operands[at]), operands.get(4));
    let (&[_, heads, queries, width], &[slots, key_heads, rows, _]) = (&query.shape[..], &key.shape[..]) else {
        unreachable!("the operands have four axes")
    };
    let mut output = Merged { elements: vec![0.0; queries * heads * width], heads, rows: queries, width };
    for at in (0..heads * queries).map(|position| [0, position / queries, position % queries]) {
        let place = (places.elements[at[2]] as usize).min(slots * rows - 1);
        let (slot, end) = (place / rows, (place % rows + 1).min(rows - 1));
        let seen = attention.window.map_or(0, |window| end.saturating_sub(window))..end;
        let key_at = |number: usize| [slot, at[1] / (heads / key_heads), number];
        let score = |number: usize| {
            let product = dot(row(query, at), row(key, key_at(number)));
            attention.scale.get() * product + mask.map_or(0.0, |mask| row(mask, at)[number])
        };
        if seen.clone().all(|number| score(number) == f64::NEG_INFINITY) {
            continue;
        }
        let largest = seen.clone().map(score).fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = seen.clone().map(|number| (score(number) - largest).exp()).sum();
        seen.for_each(|number| output.add(at, (score(number) - largest).exp() / total, row(value, key_at(number))));
    }
    output.elements
}

fn row(array: &Array, [batch, head, row]: [usize; 3]) -> &[f64] {
    &array.elements[((batch * array.shape[1] + head) * array.shape[2] + row) * array.shape[3]..][..array.shape[3]]
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(x, y)| x * y).sum()
}

/// A result, with each row's heads side by side.
struct Merged {
    elements: Vec<f64>,
    heads: usize,
    rows: usize,
    width: usize,
}

impl Merged {
    fn add(&mut self, [batch, head, row]: [usize; 3], factor: f64, terms: &[f64]) {
        let sums = &mut self.elements[((batch * self.rows + row) * self.heads + head) * self.width..];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
    }
}
