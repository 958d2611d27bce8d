//! The gradient of a loop is a loop the other way, which computes each turn again from its saved carries
//! and products.

use super::propagate;
use crate::graph::{Function, Graph, Movement, Node, Op, Value};
use crate::scan::OpenScan;
use std::collections::BTreeMap;

/// `results` are the gradients of the loop's results. Gives those of its `wanted` inputs, by position.
pub(super) fn pull_back(
    graph: &mut Graph,
    producer: Value,
    results: &BTreeMap<usize, Value>,
    wanted: &[bool],
) -> Vec<(usize, Value)> {
    let Node { op: Op::Scan(scan), inputs, .. } = graph[producer].clone() else {
        unreachable!("only a loop's results have gradients")
    };
    let (first_constant, first_saved) = (scan.carries + scan.sequences, scan.stacks().len());
    let saved: Vec<Value> =
        (0..scan.carries).map(|carry| graph.scan_result(producer, &scan, first_saved + carry)).collect();
    let products = scan.products.iter().zip(first_saved - scan.products.len()..);
    let products: BTreeMap<Value, Value> =
        products.map(|(&product, position)| (product, graph.scan_result(producer, &scan, position))).collect();
    let carried: Vec<usize> = (0..scan.carries).filter(|&carry| graph[inputs[carry]].dtype.is_float()).collect();
    let mut start =
        |position: usize| results.get(&position).copied().unwrap_or_else(|| graph.constant_like(0.0, inputs[position]));
    let last_gradients: Vec<Value> = carried.iter().map(|&carry| start(carry)).collect();

    let mut open = OpenScan::new(graph, scan.length.clone(), !scan.is_reversed);
    let parts: Vec<Value> = (0..inputs.len())
        .map(|position| match position {
            _ if position < scan.carries => open.element(graph, saved[position]),
            _ if position < first_constant => open.element(graph, inputs[position]),
            _ => graph.alias(inputs[position]),
        })
        .collect();
    let mut copies: Vec<Value> = Vec::new();
    for value in scan.body.values() {
        let node = &scan.body[value];
        graph.line = scan.body.line_of(value);
        let mut copy = match node.op {
            Op::Load(storage) => graph.reshape(parts[storage], &node.shape),
            _ => graph.push(Node { inputs: node.inputs.iter().map(|input| copies[input.0]).collect(), ..node.clone() }),
        };
        if let Some(&stack) = products.get(&value) {
            let kept = open.element(graph, stack);
            copy = graph.surrogate(kept, copy);
        }
        copies.push(copy);
    }
    let computed = |result: usize| copies[scan.written(scan.storage_of(result)).0];
    let mut seeds: Vec<(Value, Value)> =
        carried.iter().zip(last_gradients).map(|(&carry, last)| (computed(carry), open.carry(graph, last))).collect();
    for (&result, &gradient) in results.range(scan.carries..) {
        let (element, shape) = (open.element(graph, gradient), graph[computed(result)].shape.clone());
        seeds.push((computed(result), graph.reshape(element, &shape)));
    }

    let positions: Vec<usize> =
        carried.iter().copied().chain((scan.carries..inputs.len()).filter(|&position| wanted[position])).collect();
    let shares = propagate(graph, &seeds, &positions.iter().map(|&position| parts[position]).collect::<Vec<_>>());
    let (mut next, mut stacked, mut totals) = (Vec::new(), Vec::new(), Vec::new());
    for (position, share) in positions.into_iter().zip(shares) {
        let total = match share {
            _ if position < scan.carries => {
                next.push(share.unwrap_or_else(|| graph.constant_like(0.0, parts[position])));
                Total::Carried(next.len() - 1)
            }
            Some(share) if position < first_constant => {
                stacked.push(share);
                Total::Stacked(stacked.len() - 1)
            }
            Some(share) => sum_over_turns(graph, share, &mut open, &mut next, &mut stacked),
            None => continue,
        };
        totals.extend(wanted[position].then_some((position, total)));
    }
    let results = open.finish(graph, &next, &stacked);
    totals
        .into_iter()
        .map(|(position, total)| (position, total.after_the_loop(graph, results.split_at(next.len()))))
        .collect()
}

/// How an input's gradient follows from the results of the backward loop.
enum Total {
    Carried(usize),
    Stacked(usize),
    /// The transpose of this stack times the next one, with all their turns as rows.
    Multiplied(usize),
    Moved(Node, Box<Total>),
}

/// A weight's gradient is one large product after the loop, which is much faster than a small one in each turn.
fn sum_over_turns(
    graph: &mut Graph,
    share: Value,
    open: &mut OpenScan,
    next: &mut Vec<Value>,
    stacked: &mut Vec<Value>,
) -> Total {
    let node = graph[share].clone();
    match node.op {
        Op::Move(Movement::Reshape | Movement::Permute(_)) => {
            let inner = sum_over_turns(graph, node.inputs[0], open, next, stacked);
            Total::Moved(node, Box::new(inner))
        }
        Op::Matmul if node.shape.len() == 2 => {
            stacked.extend([graph.transpose(node.inputs[0]), node.inputs[1]]);
            Total::Multiplied(stacked.len() - 2)
        }
        _ => {
            let zeros = graph.constant_like(0.0, share);
            let sum = open.carry(graph, zeros);
            next.push(graph.apply(Function::Add, &[sum, share]));
            Total::Carried(next.len() - 1)
        }
    }
}

impl Total {
    fn after_the_loop(self, graph: &mut Graph, (carries, stacks): (&[Value], &[Value])) -> Value {
        match self {
            Total::Carried(carry) => carries[carry],
            Total::Stacked(stack) => stacks[stack],
            Total::Multiplied(first) => {
                let [lhs, rhs] = [stacks[first], stacks[first + 1]].map(|stack| {
                    let shape = graph[stack].shape.clone();
                    graph.reshape(stack, &[&shape[0] * &shape[1], shape[2].clone()])
                });
                let lhs = graph.transpose(lhs);
                graph.product(lhs, rhs)
            }
            Total::Moved(node, inner) => {
                let inputs = vec![inner.after_the_loop(graph, (carries, stacks))];
                graph.push(Node { inputs, ..node })
            }
        }
    }
}
