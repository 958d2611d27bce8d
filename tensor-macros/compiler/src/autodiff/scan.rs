//! The gradient of a loop is a loop the other way, which computes each iteration again from its saved carries
//! and matmuls.

use super::reach::Reach;
use super::{constant_gradient, propagate};
use crate::graph::{Function, Graph, Movement, Node, Op, OpenScan, Refusal, Scan, Value};

use std::collections::BTreeMap;

/// Gradients of the body's results that all exist in the same iterations.
#[derive(Default)]
struct Seeds {
    /// Whether the gradients exist in the current iteration. It is `None` if they exist in all.
    flag: Option<Value>,
    /// Each gradient follows the position of its result.
    gradients: Vec<(usize, Value)>,
}

/// Gives the gradients of the loop's `wanted` inputs, by position. `results` are the gradients of its results.
pub(super) fn pull_back(
    graph: &mut Graph,
    tuple: Value,
    results: &BTreeMap<usize, Value>,
    wanted: &[bool],
) -> Result<Vec<(usize, Value)>, Refusal> {
    let Node { op: Op::Scan(scan), inputs, .. } = graph[tuple].clone() else {
        unreachable!("only a loop's results have gradients")
    };
    let (first_constant, first_saved) = (scan.carries + scan.sequences, scan.stacks().len());
    let saved: Vec<Value> = (0..scan.carries).map(|carry| graph.result(tuple, first_saved + carry)).collect();
    let matmuls = scan.kept_matmuls.iter().zip(first_saved - scan.kept_matmuls.len()..);
    let matmuls: BTreeMap<Value, Value> =
        matmuls.map(|(&matmul, position)| (matmul, graph.result(tuple, position))).collect();
    let reach = Reach::of(&scan, results.keys().copied());
    let is_carried = |carry: &usize| results.contains_key(carry) || reach.inputs.contains(carry);
    let carried: Vec<usize> = (0..scan.carries).filter(is_carried).collect();
    let mut start = |position: usize| {
        results.get(&position).copied().unwrap_or_else(|| constant_gradient(graph, 0.0, inputs[position]))
    };
    let last_gradients: Vec<Value> = carried.iter().map(|&carry| start(carry)).collect();

    let mut open = OpenScan::new(graph, scan.length.clone(), !scan.is_reversed);
    let parts: Vec<Value> = (0..inputs.len())
        .map(|position| match position {
            _ if position < scan.carries => open.element(graph, saved[position]),
            _ if position < first_constant => open.element(graph, inputs[position]),
            _ => graph.alias(inputs[position]),
        })
        .collect();
    let matmuls = matmuls.into_iter().map(|(matmul, stack)| (matmul, open.element(graph, stack))).collect();
    // A key flags the iterations in which its gradients exist, and is empty if they exist in all.
    let mut groups: BTreeMap<Vec<bool>, Seeds> = BTreeMap::new();
    for (&carry, last) in carried.iter().zip(last_gradients) {
        let (gradient, iterations) = (open.carry(graph, last), reach.iterations_of(carry));
        if iterations.contains(&true) {
            let key = if iterations.contains(&false) { iterations } else { Vec::new() };
            groups.entry(key).or_default().gradients.push((carry, gradient));
        }
    }
    for (&result, &gradient) in results.range(scan.carries..) {
        groups.entry(Vec::new()).or_default().gradients.push((result, open.element(graph, gradient)));
    }

    let positions: Vec<usize> =
        carried.iter().copied().chain((scan.carries..inputs.len()).filter(|&position| wanted[position])).collect();
    let sources: Vec<Value> = positions.iter().map(|&position| parts[position]).collect();
    let mut shares: Vec<Vec<(Value, Option<Value>)>> = vec![Vec::new(); positions.len()];
    for (iterations, mut seeds) in groups {
        if !iterations.is_empty() {
            let flags = reach.flags(graph, &scan, &iterations);
            seeds.flag = Some(open.element(graph, flags));
        }
        let found = through_an_iteration(graph, &scan, &parts, &matmuls, &seeds, &sources)?;
        shares.iter_mut().zip(found).for_each(|(all, share)| all.extend(share.map(|share| (share, seeds.flag))));
    }

    let (mut next, mut stacked, mut totals) = (Vec::new(), Vec::new(), Vec::new());
    for (position, shares) in positions.into_iter().zip(shares) {
        if position >= first_constant {
            let total = |share| (position, sum_over_iterations(graph, share, &mut open, &mut next, &mut stacked));
            totals.extend(shares.into_iter().map(total));
            continue;
        }
        let sum =
            shares.into_iter().map(|(share, _)| share).reduce(|sum, share| graph.apply(Function::Add, &[sum, share]));
        if position < scan.carries {
            totals.extend((wanted[position] && sum.is_some()).then_some((position, Total::Carried(next.len()))));
            next.push(sum.unwrap_or_else(|| constant_gradient(graph, 0.0, parts[position])));
        } else if let Some(sum) = sum {
            totals.push((position, Total::Stacked(stacked.len())));
            stacked.push(sum);
        }
    }
    let results = open.finish(graph, &next, &stacked);
    let (carries, stacks) = results.split_at(next.len());
    Ok(totals.into_iter().map(|(position, total)| (position, total.after_the_loop(graph, carries, stacks))).collect())
}

