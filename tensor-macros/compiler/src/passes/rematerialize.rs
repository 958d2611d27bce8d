//! Makes the gradient of a `#[checkpoint]` function compute its values again, so that they need not be kept.

use crate::HashMap;
use crate::graph::{Graph, Marks, Provenance, Value};

pub(super) fn rematerialize(old: Graph) -> Graph {
    let recomputes = |marks: Marks| marks.is_gradient && marks.checkpoint.is_some();
    if !old.values().any(|value| recomputes(old.provenance_of(value).marks)) {
        return old;
    }
    let mut copies = HashMap::default();
    old.rebuild(|graph, mut node| {
        let provenance = graph.provenance;
        if recomputes(provenance.marks) {
            node.inputs.iter_mut().for_each(|input| *input = recomputed(graph, *input, provenance.marks, &mut copies));
            graph.provenance = provenance;
        }
        graph.push(node)
    })
}

/// Recomputes `wanted` from the arguments of the checkpointed call that `user` belongs to, if that call computes it.
fn recomputed(graph: &mut Graph, wanted: Value, user: Marks, copies: &mut HashMap<Value, Value>) -> Value {
    let is_inside = |graph: &Graph, value: Value| {
        let marks = graph.provenance_of(value).marks;
        marks.checkpoint == user.checkpoint && !marks.is_gradient && !graph[value].inputs.is_empty()
    };
    if !is_inside(graph, wanted) {
        return wanted;
    }
    // A stack takes the place of recursion, since a chain may be long.
    let mut pending = vec![wanted];
    while let Some(&value) = pending.last() {
        let is_missing = |input: &&Value| is_inside(graph, **input) && !copies.contains_key(input);
        if let Some(&input) = graph[value].inputs.iter().find(is_missing) {
            pending.push(input);
            continue;
        }
        pending.pop();
        if !copies.contains_key(&value) {
            let mut node = graph[value].clone();
            node.inputs.iter_mut().filter(|input| is_inside(graph, **input)).for_each(|input| *input = copies[input]);
            let Provenance { line, marks: Marks { may_round, .. } } = graph.provenance_of(value);
            graph.provenance = Provenance { line, marks: Marks { is_recomputed: true, may_round, ..user } };
            copies.insert(value, graph.push(node));
        }
    }
    copies[&wanted]
}
