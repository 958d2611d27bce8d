//! Finds differences of positions, such as `arange(T) - 3`, that PyTorch makes negative and a `u32` cannot.

use super::{Evaluator, Value};
use crate::origin::Origin;
use syn::BinOp;
use syn::spanned::Spanned;
use tensor_compiler::graph::{self, DType, Function, Graph, Movement, Op};
use tensor_compiler::size::Size;

/// The search for an operand's extremes gives up after so many nodes.
const MAX_NODES: usize = 64;

/// The least and the greatest element, in a call at the bounds.
type Extremes = [i64; 2];

impl Evaluator<'_> {
    pub(super) fn note_wrapping(&mut self, operator: BinOp, left: &Value, right: &Value) {
        if !matches!(operator, BinOp::Sub(_) | BinOp::SubAssign(_)) || self.origin() != Origin::User {
            return;
        }
        let (Some((left, rows)), Some((right, columns))) = (self.positions(left), self.positions(right)) else {
            return;
        };
        // Unless they share an axis, every element of one meets every element of the other.
        let all_meet = rows.iter().rev().zip(columns.iter().rev()).all(|(a, b)| a.is(1) || b.is(1));
        let is_negative = if all_meet { left[0] < right[1] } else { left[0] < right[0] || left[1] < right[1] };
        // Sizes have a sign.
        if is_negative && rows.len() + columns.len() > 0 {
            self.interface.wraps.push(operator.span());
        }
    }

    /// The extremes and the shape of integers that depend on no data.
    fn positions(&self, value: &Value) -> Option<(Extremes, &[Size])> {
        match *value {
            Value::Int(ref size) => Some(([at_bounds(size); 2], &[])),
            Value::Tensor(tensor) => {
                Some((extremes(&self.graph, tensor, &mut { MAX_NODES })?, &self.graph[tensor].shape))
            }
            _ => None,
        }
    }
}

/// Follows only what keeps positions rising, so that the extremes of a sum are the sums of the extremes.
fn extremes(graph: &Graph, value: graph::Value, budget: &mut usize) -> Option<Extremes> {
    let node = Some(&graph[value]).filter(|node| node.dtype == DType::U32)?;
    *budget = budget.checked_sub(1)?;
    let mut input = |position: usize| extremes(graph, node.inputs[position], budget);
    let both = |[a, b]: Extremes, [c, d]: Extremes, join: fn(i64, i64) -> i64| [join(a, c), join(b, d)];
    match &node.op {
        Op::Iota => Some([0, at_bounds(&node.shape[0]) - 1]),
        Op::Constant(number) => Some([number.get() as i64; 2]),
        Op::Size(size) => Some([at_bounds(size); 2]),
        Op::Move(Movement::Reshape | Movement::Permute(_) | Movement::Expand) => input(0),
        Op::Apply(Function::Add) => Some(both(input(0)?, input(1)?, i64::saturating_add)),
        Op::Apply(Function::Mul) => Some(both(input(0)?, input(1)?, i64::saturating_mul)),
        _ => None,
    }
}

fn at_bounds(size: &Size) -> i64 {
    size.evaluate(&|dim| dim.bound)
}
