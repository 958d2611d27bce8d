//! The primitive operations, and the nodes that apply them.

use super::opaque::Opaque;
use super::{Convolution, DType, Function, Movement, Number, Part, Scan, Type, Value, Window, WindowAxis};
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::Quantization;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    pub(crate) fn function(self) -> Function {
        match self {
            Reduction::Sum => Function::Add,
            Reduction::Max => Function::Maximum,
            Reduction::Min => Function::Minimum,
        }
    }

    pub(crate) fn identity(self, dtype: DType) -> f64 {
        let (least, greatest) =
            dtype.range().map_or((f64::NEG_INFINITY, f64::INFINITY), |(low, high)| (low as f64, high as f64));
        match self {
            Reduction::Sum => 0.0,
            Reduction::Max => least,
            Reduction::Min => greatest,
        }
    }
}

/// What a scattered element does to the one in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScatterMode {
    Add,
    /// Of the elements that go to one place, the last stays. Each gets that place's gradient, as in PyTorch.
    Replace,
    /// These two have no derivative. Who shares a place's gradient depends on the operation, so the library defines that.
    Max,
    Min,
}

impl ScatterMode {
    /// The function that combines the two, unless one replaces the other.
    pub(crate) fn function(self) -> Option<Function> {
        match self {
            ScatterMode::Add => Some(Function::Add),
            ScatterMode::Replace => None,
            ScatterMode::Max => Some(Function::Maximum),
            ScatterMode::Min => Some(Function::Minimum),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A storage's contents when the call begins. A narrow float is widened, except for a cache and autocast's operands.
    Load(usize),
    /// One number, at every position.
    Constant(Number),
    /// Constant elements, in row-major order.
    Literal(Rc<[Number]>),
    /// A scalar that holds a size.
    Size(Size),
    /// `0, 1, 2, …`, of rank 1.
    Iota,
    /// Elementwise, on inputs of the node's own shape.
    Apply(Function),
    /// Reduces these axes, which are sorted. They stay, with size 1.
    Reduce(Reduction, Vec<usize>),
    Move(Movement),
    /// Puts the input at the window's positions, and the number everywhere else. With a step of 1
    /// and no shear, the window may reach outside the result.
    Pad(Window, Number),
    /// Multiplies `[.., M, K]` by `[.., K, N]`, with equal leading axes. The result has the operands' accumulator type.
    Matmul,
    /// Joins its inputs along an axis.
    Concat(usize),
    /// Takes `[source, indices]`, and each index replaces the position along the axis. An index that is out of range
    /// counts as the last position, in `Scatter` too.
    Gather(usize),
    /// Takes `[base, indices, source]`, and puts each element of the source where `Gather` would read it.
    /// In a legal graph, it overwrites its base, which is a `Copy` unless the scatter writes a storage in place.
    Scatter(usize, ScatterMode),
    /// One part of a convolution, from the other two in their order.
    Convolve(Part, Rc<Convolution>),
    /// Gives its input, with no gradient.
    Detach,
    /// The first input, with the gradient of the second, which is the same function written another way.
    CustomGradient,
    /// Stands for the gradient of its first input while a user's backward function is built. It also takes that
    /// function's sources, so that it stays inside any loop in which they vary.
    Cotangent,
    /// Takes a `Cotangent`, some sources, and the gradient that each has from it. It is only ever an equivalent.
    Pullback,
    /// The first input, which a routine computes. The second is its definition, for the interpreter and for gradients.
    Defined,
    /// The first input, a matmul that is best computed in the order in which the second lies in memory.
    LayoutLike,
    /// Computes its input into memory of its own.
    Copy,
    /// `[.., N, H, W, C]` as a matrix of output pixels by channels and window positions, or as its transpose.
    /// It is implicit: a matmul reads it as its left operand, and nothing stores it.
    Im2col {
        axes: Rc<[WindowAxis; 2]>,
        is_transposed: bool,
        /// Whether the window positions come first instead, so that neighbouring features are channels.
        is_channels_last: bool,
    },
    /// A split-K matmul: each position of the first axis sums only its own range of K, which is `piece` long.
    SplitKMatmul {
        piece: i64,
    },
    /// Takes a quantised weight's tables, and gives its stored lines as floats, with their padding.
    Dequantize(Quantization),
    /// Multiplies `[M, K]` by a weight's `[words, N]` of codes, where K is whole groups. Further inputs are matrices too.
    ///
    /// - A left operand of `bf16` is followed by the codes and the weight's `[groups, N]` of scales.
    /// - One of signed bytes, held as `u8`, is also followed by its own `[M, groups]` of scales and of corrections,
    ///   as `RoundGroups` gives them.
    /// - Filters multiply the im2col of unsigned bytes into `i32`s, and are followed by their `[1, N]` of sums.
    QuantizedMatmul(Quantization),
    /// A tuple of the routine's results.
    Opaque(Rc<Opaque>),
    /// A tuple of the loop's results.
    Scan(Rc<Scan>),
    /// One member of a tuple. Nothing else takes a tuple as its input.
    Result(usize),
    /// A carry or an element, in a loop's body while that is being built. An element's input is its sequence.
    Placeholder,
}

impl Op {
    pub(crate) fn is_matmul(&self) -> bool {
        matches!(self, Op::Matmul | Op::SplitKMatmul { .. } | Op::QuantizedMatmul(_))
    }

    pub(crate) fn is_tuple(&self) -> bool {
        matches!(self, Op::Opaque(_) | Op::Scan(_))
    }

    /// Whether the result is complete only in memory, so that nothing can be fused after it.
    pub(crate) fn is_assembled(&self) -> bool {
        matches!(self, Op::Concat(_) | Op::Scatter(..) | Op::Opaque(_) | Op::Scan(_) | Op::Result(_))
    }

    /// Whether the result cannot be computed one element at a time.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self, Op::Reduce(..)) || self.is_matmul() || self.is_assembled()
    }

    /// Whether the input at `position` must be in memory, or be a view of something that is.
    pub(crate) fn needs_in_memory(&self, position: usize) -> bool {
        match self {
            Op::Concat(_) | Op::Opaque(_) | Op::Scan(_) => true,
            Op::Gather(_) => position == 1,
            Op::Scatter(..) => position < 2,
            _ => self.is_matmul(),
        }
    }
}

/// A tuple has no elements of its own, and `Graph::result_type` gives the types of its members.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub shape: Vec<Size>,
    pub dtype: DType,
}

impl Node {
    /// Whether the node rounds to a narrow float. That is done to store the result, so it is never computed twice.
    pub(crate) fn narrows(&self) -> bool {
        self.op == Op::Apply(Function::Cast) && self.dtype != self.dtype.loaded()
    }

    pub fn ty(&self) -> Type {
        Type { shape: self.shape.clone(), dtype: self.dtype }
    }

    /// The node's inputs, without the definitions and equivalents that only autodiff and the interpreter read.
    pub(crate) fn needed(&self) -> &[Value] {
        match &self.op {
            Op::CustomGradient | Op::Cotangent | Op::Defined => &self.inputs[..1],
            Op::Opaque(opaque) => &self.inputs[..opaque.operands],
            _ => &self.inputs,
        }
    }
}
