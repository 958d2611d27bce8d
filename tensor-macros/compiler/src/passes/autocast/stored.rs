//! Chooses the values that are stored in bf16, so that all their users see them rounded.
//!
//! Only what PyTorch's type promotion would hold in bf16 is chosen, and only where that saves a store in `f32`.

use super::exact::Exact;
use super::operands::{Operands, Source};
use super::{holds, only_moves};
use crate::HashSet;
use crate::graph::Function::*;
use crate::graph::{Graph, Movement, Op, Reduction, Role, Value};
use crate::size::Size;
use crate::target::Autocast;

/// A finite constant of this magnitude is taken for a mask. Rounding would lose what it is added to, or overflow.
const SMALLEST_MASK: f64 = 1e4;

/// Each field has an entry for each value.
pub(super) struct Stored {
    pub is_narrow: Vec<bool>,
    /// Whether the value must keep its digits, or some kernel reads it from memory as `f32`.
    pub needs_wide: Vec<bool>,
}

impl Stored {
    pub fn of(graph: &Graph, exact: &Exact, operands: &Operands, limits: Autocast) -> Stored {
        let (uses, precisions) = (uses(graph, operands), precisions(graph, exact, operands));
        let needs_wide =
            |value: Value| exact.is_written[value.0] || exact.is_angle[value.0] || uses[value.0].is_read_wide;
        let needs_wide: Vec<bool> = graph.values().map(needs_wide).collect();
        let mut is_narrow = vec![false; graph.node_count()];
        // These are a matmul's result and what its epilogue makes of that, up to the first value that is stored.
        let mut is_product = vec![false; graph.node_count()];
        // These take their elements from a narrow value, as pooling does, so rounding would change none.
        let mut is_held = vec![false; graph.node_count()];
        for value in graph.values().filter(|value| precisions[value.0] == Precision::Narrow) {
            let (node, used) = (&graph[value], uses[value.0]);
            let hands_on = |input: &Value| is_product[input.0] && !uses[input.0].is_stored && uses[input.0].count == 1;
            is_product[value.0] = match node.op {
                Op::Matmul => true,
                Op::Apply(Div) => hands_on(&node.inputs[0]),
                Op::Apply(Add | Sub | Mul | Neg | Relu | Select)
                | Op::Move(Movement::Reshape | Movement::Permute(_)) => node.inputs.iter().any(hands_on),
                _ => false,
            };
            let is_large = Size::product(&node.shape).bound() >= limits.fewest_stored;
            let is_operand = operands.sources[value.0].is_some();
            // A routine's other operands may be computed from this one, and must then agree with it.
            let is_wanted =
                used.is_rounded_for_routine || is_large && (is_operand || is_product[value.0] && used.is_stored);
            is_held[value.0] = match node.op {
                Op::Move(_) | Op::Reduce(Reduction::Max | Reduction::Min, _) => is_held[node.inputs[0].0],
                Op::Pad(_, filler) => is_held[node.inputs[0].0] && holds(filler),
                _ => false,
            };
            // A maximum's gradient compares it with its inputs, so it must never be rounded by itself.
            let is_allowed = match node.op {
                Op::Reduce(..) => is_held[value.0],
                _ => matches!(node.op, Op::Matmul | Op::Apply(_)),
            };
            is_narrow[value.0] = is_wanted && is_allowed && !needs_wide[value.0];
            is_held[value.0] |= is_narrow[value.0];
        }
        Stored { is_narrow, needs_wide }
    }
}

/// What a value's users need of it.
#[derive(Clone, Copy, Default)]
struct Uses {
    count: usize,
    /// The nearest value downstream that is not computed in one kernel with this one, or that is shared.
    consumer: Option<Value>,
    /// Whether its users lead to several consumers.
    is_shared: bool,
    /// Whether fusion will put the value in memory.
    is_stored: bool,
    is_read_wide: bool,
    is_rounded_for_routine: bool,
}

