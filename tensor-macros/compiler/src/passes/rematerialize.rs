//! Makes gradients compute values again, so that they need not be kept: those of a `#[checkpoint]` function, and then
//! those that `kept` finds to be cheap.

use super::kept::recomputed_values;
use crate::graph::{Graph, Marks, Node, Provenance, Value};
use crate::{HashMap, HashSet};

pub(super) fn rematerialize(mut graph: Graph) -> Graph {
    let has_gradient = |graph: &Graph, is_chosen: fn(Marks) -> bool| {
        graph.values().map(|value| graph.provenance_of(value).marks).any(|marks| marks.is_gradient && is_chosen(marks))
    };
    if has_gradient(&graph, |marks| marks.checkpoint.is_some()) {
        let is_inside = |graph: &Graph, value: Value, user: Marks| {
            let marks = graph.provenance_of(value).marks;
            user.checkpoint.is_some_and(|call| marks.checkpoint == Some(call))
                && !marks.is_gradient
                && !graph[value].inputs.is_empty()
        };
        let mut copies = HashMap::default();
        graph = graph.rebuild(|graph, node| push_with_copies(graph, node, &is_inside, &mut copies));
    }
    let cheap = if has_gradient(&graph, |_| true) { recomputed_values(&graph) } else { HashSet::default() };
    if cheap.is_empty() {
        return graph;
    }
    let (mut renamed, mut copies) = (HashSet::default(), HashMap::default());
    graph.rebuild_from(|graph, node, old| {
        let value = push_with_copies(graph, node, &|_, value, _| renamed.contains(&value), &mut copies);
        renamed.extend(cheap.contains(&old).then_some(value));
        value
    })
}

/// Whether a gradient's node with these marks should use a copy of a value.
type Choice<'a> = &'a dyn Fn(&Graph, Value, Marks) -> bool;

fn push_with_copies(graph: &mut Graph, mut node: Node, is_copied: Choice, copies: &mut HashMap<Value, Value>) -> Value {
    let provenance = graph.provenance;
    if provenance.marks.is_gradient {
        for input in &mut node.inputs {
            *input = recomputed(graph, *input, provenance.marks, is_copied, copies);
        }
        graph.provenance = provenance;
    }
    graph.push(node)
}

/// Recomputes `wanted` from the nearest values that are not copied.
fn recomputed(
    graph: &mut Graph,
    wanted: Value,
    user: Marks,
    is_copied: Choice,
    copies: &mut HashMap<Value, Value>,
) -> Value {
    let is_inside = |graph: &Graph, value: Value| is_copied(graph, value, user);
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