/// Recomputes an iteration from its `parts` and its kept `matmuls`, and gives the gradients of `sources`.
///
/// Where the flag is false, a carry or an element gets a gradient of zero. `sum_over_iterations` discards a constant's.
fn through_an_iteration(
    graph: &mut Graph,
    scan: &Scan,
    parts: &[Value],
    matmuls: &BTreeMap<Value, Value>,
    seeds: &Seeds,
    sources: &[Value],
) -> Result<Vec<Option<Value>>, Refusal> {
    let gated = |graph: &mut Graph, value: Value| match seeds.flag {
        Some(_) if graph[value].dtype.is_float() => {
            let fixed = graph.detach(value);
            let equivalent = where_flagged(graph, seeds.flag, value, fixed);
            graph.custom_gradient(value, equivalent)
        }
        _ => value,
    };
    let mut copies: Vec<Value> = Vec::new();
    for value in scan.body.values() {
        let node = &scan.body[value];
        graph.provenance = scan.body.provenance_of(value).of_gradient();
        let mut copy = match node.op {
            Op::Load(storage) => {
                let is_constant = storage >= scan.carries + scan.sequences;
                let part = if is_constant { parts[storage] } else { gated(graph, parts[storage]) };
                graph.reshape(part, &node.shape)
            }
            _ => graph.push(Node { inputs: node.inputs.iter().map(|input| copies[input.0]).collect(), ..node.clone() }),
        };
        if let Some(&kept) = matmuls.get(&value) {
            copy = graph.custom_gradient(kept, copy);
        }
        copies.push(copy);
    }
    let seed = |&(result, gradient): &(usize, Value)| {
        let computed = copies[scan.written(scan.storage_of(result)).0];
        let (gradient, shape) = (gated(graph, gradient), graph[computed].shape.clone());
        (computed, graph.reshape(gradient, &shape))
    };
    let seeds: Vec<(Value, Value)> = seeds.gradients.iter().map(seed).collect();
    propagate(graph, &seeds, sources)
}

fn where_flagged(graph: &mut Graph, flag: Option<Value>, value: Value, otherwise: Value) -> Value {
    let Some(flag) = flag else { return value };
    let flags = graph.expand(flag, &graph[value].shape.clone());
    graph.apply(Function::Select, &[flags, value, otherwise])
}

/// How an input's gradient follows from the results of the backward loop.
enum Total {
    Carried(usize),
    Stacked(usize),
    /// The transpose of this stack times the next one, with all their iterations as rows.
    Matmul {
        first: usize,
        may_round: bool,
    },
    /// The result of this node, once the inner total has replaced its first input.
    Moved(Node, Box<Total>),
}

/// A weight's gradient is one large matmul after the loop, which is much faster than a small one in each iteration.
fn sum_over_iterations(
    graph: &mut Graph,
    (share, flag): (Value, Option<Value>),
    open: &mut OpenScan,
    next: &mut Vec<Value>,
    stacked: &mut Vec<Value>,
) -> Total {
    let node = graph[share].clone();
    let counted = |graph: &mut Graph, value: Value| {
        let zeros = graph.constant_like(0.0, value);
        where_flagged(graph, flag, value, zeros)
    };
    match node.op {
        Op::LayoutLike if open.varies(graph, node.inputs[1]) => {
            sum_over_iterations(graph, (node.inputs[0], flag), open, next, stacked)
        }
        Op::Move(Movement::Reshape | Movement::Permute(_)) | Op::LayoutLike => {
            let inner = sum_over_iterations(graph, (node.inputs[0], flag), open, next, stacked);
            Total::Moved(node, Box::new(inner))
        }
        Op::Matmul if node.shape.len() == 2 => {
            let factors = [graph.transpose(node.inputs[0]), node.inputs[1]];
            stacked.extend(factors.map(|factor| counted(graph, factor)));
            Total::Matmul { first: stacked.len() - 2, may_round: graph.provenance_of(share).marks.may_round }
        }
        _ => {
            let zeros = graph.constant_like(0.0, share);
            let (sum, share) = (open.carry(graph, zeros), counted(graph, share));
            next.push(graph.apply(Function::Add, &[sum, share]));
            Total::Carried(next.len() - 1)
        }
    }
}

impl Total {
    fn after_the_loop(self, graph: &mut Graph, carries: &[Value], stacks: &[Value]) -> Value {
        match self {
            Total::Carried(carry) => carries[carry],
            Total::Stacked(stack) => stacks[stack],
            Total::Matmul { first, may_round } => {
                graph.provenance.marks.may_round = may_round;
                let [lhs, rhs] = [stacks[first], stacks[first + 1]].map(|stack| {
                    let shape = graph[stack].shape.clone();
                    graph.reshape(stack, &[&shape[0] * &shape[1], shape[2].clone()])
                });
                let lhs = graph.transpose(lhs);
                graph.batched_matmul(lhs, rhs)
            }
            Total::Moved(mut node, inner) => {
                node.inputs[0] = inner.after_the_loop(graph, carries, stacks);
                graph.push(node)
            }
        }
    }
}
