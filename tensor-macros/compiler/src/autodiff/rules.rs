//! Each primitive's derivative.

use super::constant_gradient;
use crate::graph::Function::{self, *};
use crate::graph::{Graph, Movement, Node, Op, Reduction, ScatterMode, Value, Window, inverse};
use crate::size::Size;

use std::f64::consts::FRAC_2_SQRT_PI;

/// What `gradient`, of `result`, contributes to the gradient of one input.
pub(super) fn pull_back(graph: &mut Graph, node: &Node, result: Value, position: usize, gradient: Value) -> Value {
    let input = node.inputs[position];
    let shape = graph[input].shape.clone();
    match &node.op {
        Op::Apply(function) => elementwise(graph, *function, &node.inputs, result, position, gradient),
        Op::Reduce(Reduction::Sum, _) => graph.expand(gradient, &shape),
        Op::Reduce(Reduction::Max | Reduction::Min, axes) => {
            // Ties share the gradient equally.
            let extreme = graph.expand(result, &shape);
            let ties = graph.apply(Eq, &[input, extreme]);
            let ties = graph.cast(ties, node.dtype);
            let count = graph.reduce(Reduction::Sum, ties, axes);
            let share = graph.apply(Div, &[gradient, count]);
            let share = graph.expand(share, &shape);
            graph.apply(Mul, &[share, ties])
        }
        Op::Move(Movement::Alias | Movement::Reshape) => graph.reshape(gradient, &shape),
        Op::Move(Movement::Permute(order)) => graph.permute(gradient, &inverse(order)),
        Op::Move(Movement::Expand) => {
            let repeated: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis].is(1)).collect();
            graph.reduce(Reduction::Sum, gradient, &repeated)
        }
        Op::Move(Movement::Slice(window)) => graph.pad(gradient, window.clone(), &shape[window.axis], 0.0),
        Op::Move(Movement::Flip(axis)) => graph.flip(gradient, *axis),
        Op::Pad(Window { axis, start, step: 1, shear: None }, _) => {
            graph.pad(gradient, Window::new(*axis, -start, 1), &shape[*axis], 0.0)
        }
        Op::Pad(window, _) => graph.slice(gradient, window.clone(), &shape[window.axis]),
        Op::Concat(axis) => {
            let start = node.inputs[..position].iter().fold(Size::ZERO, |sum, &piece| sum + &graph[piece].shape[*axis]);
            graph.slice(gradient, Window::new(*axis, start, 1), &shape[*axis])
        }
        Op::Gather(axis) => {
            let zeros = constant_gradient(graph, 0.0, input);
            graph.scatter(ScatterMode::Add, [zeros, node.inputs[1], gradient], *axis)
        }
        Op::Scatter(axis, ScatterMode::Add | ScatterMode::Replace) if position == 2 => {
            graph.gather(gradient, node.inputs[1], *axis)
        }
        Op::Scatter(axis, ScatterMode::Replace) => {
            let zeros = constant_gradient(graph, 0.0, node.inputs[2]);
            graph.scatter(ScatterMode::Replace, [gradient, node.inputs[1], zeros], *axis)
        }
        Op::Scatter(_, ScatterMode::Add) | Op::CustomGradient | Op::Defined | Op::LayoutLike | Op::Copy => gradient,
        Op::Convolve(part, convolution) => {
            let wanted = part.others()[position];
            let inputs = wanted.others().map(|other| if other == *part { gradient } else { node.inputs[1 - position] });
            graph.convolve(wanted, convolution.clone(), inputs, &shape)
        }
        Op::Matmul => {
            let other = graph.transpose(node.inputs[1 - position]);
            let [lhs, rhs] = if position == 0 { [gradient, other] } else { [other, gradient] };
            let share = graph.batched_matmul(lhs, rhs);
            // A gradient is best laid out as its operand is. A computed left operand's layout is not settled yet.
            let has_an_order = position == 1 || matches!(graph[graph.base(input)].op, Op::Load(_));
            if !has_an_order {
                return share;
            }
            graph.push(Node { op: Op::LayoutLike, inputs: vec![share, input], shape, dtype: graph[share].dtype })
        }
        Op::Load(_)
        | Op::Constant(_)
        | Op::Literal(_)
        | Op::Size(_)
        | Op::Iota
        | Op::Detach
        | Op::Placeholder
        | Op::Cotangent
        | Op::Pullback
        | Op::Scatter(_, ScatterMode::Max | ScatterMode::Min)
        | Op::Im2col { .. }
        | Op::SplitKMatmul { .. }
        | Op::Dequantize(_)
        | Op::QuantizedMatmul(_)
        | Op::Opaque(_)
        | Op::Scan(_)
        | Op::Result(_) => {
            unreachable!("{:?} has no rule here", node.op)
        }
    }
}

