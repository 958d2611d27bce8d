//! The gradient of a loop is a loop the other way, which computes each turn again from its saved carries.

use super::propagate;
use crate::graph::{Function, Graph, Node, Op, OpenScan, Value};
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
        copies.push(match node.op {
            Op::Load(storage) => graph.reshape(parts[storage], &node.shape),
            _ => graph.push(Node { inputs: node.inputs.iter().map(|input| copies[input.0]).collect(), ..node.clone() }),
        });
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
    let (mut next, mut stacked) = (Vec::new(), Vec::new());
    for (position, share) in positions.into_iter().zip(shares) {
        match share {
            _ if position < scan.carries => {
                next.push((position, share.unwrap_or_else(|| graph.constant_like(0.0, parts[position]))))
            }
            Some(share) if position < first_constant => stacked.push((position, share)),
            Some(share) => {
                let zeros = graph.constant_like(0.0, share);
                let sum = open.carry(graph, zeros);
                next.push((position, graph.apply(Function::Add, &[sum, share])));
            }
            None => {}
        }
    }
    let values = |pairs: &[(usize, Value)]| pairs.iter().map(|pair| pair.1).collect::<Vec<_>>();
    let gradients = open.finish(graph, &values(&next), &values(&stacked));
    next.iter().chain(&stacked).map(|pair| pair.0).zip(gradients).filter(|&(position, _)| wanted[position]).collect()
}
