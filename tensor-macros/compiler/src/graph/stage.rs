//! The stages that a graph passes through, and the operations that each allows.

use super::{Movement, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The graph is as the front end and autodiff build it, which is the same for every target.
    Traced,
    /// Weights have their target's layouts, and nothing is left that serves only differentiation.
    Simplified,
    /// Each value has its order in memory, and convolutions have become matmuls and sums.
    LaidOut,
    /// Every operation is one that a kernel of the target computes, on operands that it can read.
    Legal,
}

impl Stage {
    pub const ALL: [Stage; 4] = [Stage::Traced, Stage::Simplified, Stage::LaidOut, Stage::Legal];

    pub fn allows(self, op: &Op) -> bool {
        match op {
            Op::Detach
            | Op::CustomGradient
            | Op::Cotangent
            | Op::Pullback
            | Op::Defined
            | Op::LayoutLike
            | Op::Move(Movement::Alias)
            | Op::Placeholder => self == Stage::Traced,
            Op::Convolve(..) => self <= Stage::Simplified,
            Op::Dequantize(_) => self >= Stage::Simplified,
            Op::Im2col { .. } | Op::Copy | Op::QuantizedMatmul(_) => self >= Stage::LaidOut,
            Op::SplitKMatmul { .. } => self == Stage::Legal,
            Op::Load(_)
            | Op::Constant(_)
            | Op::Literal(_)
            | Op::Size(_)
            | Op::Iota
            | Op::Apply(_)
            | Op::Reduce(..)
            | Op::Move(_)
            | Op::Pad(..)
            | Op::Matmul
            | Op::Concat(_)
            | Op::Gather(_)
            | Op::Scatter(..)
            | Op::Opaque(_)
            | Op::Scan(_)
            | Op::Result(_) => true,
        }
    }
}
