//! Finds the iterations of a loop in which a gradient reaches each carry.
//!
//! An unrolled loop has no derivative at all of what nothing uses, such as its last carry. A gradient of zero in
//! that place would not be the same, because zero times an infinite slope is a NaN.

use super::differentiated;
use crate::graph::{DType, Function, Graph, Op, Scan, Value};
use std::collections::BTreeSet;

/// The backward loop's iterations, counted from its own first, until they start to repeat.
pub(super) struct Reach {
    /// For each iteration and each carry, whether a gradient reaches the value that the iteration leaves in that carry.
    iterations: Vec<Vec<bool>>,
    /// After the last of `iterations`, the pattern repeats from this index.
    repeats_from: usize,
    /// The loop's inputs that a gradient reaches in any iteration, by position.
    pub inputs: BTreeSet<usize>,
}

impl Reach {
    /// `results` are the loop's results that have a gradient.
    pub fn of(scan: &Scan, results: impl Iterator<Item = usize>) -> Reach {
        let (mut carries, stacks): (BTreeSet<usize>, BTreeSet<usize>) =
            results.partition(|&result| result < scan.carries);
        let (mut earlier, mut iterations, mut inputs) = (Vec::new(), Vec::new(), BTreeSet::new());
        while !earlier.contains(&carries) && (iterations.len() as i64) < scan.length.bound() {
            let written = |result: usize| scan.written(scan.storage_of(result));
            let (values, loaded) = reached(&scan.body, carries.union(&stacks).map(|&result| written(result)));
            iterations.push((0..scan.carries).map(|carry| values[written(carry).0]).collect());
            earlier.push(std::mem::replace(&mut carries, loaded.range(..scan.carries).copied().collect()));
            inputs.extend(loaded);
        }
        let repeats_from = earlier.iter().position(|before| *before == carries).unwrap_or(0);
        Reach { iterations, repeats_from, inputs }
    }

    /// For each iteration until the pattern repeats, whether a gradient reaches the value that it leaves in `carry`.
    pub fn iterations_of(&self, carry: usize) -> Vec<bool> {
        self.iterations.iter().map(|iteration| iteration[carry]).collect()
    }

    /// Turns a result of `iterations_of` into a `bool` tensor with a flag for each of the loop's elements.
    pub fn flags(&self, graph: &mut Graph, scan: &Scan, iterations: &[bool]) -> Value {
        let elements = graph.iota(&scan.length);
        let iteration = if scan.is_reversed { elements } else { graph.flip(elements, 0) };
        let [one, start, period] = [1, self.repeats_from, iterations.len() - self.repeats_from]
            .map(|number| graph.constant_like(number as f64, iteration));
        let early = graph.apply(Function::Minimum, &[iteration, start]);
        let mut position = early;
        if self.repeats_from + 1 < iterations.len() {
            let late = graph.apply(Function::Sub, &[iteration, early]);
            let rounds = graph.apply(Function::MulDiv, &[late, one, period]);
            let skipped = graph.apply(Function::Mul, &[rounds, period]);
            position = graph.apply(Function::Sub, &[iteration, skipped]);
        }
        let none = graph.constant(0.0, std::slice::from_ref(&scan.length), DType::Bool);
        (0..iterations.len()).filter(|&number| iterations[number]).fold(none, |flags, number| {
            let number = graph.constant_like(number as f64, iteration);
            let is_that_one = graph.apply(Function::Eq, &[position, number]);
            graph.apply(Function::Or, &[flags, is_that_one])
        })
    }
}

/// For each value, whether a gradient from `seeds` reaches it. Also gives the storages whose loads are reached.
fn reached(body: &Graph, seeds: impl Iterator<Item = Value>) -> (Vec<bool>, BTreeSet<usize>) {
    let (mut values, mut storages) = (vec![false; body.node_count()], BTreeSet::new());
    seeds.for_each(|seed| values[seed.0] = true);
    for value in body.values().rev() {
        if values[value.0] && (body[value].dtype.is_float() || body[value].op.is_tuple()) {
            differentiated(&body[value]).for_each(|(_, input)| values[input.0] = true);
            if let Op::Load(storage) = body[value].op {
                storages.insert(storage);
            }
        }
    }
    (values, storages)
}