fn uses(graph: &Graph, operands: &Operands) -> Vec<Uses> {
    let mut all = vec![Uses::default(); graph.node_count()];
    let mut epilogues = HashSet::default();
    for value in graph.values().rev() {
        // A kernel has one matmul, so of several that lead to one consumer, all but the last are stored.
        if graph[value].op == Op::Matmul && !epilogues.insert(all[value.0].consumer) {
            all[value.0].is_stored = true;
        }
        let (op, used) = (&graph[value].op, all[value.0]);
        let reorders = matches!(op, Op::Move(Movement::Reshape | Movement::Permute(_)));
        let is_pointwise = reorders || matches!(op, Op::Apply(_));
        let consumer = used.consumer.filter(|_| is_pointwise && !used.is_shared).unwrap_or(value);
        let passes_rounding = operands.sources[value.0] == Some(Source::Inputs);
        for (position, input) in graph[value].inputs.iter().enumerate() {
            let (known, is_rounded) = (&mut all[input.0], operands.is_rounded(graph, value, position));
            known.count += 1;
            known.is_shared |= known.consumer.replace(consumer).is_some_and(|other| other != consumer);
            known.is_stored |= known.is_shared || !is_pointwise || (reorders && used.is_stored);
            known.is_read_wide |=
                if only_moves(op) { used.is_read_wide } else { op.needs_in_memory(position) && !is_rounded };
            known.is_rounded_for_routine |=
                (is_rounded && matches!(op, Op::Opaque(_))) || (passes_rounding && used.is_rounded_for_routine);
        }
    }
    all
}

/// A value has the greatest precision among its inputs, as in type promotion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precision {
    /// Constants, integers, scalars, statistics and vectors of parameters take on the precision of what they meet.
    Weak,
    /// The value comes from a matmul or a call that may round.
    Narrow,
    /// The value has data that was never rounded, as a transformer's residual stream does.
    Wide,
}

fn precisions(graph: &Graph, exact: &Exact, operands: &Operands) -> Vec<Precision> {
    let mut all: Vec<Precision> = Vec::with_capacity(graph.node_count());
    let mut is_statistic = vec![false; graph.node_count()];
    let wide_unless = |condition: bool, precision: Precision| if condition { precision } else { Precision::Wide };
    let of_constant = |number: f64| wide_unless(number.abs() < SMALLEST_MASK || number.is_infinite(), Precision::Weak);
    for value in graph.values() {
        let (node, marks) = (&graph[value], graph.provenance_of(value).marks);
        let greatest = node.inputs.iter().map(|input| all[input.0]).max().unwrap_or(Precision::Weak);
        is_statistic[value.0] = match node.op {
            Op::Reduce(Reduction::Sum, _) => true,
            Op::Move(Movement::Expand) | Op::Matmul => false,
            _ => {
                node.inputs.iter().any(|input| is_statistic[input.0])
                    && node.inputs.iter().all(|&input| {
                        is_statistic[input.0]
                            || all[input.0] == Precision::Weak
                            || matches!(graph[input].op, Op::Constant(_))
                    })
            }
        };
        let precision = match &node.op {
            _ if !node.dtype.is_float() => Precision::Weak,
            _ if exact.is_position[value.0] => Precision::Wide,
            Op::Move(Movement::Expand) if is_statistic[node.inputs[0].0] => Precision::Weak,
            Op::Matmul => wide_unless(!exact.forbids_rounding(graph, value), Precision::Narrow),
            Op::Result(_) => wide_unless(operands.rounds[node.inputs[0].0], Precision::Narrow),
            Op::Load(storage) => {
                let long_axes = node.shape.iter().filter(|size| !size.is(1)).count();
                let is_parameter = graph.storages[*storage].role == Role::State;
                wide_unless(long_axes <= usize::from(is_parameter), Precision::Weak)
            }
            Op::Constant(number) => of_constant(number.get()),
            Op::Literal(_) => Precision::Wide,
            Op::Pad(_, filler) => greatest.max(of_constant(filler.get())),
            // As in PyTorch, these keep a softmax and a loss in `f32`.
            Op::Apply(Exp | Expm1 | Log | Log1p)
                if greatest == Precision::Narrow && (!marks.is_gradient || marks.is_recomputed) =>
            {
                Precision::Wide
            }
            // A divisor, such as a count, changes no relative error.
            Op::Apply(Div) => all[node.inputs[0].0],
            _ => greatest,
        };
        all.push(wide_unless(marks.may_round || precision == Precision::Weak, precision));
    }
    all
}
