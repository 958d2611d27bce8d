//! Finds the values that need all of `f32`'s digits: positions, angles, and what a call writes.

use super::roundable_inputs;
use crate::graph::Function::*;
use crate::graph::ranges::Ranges;
use crate::graph::{Graph, Movement, Op, Reduction, ScatterMode, Value};

/// bf16 holds every integer up to this one.
const LARGEST_HELD: i128 = 256;

/// Each field has an entry for each value.
pub(super) struct Exact {
    /// Whether the value is made of integers that bf16 may not hold, perhaps scaled or shifted.
    pub is_position: Vec<bool>,
    /// Whether the value flows into a sine or a cosine, where a small relative error is a large one.
    pub is_angle: Vec<bool>,
    /// Whether the value flows into a result, a carry or a parameter.
    pub is_written: Vec<bool>,
}

impl Exact {
    pub fn of(graph: &Graph) -> Exact {
        let is_written = flowing_into(graph, graph.writes.iter().map(|write| write.1));
        Exact { is_position: positions(graph), is_angle: angles(graph), is_written }
    }

    /// Whether a matmul, an opaque kernel or a whole loop would round a position or give an angle.
    pub fn forbids_rounding(&self, graph: &Graph, value: Value) -> bool {
        self.is_angle[value.0] || roundable_inputs(&graph[value]).any(|input| self.is_position[input.0])
    }
}

fn positions(graph: &Graph) -> Vec<bool> {
    let (mut ranges, mut is_position) = (Ranges::default(), vec![false; graph.node_count()]);
    for value in graph.values().filter(|&value| graph[value].dtype.is_float()) {
        let inputs = &graph[value].inputs;
        let has_one = inputs.iter().any(|input| is_position[input.0]);
        // Once positions are mixed with data, they are features like any other.
        let is_unmixed = inputs.iter().all(|&input| {
            let is_broadcast = matches!(graph[input].op, Op::Constant(_) | Op::Move(Movement::Expand));
            is_position[input.0] || is_broadcast || !graph[input].dtype.is_float()
        });
        is_position[value.0] = match graph[value].op {
            Op::Apply(Cast) if graph[inputs[0]].dtype.is_integer() => {
                let (least, greatest) = ranges.of(graph, inputs[0]);
                greatest.max(-least) > LARGEST_HELD
            }
            Op::Apply(Div) => is_position[inputs[0].0] && is_unmixed,
            Op::Apply(Add | Sub | Mul | Neg | Abs | Floor | Round | Fmod | Maximum | Minimum | Select) => {
                has_one && is_unmixed
            }
            Op::Move(_) | Op::Im2col { .. } | Op::Copy | Op::Concat(_) | Op::Pad(..) | Op::Gather(_) => has_one,
            _ => false,
        };
    }
    is_position
}

fn angles(graph: &Graph) -> Vec<bool> {
    let mut arguments = Vec::new();
    for node in graph.values().map(|value| &graph[value]) {
        match &node.op {
            Op::Apply(Sin | Cos) => arguments.push(node.inputs[0]),
            Op::Scan(scan) => {
                let (body, is_angle) = (&scan.body, angles(&scan.body));
                let input = |value: Value| match body[value].op {
                    Op::Load(storage) if is_angle[value.0] => Some(node.inputs[storage]),
                    _ => None,
                };
                arguments.extend(body.values().filter_map(input));
            }
            _ => {}
        }
    }
    flowing_into(graph, arguments)
}

/// Whether a sum adds whole results of a matmul, as the gradient of a weight that all batches share does.
fn sums_batches(graph: &Graph, terms: Value, axes: &[usize]) -> bool {
    let matmul = &graph[graph.base(terms)];
    matmul.op == Op::Matmul && matmul.shape.len() > 2 && axes.iter().all(|axis| axis + 2 < graph[terms].shape.len())
}

/// For each value, whether it reaches one of `ends` with no matmul on the way, and no reduction but of a matmul's batches.
fn flowing_into(graph: &Graph, ends: impl IntoIterator<Item = Value>) -> Vec<bool> {
    let mut flows = vec![false; graph.node_count()];
    ends.into_iter().for_each(|end| flows[end.0] = true);
    for value in graph.values().rev() {
        let node = &graph[value];
        let unsummed = match node.op {
            Op::Reduce(Reduction::Sum, ref axes) if sums_batches(graph, node.inputs[0], axes) => &node.inputs[..],
            Op::Reduce(..) | Op::Matmul => &[],
            Op::Scatter(_, ScatterMode::Add) => &node.inputs[..1],
            _ => &node.inputs[..],
        };
        if flows[value.0] && node.dtype.is_float() {
            unsummed.iter().for_each(|input| flows[input.0] = true);
        }
    }
    flows
}
