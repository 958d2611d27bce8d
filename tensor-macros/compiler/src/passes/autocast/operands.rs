//! Chooses the matmuls and opaque kernels that read bf16, and where each operand is rounded.

use super::exact::Exact;
use super::{is_roundable, only_moves, roundable_inputs};
use crate::graph::{DType, Graph, Movement, Op, Role, Value};
use crate::kernel::views::{as_view, stored_type};
use crate::size::Size;
use crate::target::Autocast;

/// A slice is rounded by itself if what it is cut from is stored, and is over this many times as large.
const SMALL_PART: i64 = 4;

/// Where a value's bf16 form comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Cast,
    /// The value only moves its inputs, so those are rounded. All their views then share one copy.
    Inputs,
}

/// Each field has an entry for each value.
pub(super) struct Operands {
    /// Whether the value is a matmul or a call that rounds its operands.
    pub rounds: Vec<bool>,
    /// Only a value that is read in bf16 has a source.
    pub sources: Vec<Option<Source>>,
}

impl Operands {
    pub fn of(graph: &Graph, exact: &Exact, limits: Autocast) -> Operands {
        let mut rounds: Vec<bool> = Vec::with_capacity(graph.node_count());
        for value in graph.values() {
            let by_itself = || !exact.forbids_rounding(graph, value) && repays_rounding(graph, value, limits);
            let may_round = graph.provenance_of(value).marks.may_round;
            rounds.push(may_round && forward_call(graph, value).map_or_else(by_itself, |call| rounds[call.0]));
        }
        let mut operands = Operands { rounds, sources: vec![None; graph.node_count()] };
        for value in graph.values().rev() {
            let passes_on = operands.sources[value.0] == Some(Source::Inputs);
            for (position, &input) in graph[value].inputs.iter().enumerate() {
                if !passes_on && !operands.is_rounded(graph, value, position) {
                    continue;
                }
                // An image is copied anyway, so the copy may as well have its channels side by side.
                if matches!(graph[value].op, Op::Im2col { .. }) && as_view(graph, input, 0).is_none() {
                    operands.sources[input.0] = Some(Source::Cast);
                }
                operands.sources[input.0].get_or_insert_with(|| source_of(graph, input));
            }
        }
        operands
    }

    /// Whether `user` reads its input at `position` in bf16.
    pub fn is_rounded(&self, graph: &Graph, user: Value, position: usize) -> bool {
        self.rounds[user.0] && is_roundable(&graph[user].op, position)
    }
}

/// The call whose saved result a routine's gradient reads. The gradient computes parts of that call again, so both must round alike.
fn forward_call(graph: &Graph, value: Value) -> Option<Value> {
    let node = &graph[value];
    if !matches!(node.op, Op::Opaque(_)) || !graph.provenance_of(value).marks.is_gradient {
        return None;
    }
    let saved = (0..node.inputs.len()).rev().filter(|&position| !is_roundable(&node.op, position));
    let tuples = saved
        .map(|position| &graph[graph.base(node.inputs[position])])
        .filter(|saved| matches!(saved.op, Op::Result(_)));
    tuples.map(|result| result.inputs[0]).find(|&tuple| matches!(graph[tuple].op, Op::Opaque(_)))
}

fn repays_rounding(graph: &Graph, value: Value, limits: Autocast) -> bool {
    let node = &graph[value];
    let is_few = |size: &Size| size.bound() < limits.fewest_rows;
    match (&node.op, &node.inputs[..], &node.shape[..]) {
        (Op::Matmul, &[lhs, rhs], [.., rows, columns]) => {
            // A convolution reads each element of its image many times.
            let is_convolution = matches!(graph[lhs].op, Op::Im2col { .. });
            let is_mostly_copying = (is_few(rows) && needs_a_copy(graph, rhs))
                || (is_few(columns) && needs_a_copy(graph, lhs) && !is_convolution);
            graph[lhs].shape[node.shape.len() - 1].bound() >= limits.fewest_terms
                && !is_mostly_copying
                && !is_cache(graph, lhs)
                && !is_cache(graph, rhs)
        }
        (Op::Opaque(_), ..) => {
            let rounded = || roundable_inputs(node);
            let has_few_rows = |operand: Value| graph[operand].shape.iter().nth_back(1).is_none_or(is_few);
            let is_mostly_copying = rounded().any(has_few_rows)
                && rounded().any(|operand| !has_few_rows(operand) && needs_a_copy(graph, operand));
            rounded().next().is_some() && !is_mostly_copying && !rounded().any(|operand| is_cache(graph, operand))
        }
        _ => false,
    }
}

/// Whether `view` is in memory as `f32` already, so that no kernel could round it on the way there.
fn needs_a_copy(graph: &Graph, view: Value) -> bool {
    matches!(graph[graph.base(view)].op, Op::Load(_) | Op::Scatter(..) | Op::Result(_))
        && stored_type(graph, view) == DType::F32
}

/// A call reads only the part of a cache that is in use, and a copy would take all of it.
fn is_cache(graph: &Graph, view: Value) -> bool {
    let mut base = graph.base(view);
    while let Op::Scatter(..) = graph[base].op {
        base = graph[base].inputs[0];
    }
    matches!(graph[base].op, Op::Load(storage) if graph.storages[storage].role == Role::Cache)
}

fn source_of(graph: &Graph, value: Value) -> Source {
    let (node, elements) = (&graph[value], |value: Value| Size::product(&graph[value].shape).bound());
    match node.op {
        Op::Move(Movement::Slice(_))
            if needs_a_copy(graph, value) && elements(graph.base(value)) > SMALL_PART * elements(value) =>
        {
            Source::Cast
        }
        Op::Copy => Source::Cast,
        _ if only_moves(&node.op) => Source::Inputs,
        _ => Source::Cast,
    }
}
