//! Gives matmuls and opaque kernels their operands in bf16 where `#[autocast]` allows that, and stores the large values
//! between them so. Every rounding becomes an explicit cast, and all arithmetic stays in `f32`.
//!
//! `exact` finds what must not be rounded, `operands` and `stored` choose what is, and this file rewrites the graph.

mod exact;
mod operands;
mod stored;

use super::loops::typed_body;
use super::simplify::simplify;
use crate::graph::number::rounded;
use crate::graph::opaque::Opaque;
use crate::graph::{DType, Graph, Node, Number, Op, Scan, Type, Value};
use crate::kernel::views::stored_type;
use crate::target::Autocast;
use exact::Exact;
use operands::{Operands, Source};
use std::rc::Rc;
use stored::Stored;

const NARROW: DType = DType::Bf16;

pub(super) fn autocast(old: Graph, limits: Autocast) -> Graph {
    if !has_marks(&old) {
        return old;
    }
    let exact = Exact::of(&old);
    let operands = Operands::of(&old, &exact, limits);
    let stored = Stored::of(&old, &exact, &operands, limits);
    let twins = vec![None; old.node_count()];
    let mut rewriter = Rewriter { old: &old, limits, exact, operands, stored, twins };
    simplify(&old.rebuild_from(|graph, node, value| rewriter.rewrite(graph, node, value)))
}

/// Leaves the mark only on matmuls that may round their operands themselves. With `is_exact`, none may.
pub(super) fn unmark_exact(old: Graph, is_exact: bool) -> Graph {
    if !has_marks(&old) {
        return old;
    }
    let exact = Exact::of(&old);
    old.rebuild_from(|graph, mut node, value| {
        let is_exact = || is_exact || exact.forbids_rounding(&old, value);
        match &node.op {
            Op::Matmul => graph.provenance.marks.may_round &= !is_exact(),
            Op::Scan(scan) => {
                let body = unmark_exact(scan.body.clone(), is_exact());
                node.op =
                    Op::Scan(Rc::new(Scan { body, length: scan.length.clone(), kept_matmuls: Vec::new(), ..**scan }));
            }
            _ => {}
        }
        graph.push(node)
    })
}

fn has_marks(graph: &Graph) -> bool {
    graph.values().any(|value| match &graph[value].op {
        Op::Scan(scan) => has_marks(&scan.body),
        Op::Matmul | Op::Opaque(_) => graph.provenance_of(value).marks.may_round,
        _ => false,
    })
}

/// Whether `op` could take its input at `position` in bf16. An opaque kernel's mask, for one, stays as it is.
fn is_roundable(op: &Op, position: usize) -> bool {
    if let Op::Opaque(opaque) = op { opaque.routine.may_round(position) } else { true }
}

fn roundable_inputs(node: &Node) -> impl Iterator<Item = Value> {
    node.inputs.iter().enumerate().filter(|&(position, _)| is_roundable(&node.op, position)).map(|(_, &input)| input)
}

/// Whether bf16 holds the constant exactly.
fn holds(number: Number) -> bool {
    rounded(number.get(), NARROW) == number.get()
}

/// Whether `op` only places its inputs' elements, so that it works on narrow ones too.
fn only_moves(op: &Op) -> bool {
    matches!(op, Op::Move(_) | Op::Im2col { .. } | Op::Copy | Op::Concat(_))
}

/// The bf16 form of a value, in the new graph. Those that nothing reads are removed as dead code.
#[derive(Clone, Copy)]
struct Twin {
    value: Value,
    /// Whether the twin has the very elements that the value's other users see.
    is_equal: bool,
}

struct Rewriter<'a> {
    old: &'a Graph,
    limits: Autocast,
    exact: Exact,
    operands: Operands,
    stored: Stored,
    /// Each old value's twin, if it has one.
    twins: Vec<Option<Twin>>,
}

impl Rewriter<'_> {
    /// Adds `node` and its twin, and gives what the node's `f32` users read.
    fn rewrite(&mut self, graph: &mut Graph, node: Node, value: Value) -> Value {
        let (dtype, computed) = (node.dtype, self.compute(graph, node, value));
        let is_narrow = self.stored.is_narrow[value.0];
        let twin = match self.equal_twin(graph, computed, value) {
            Some(equal) => Some(Twin { value: equal, is_equal: true }),
            None if is_narrow => Some(Twin { value: graph.cast(computed, NARROW), is_equal: true }),
            None => self.rounded_twin(graph, computed, value).map(|value| Twin { value, is_equal: false }),
        };
        self.twins[value.0] = twin;
        let joins_twins = matches!(self.old[value].op, Op::Concat(_)) && !self.stored.needs_wide[value.0];
        let seen = twin.filter(|twin| twin.is_equal && (is_narrow || joins_twins)).map_or(computed, |twin| twin.value);
        graph.cast(seen, dtype)
    }

    fn compute(&self, graph: &mut Graph, mut node: Node, value: Value) -> Value {
        for (position, input) in node.inputs.iter_mut().enumerate() {
            if self.operands.is_rounded(self.old, value, position) {
                *input = self.twin(self.old[value].inputs[position]);
            }
        }
        match &node.op {
            Op::Opaque(opaque) => {
                let types: Vec<Type> = node.inputs.iter().map(|&input| graph[input].ty()).collect();
                let results = opaque.routine.results(&types).expect("a routine takes the operands that it may round");
                graph.tuple(Op::Opaque(Rc::new(Opaque { results, ..(**opaque).clone() })), node.inputs)
            }
            Op::Scan(scan) if !self.exact.forbids_rounding(self.old, value) => {
                let body = autocast(typed_body(graph, scan, &node.inputs), self.limits);
                let scan = Scan { body, length: scan.length.clone(), kept_matmuls: Vec::new(), ..**scan };
                graph.tuple(Op::Scan(Rc::new(scan)), node.inputs)
            }
            Op::Result(position) => graph.result(node.inputs[0], *position),
            _ => graph.push(node),
        }
    }

    /// A twin that needs no rounding, since bf16 holds the value already.
    fn equal_twin(&self, graph: &mut Graph, computed: Value, value: Value) -> Option<Value> {
        let is_equal = |input: &Value| self.twins[input.0].is_some_and(|twin| twin.is_equal);
        let is_held = match &graph[computed].op {
            _ if graph[computed].dtype == NARROW => return Some(computed),
            _ if !graph[computed].dtype.is_float() => false,
            Op::Load(_) => stored_type(graph, computed) == NARROW,
            Op::Constant(number) => holds(*number),
            op => only_moves(op) && self.old[value].inputs.iter().all(is_equal),
        };
        is_held.then(|| self.over_twins(graph, value))
    }

    fn rounded_twin(&self, graph: &mut Graph, computed: Value, value: Value) -> Option<Value> {
        Some(match self.operands.sources[value.0]? {
            Source::Inputs => self.over_twins(graph, value),
            // A cast has memory of its own, so it takes the place of a copy.
            Source::Cast if graph[computed].op == Op::Copy => graph.cast(graph[computed].inputs[0], NARROW),
            Source::Cast => graph.cast(computed, NARROW),
        })
    }

    /// The old node in bf16, on the twins of its inputs.
    fn over_twins(&self, graph: &mut Graph, value: Value) -> Value {
        let inputs = self.old[value].inputs.iter().map(|&input| self.twin(input)).collect();
        graph.push(Node { inputs, dtype: NARROW, ..self.old[value].clone() })
    }

    fn twin(&self, value: Value) -> Value {
        self.twins[value.0].expect("each value that is read in bf16 has a twin").value
    }
}
