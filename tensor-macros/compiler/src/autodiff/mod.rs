//! Reverse-mode differentiation. Gradients are ordinary nodes, so they can be differentiated again.

mod custom;
mod reach;
mod rows;
mod rules;
mod scan;

pub use custom::{cotangent, follows_from, with_gradient};
pub use rows::{looked_up_rows, with_rows};

use crate::HashMap;
use crate::graph::opaque::Opaque;
use crate::graph::{Function, Graph, Movement, Node, Op, Refusal, Value, Window};
use crate::size::Size;
use std::collections::BTreeMap;

/// The gradient of `loss`, a float of one element, with respect to each of `sources` that it
/// depends on. Broadcasts are `Expand` nodes, so no elementwise rule has to undo one.
///
/// A gradient has the accumulator type of its value, so rounding a value never rounds its gradient.
pub fn gradients(graph: &mut Graph, loss: Value, sources: &[Value]) -> Result<Vec<Option<Value>>, Refusal> {
    let provenance = graph.provenance;
    graph.provenance = provenance.of_gradient();
    let one = constant_gradient(graph, 1.0, loss);
    let gradients = propagate(graph, &[(loss, one)], sources);
    graph.provenance = provenance;
    gradients
}

fn constant_gradient(graph: &mut Graph, number: f64, value: Value) -> Value {
    graph.constant(number, &graph[value].shape.clone(), graph[value].dtype.accumulator())
}

/// Walks back from `seeds`, which pair values with their gradients, and gives the gradient of each of `sources`.
fn propagate(graph: &mut Graph, seeds: &[(Value, Value)], sources: &[Value]) -> Result<Vec<Option<Value>>, Refusal> {
    let (provenance, first) = (graph.provenance, sources.iter().min().map_or(0, |source| source.0));
    let mut on_path = vec![false; graph.node_count()];
    sources.iter().for_each(|source| on_path[source.0] = true);
    for value in graph.values().skip(first) {
        on_path[value.0] |= differentiated(&graph[value]).any(|(_, input)| on_path[input.0]);
    }

    let (values, mut sums) = (graph.values(), Sums::default());
    let mut finished: HashMap<Value, Value> = HashMap::default();
    seeds.iter().filter(|seed| on_path[seed.0.0]).for_each(|&(value, gradient)| sums.add(graph, value, gradient));
    for value in values.rev().take_while(|value| value.0 >= first) {
        graph.provenance = graph.provenance_of(value).of_gradient();
        if let Some(results) = sums.of_results.remove(&value) {
            let Node { op, inputs, .. } = graph[value].clone();
            let wanted: Vec<bool> = inputs.iter().map(|input| on_path[input.0]).collect();
            let shares = match &op {
                Op::Opaque(opaque) => sums.through_a_routine(graph, value, opaque, &results, &wanted)?,
                _ => scan::pull_back(graph, value, &results, &wanted)?,
            };
            shares.into_iter().for_each(|(position, share)| sums.add(graph, inputs[position], share));
        }
        let Some(gradient) = sums.finish(graph, value) else { continue };
        finished.insert(value, gradient);
        let node = graph[value].clone();
        for (position, &input) in differentiated(&node).filter(|(_, input)| on_path[input.0]) {
            match &node.op {
                // Each earlier gradient through a loop has its own node for the saved carries.
                Op::Result(result) => {
                    let sum = sums.of_results.entry(input).or_default().entry(*result);
                    sum.and_modify(|sum| *sum = graph.apply(Function::Add, &[*sum, gradient])).or_insert(gradient);
                }
                Op::Move(Movement::Slice(window @ Window { step: 1, shear: None, .. })) => {
                    sums.of_values.entry(input).or_default().pieces.push((window.clone(), gradient));
                }
                Op::Pullback => {
                    let share = custom::pull_back(graph, &node, position, gradient);
                    sums.add(graph, input, share);
                }
                _ => {
                    let share = rules::pull_back(graph, &node, value, position, gradient);
                    sums.add(graph, input, share);
                }
            }
        }
    }
    graph.provenance = provenance;
    Ok(sources.iter().map(|source| finished.get(source).copied()).collect())
}

/// The inputs that a gradient passes to, and their positions.
fn differentiated(node: &Node) -> impl Iterator<Item = (usize, &Value)> {
    node.inputs.iter().enumerate().filter(|&(position, _)| match &node.op {
        Op::Detach | Op::Placeholder | Op::Cotangent => false,
        Op::Pullback => (1..=node.inputs.len() / 2).contains(&position),
        Op::CustomGradient | Op::Defined => position == 1,
        Op::LayoutLike => position == 0,
        Op::Opaque(opaque) if node.inputs.len() > opaque.operands => position >= opaque.operands,
        op => op.is_tuple() || node.dtype.is_float(),
    })
}

