//! Chooses the values to check.
//!
//! A line of source may hold infinities and NaNs on the way to a sound result, as `softmax` of a masked
//! tensor or `if_else(x > 0, x.log(), 0)` does. So a value is checked where it leaves its line, and, since
//! one line can be many layers, where a matmul or a routine reads it.

use crate::HashMap;
use crate::graph::{Graph, Movement, Op, Role, Value};

pub struct Suspect {
    pub value: Value,
    pub is_gradient: bool,
    /// The named or written values that hold the same elements.
    pub aliases: Vec<Value>,
}

/// The suspects are in the graph's order, so the first bad one depends only on sound ones.
pub fn suspects(graph: &Graph) -> Vec<Suspect> {
    let (live, exempt) = (graph.live(), exempt(graph));
    let is_gradient: Vec<bool> = graph.values().map(|value| graph.provenance_of(value).marks.is_gradient).collect();

    let mut is_asked = vec![false; graph.node_count()];
    graph.writes.iter().for_each(|write| is_asked[write.1.0] = true);
    let mut chosen = Vec::new();
    // A dead node's inputs are checked too, since a loss is dead when only its gradient is needed.
    for value in graph.values().rev() {
        let node = &graph[value];
        let passes_it_on = is_asked[value.0] && (only_moves(&node.op) || matches!(node.op, Op::Concat(_)));
        let inputs = if node.op == Op::LayoutLike { &node.inputs[..1] } else { node.needed() };
        for (position, &input) in inputs.iter().enumerate() {
            let is_a_final_gradient = is_gradient[input.0] && !is_gradient[value.0];
            let leaves = is_a_final_gradient || !has_line(graph, value, graph.line_of(input));
            is_asked[input.0] |= passes_it_on || leaves || is_multiplied(&node.op, position);
        }
        let is_chosen = match &node.op {
            Op::Load(_) => true,
            Op::Concat(_) => false,
            op => is_asked[value.0] && !only_moves(op),
        };
        if is_chosen && live[value.0] && node.dtype.is_float() && !exempt[value.0] {
            chosen.push(value);
        }
    }

    let mut aliases: HashMap<Value, Vec<Value>> = HashMap::default();
    for value in graph.names.iter().map(|named| named.1).chain(graph.writes.iter().map(|write| write.1)) {
        aliases.entry(unmoved(graph, value)).or_default().push(value);
    }
    // A part of something that is checked whole needs no check of its own.
    let is_covered = |value: Value| {
        let mut whole = value;
        while matches!(graph[whole].op, Op::Move(_)) || only_moves(&graph[whole].op) {
            whole = graph[whole].inputs[0];
        }
        whole != value && (is_asked[whole.0] || matches!(graph[whole].op, Op::Load(_)))
    };
    let suspect = |value: Value| Suspect {
        value,
        is_gradient: is_gradient[value.0],
        aliases: aliases.remove(&value).unwrap_or_default(),
    };
    chosen.into_iter().rev().filter(|&value| !is_covered(value)).map(suspect).collect()
}

/// Constants and scalar arguments are infinite only on purpose, and a cache's unused rows hold anything.
fn exempt(graph: &Graph) -> Vec<bool> {
    let (mut exempt, mut is_cache): (Vec<bool>, Vec<bool>) = Default::default();
    for value in graph.values() {
        let node = &graph[value];
        let role = if let Op::Load(storage) = node.op { Some(graph.storages[storage].role) } else { None };
        let is_a_view = matches!(node.op, Op::Move(_) | Op::Detach);
        let keeps_rows = is_a_view || matches!(node.op, Op::Scatter(..));
        is_cache.push(role == Some(Role::Cache) || (keeps_rows && is_cache[node.inputs[0].0]));
        let is_given = role == Some(Role::Scalar) || matches!(node.op, Op::Constant(_) | Op::Literal(_) | Op::Size(_));
        exempt.push(is_given || is_cache[value.0] || (is_a_view && exempt[node.inputs[0].0]));
    }
    exempt
}

/// Whether the result of `op` has all of its first input's elements, and no others.
fn only_moves(op: &Op) -> bool {
    match op {
        Op::Move(movement) => !matches!(movement, Movement::Slice(_)),
        op => matches!(op, Op::Detach | Op::CustomGradient | Op::Defined | Op::LayoutLike),
    }
}

fn unmoved(graph: &Graph, mut value: Value) -> Value {
    while only_moves(&graph[value].op) {
        value = graph[value].inputs[0];
    }
    value
}

/// A loop counts as having its body's lines too, since the loop-invariant part of a line is computed before it.
fn has_line(graph: &Graph, value: Value, line: u32) -> bool {
    let in_body = |body: &Graph| body.values().any(|inner| has_line(body, inner, line));
    graph.line_of(value) == line || matches!(&graph[value].op, Op::Scan(scan) if in_body(&scan.body))
}

fn is_multiplied(op: &Op, position: usize) -> bool {
    match op {
        Op::Matmul | Op::Convolve(..) => true,
        Op::Opaque(opaque) => opaque.routine.needs_finite(position),
        _ => false,
    }
}
