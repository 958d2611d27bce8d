//! Gradients that the user writes. A backward function is built once, on a stand-in for the gradient, and its
//! nodes are copied wherever a real gradient arrives.

use crate::HashMap;
use crate::graph::{Graph, Node, Op, Value};
use std::collections::BTreeSet;

/// The stand-in for the gradient of `value`, which is a function of `sources`.
pub fn cotangent(graph: &mut Graph, value: Value, sources: &[Value]) -> Value {
    graph.push(Node { op: Op::Cotangent, inputs: [&[value], sources].concat(), ..graph[value].clone() })
}

/// Gives the value that `cotangent` was made for. Its gradient reaches only `sources`, each as in `gradients`.
pub fn with_gradient(graph: &mut Graph, cotangent: Value, sources: &[Value], gradients: &[Value]) -> Value {
    let inputs = [&[cotangent], sources, gradients].concat();
    let pullback = graph.push(Node { op: Op::Pullback, inputs, ..graph[cotangent].clone() });
    graph.custom_gradient(graph[cotangent].inputs[0], pullback)
}

/// Whether `value` is computed from `cotangent`.
pub fn follows_from(graph: &Graph, value: Value, cotangent: Value) -> bool {
    let mut followers = BTreeSet::from([cotangent]);
    for later in (cotangent.0 + 1..=value.0).map(Value) {
        if graph[later].inputs.iter().any(|input| followers.contains(input)) {
            followers.insert(later);
        }
    }
    followers.contains(&value)
}

/// What `gradient` contributes to the source that is the input of `pullback` at `position`.
pub(super) fn pull_back(graph: &mut Graph, pullback: &Node, position: usize, gradient: Value) -> Value {
    let (cotangent, share) = (pullback.inputs[0], pullback.inputs[position + pullback.inputs.len() / 2]);
    let mut copies: HashMap<Value, Value> = [(cotangent, gradient)].into_iter().collect();
    for value in (cotangent.0 + 1..=share.0).map(Value) {
        let mut node = graph[value].clone();
        node.inputs.iter_mut().for_each(|input| *input = copies.get(input).copied().unwrap_or(*input));
        if node != graph[value] {
            copies.insert(value, graph.push(node));
        }
    }
    copies.get(&share).copied().unwrap_or(share)
}