/// The gradients that have arrived at values which the walk has yet to reach.
#[derive(Default)]
struct Sums {
    of_values: BTreeMap<Value, Sum>,
    /// For a tuple, the gradients of its members.
    of_results: HashMap<Value, BTreeMap<usize, Value>>,
    /// For a routine's operand, the gradient that the routine computes. The one through the definition is its oracle.
    by_routines: HashMap<Value, Value>,
}

#[derive(Default)]
struct Sum {
    whole: Option<Value>,
    /// The gradients of slices.
    pieces: Vec<(Window, Value)>,
}

impl Sums {
    fn add(&mut self, graph: &mut Graph, value: Value, share: Value) {
        let whole = &mut self.of_values.entry(value).or_default().whole;
        *whole = Some(whole.map_or(share, |sum| graph.apply(Function::Add, &[sum, share])));
    }

    fn finish(&mut self, graph: &mut Graph, value: Value) -> Option<Value> {
        let Sum { whole, mut pieces } = self.of_values.remove(&value)?;
        let (mut terms, shape) = (Vec::from_iter(whole), graph[value].shape.clone());
        while let Some(joined) = join_a_tiling(graph, &mut pieces, &shape) {
            terms.push(joined);
        }
        terms.extend(
            pieces.into_iter().map(|(window, piece)| graph.pad(piece, window.clone(), &shape[window.axis], 0.0)),
        );
        let sum = terms.into_iter().reduce(|sum, term| graph.apply(Function::Add, &[sum, term]))?;
        Some(self.by_routines.remove(&value).map_or(sum, |computed| {
            graph.push(Node { op: Op::Defined, inputs: vec![computed, sum], shape, dtype: graph[sum].dtype })
        }))
    }

    /// Gives the gradients of the `wanted` inputs of `call`, by position. `results` are the gradients of its results.
    fn through_a_routine(
        &mut self,
        graph: &mut Graph,
        call: Value,
        Opaque { routine, operands, results: types }: &Opaque,
        results: &BTreeMap<usize, Value>,
        wanted: &[bool],
    ) -> Result<Vec<(usize, Value)>, Refusal> {
        let inputs = graph[call].inputs.clone();
        let given: Vec<Option<Value>> = (0..types.len()).map(|result| results.get(&result).copied()).collect();
        let missing = || {
            format!("`{}` has no gradient; `detach` its result, or give it one with `with_gradient`", routine.name())
        };
        let (operands, definitions) = inputs.split_at(*operands);
        if definitions.is_empty() {
            let shares = routine.gradient(graph, call, &given).ok_or_else(missing)?;
            let needed =
                (0..operands.len()).filter(|&position| wanted[position] && graph[operands[position]].dtype.is_float());
            return needed.map(|position| Ok((position, shares[position].ok_or_else(missing)?))).collect();
        }
        if results.keys().any(|&result| result >= definitions.len()) {
            return Err(missing());
        }
        // A second derivative also sends gradients straight into the definition. The routine's
        // gradient would miss those.
        let first = operands.iter().min().unwrap_or(&call);
        if self.of_values.range(*first..call).next().is_none() {
            let shares = routine.gradient(graph, call, &given).into_iter().flatten();
            self.by_routines
                .extend(operands.iter().zip(shares).filter_map(|(&operand, share)| Some((operand, share?))));
        }
        let shares = results.iter().map(|(&result, &gradient)| (operands.len() + result, gradient));
        Ok(shares.filter(|&(position, _)| wanted[position]).collect())
    }
}

/// Removes and concatenates the gradients of slices that cover an axis exactly, as the slices of `chunk` do.
fn join_a_tiling(graph: &mut Graph, pieces: &mut Vec<(Window, Value)>, shape: &[Size]) -> Option<Value> {
    let (axis, chosen) = (0..shape.len()).find_map(|axis| {
        let (mut end, mut chosen) = (Size::ZERO, Vec::new());
        while end != shape[axis] {
            let next = pieces.iter().rposition(|(window, _)| window.axis == axis && window.start == end)?;
            end = end + &graph[pieces[next].1].shape[axis];
            chosen.push(next);
        }
        Some((axis, chosen))
    })?;
    let joined = graph.concat(&chosen.iter().map(|&piece| pieces[piece].1).collect::<Vec<_>>(), axis);
    let mut positions = 0..;
    pieces.retain(|_| !chosen.contains(&positions.next().expect("the range has no end")));
    Some(joined)
}