/// Writes nested applications as `(Mul, g, (Neg, x))`. A number in brackets is a constant.
macro_rules! formula {
    ($graph:ident, $like:ident, [$number:expr]) => { $graph.constant_like($number, $like) };
    ($graph:ident, $like:ident, ($function:ident, $($input:tt),+)) => {{
        let inputs = [$(formula!($graph, $like, $input)),+];
        $graph.apply($function, &inputs)
    }};
    ($graph:ident, $like:ident, $value:ident) => { $value };
}

/// These are PyTorch's formulas, also at kinks and ties. A formula uses the result `y` where it
/// can, so that the input need not be kept.
fn elementwise(graph: &mut Graph, function: Function, inputs: &[Value], y: Value, position: usize, g: Value) -> Value {
    let x = inputs[position];
    let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
    let other = if position == 0 { last } else { first };
    macro_rules! is {
        ($($formula:tt)+) => { formula!(graph, g, ($($formula)+)) };
    }
    match (function, position) {
        (Add | Cast, _) | (Sub, 0) => g,
        (Neg | Sub, _) => is!(Neg, g),
        (Abs, _) => is!(Mul, g, (Select, (Lt, [0.0], x), [1.0], (Select, (Lt, x, [0.0]), [-1.0], [0.0]))),
        (Exp, _) => is!(Mul, g, y),
        (Expm1, _) => is!(Mul, g, (Add, y, [1.0])),
        (Log, _) => is!(Div, g, x),
        (Log1p, _) => is!(Div, g, (Add, x, [1.0])),
        (Sqrt, _) => is!(Div, g, (Mul, y, [2.0])),
        (Sin, _) => is!(Mul, g, (Cos, x)),
        (Cos, _) => is!(Mul, g, (Neg, (Sin, x))),
        (Erf, _) => is!(Mul, g, (Mul, (Exp, (Neg, (Mul, x, x))), [FRAC_2_SQRT_PI])),
        (Tanh, _) => is!(Mul, g, (Sub, [1.0], (Mul, y, y))),
        (Sigmoid, _) => is!(Mul, (Mul, g, (Sub, [1.0], y)), y),
        (Relu, _) => is!(Select, (Le, y, [0.0]), [0.0], g),
        (Floor | Round, _) => graph.constant_like(0.0, g),
        (Mul, _) => is!(Mul, g, other),
        (Div, 0) => is!(Div, g, other),
        (Div, _) => is!(Mul, (Neg, g), (Div, y, x)),
        (Pow, 0) => is!(Select, (Eq, other, [0.0]), [0.0], (Mul, g, (Mul, other, (Pow, x, (Sub, other, [1.0]))))),
        (Pow, _) => is!(Mul, g, (Select, (And, (Eq, other, [0.0]), (Le, [0.0], x)), [0.0], (Mul, y, (Log, other)))),
        (Fmod, 0) => g,
        (Fmod, _) => is!(Mul, g, (Round, (Div, (Sub, y, other), x))),
        (Maximum, _) => is!(Select, (Lt, x, other), [0.0], (Select, (Eq, x, other), (Mul, g, [0.5]), g)),
        (Minimum, _) => is!(Select, (Lt, other, x), [0.0], (Select, (Eq, x, other), (Mul, g, [0.5]), g)),
        (Select, 1) => is!(Select, first, g, [0.0]),
        (Select, _) => is!(Select, first, [0.0], g),
        (Eq | Lt | Le | And | Or | Not | Uniform | Reinterpret, _)
        | (Quotient | MulDiv | BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight, _) => {
            unreachable!("{function:?} is on no gradient's path")
        }
    }
}
