//! How generated code describes a matmul.

use super::operands::{Lhs, Rhs};
use crate::call::Call;
use core::ops::Range;

/// `batches` products of `m × k` by `k × n`. No size is zero.
#[derive(Clone, Copy)]
pub struct Matmul {
    pub batches: usize,
    pub m: usize,
    /// The most that a batch sums over. With split-K, each batch has its own part of a longer axis.
    pub k: usize,
    pub n: usize,
    pub lhs: Lhs,
    pub rhs: Rhs,
    /// Whether the last panel of `rhs` can be read whole.
    pub rhs_padded: bool,
    /// Whether the operands may be rounded to `bf16`.
    pub may_round: bool,
}

/// The largest sizes that a matmul has in any call.
#[derive(Clone, Copy, Debug)]
pub struct MatmulBounds {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    /// A convolution's kernel height times its kernel width. It is zero if the left operand is a matrix.
    pub kernel_area: usize,
    pub may_round: bool,
}

/// How far one batch's operands lie from their `data`, in elements, and the part of k that it sums.
pub struct Batch {
    pub lhs_offset: isize,
    pub rhs_offset: isize,
    pub k: Range<isize>,
}

/// Describes the batch with a given number.
pub type Batches = unsafe fn(&Call, isize) -> Batch;

impl Matmul {
    /// The tightest bounds that this matmul is within.
    #[inline(always)]
    pub(super) fn bounds(&self) -> MatmulBounds {
        let kernel_area = if let Lhs::Im2col(image) = &self.lhs { image.kernel_area() } else { 0 };
        MatmulBounds { m: self.m, k: self.k, n: self.n, kernel_area, may_round: self.may_round }
    }
}
