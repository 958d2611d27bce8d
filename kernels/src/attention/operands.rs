//! How generated code describes attention.

use crate::gemm::Strided;
use core::ops::Range;

/// No size is zero, and `heads` is a multiple of `key_heads`.
#[derive(Clone, Copy)]
pub struct Attention {
    pub batches: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
    pub value_width: usize,
    pub scale: f32,
    /// Query `i` sees the keys up to this plus `i`.
    pub diagonal: usize,
    pub dropout: Option<Dropout>,
    pub query: Rows,
    pub key: Rows,
    pub value: Rows,
    /// This is added to the scores.
    pub mask: Rows,
    /// The result, or in the backward pass its gradient.
    pub output: Rows,
    /// For each query, the logarithm of its softmax's denominator in two parts: the largest score, or infinity for a fully
    /// masked row, and the rest. Their sum would lose the rest beside a score such as -1e9.
    pub log_sum_exp: Rows,
    /// For each query, the dot product of its result and that result's gradient.
    pub delta: Rows,
    pub query_gradient: Rows,
    pub key_gradient: Rows,
    pub value_gradient: Rows,
}

impl Attention {
    /// How many of `keys` a query sees. They are the first.
    #[inline(always)]
    pub(super) fn visible(&self, query: usize, keys: &Range<usize>) -> usize {
        self.diagonal.saturating_add(query + 1).min(keys.end).saturating_sub(keys.start)
    }

    /// The position of a query's first weight, as `Dropout` counts them.
    #[inline(always)]
    pub(super) fn first_weight(&self, batch: usize, head: usize, query: usize) -> usize {
        ((batch * self.heads + head) * self.queries + query) * self.keys
    }
}

/// Keeps a weight if `math::uniform` of its position in `[batches, heads, queries, keys]` is at least `probability`.
#[derive(Clone, Copy)]
pub struct Dropout {
    pub key: [u32; 2],
    pub probability: f32,
    /// What the weights that are kept are multiplied by.
    pub factor: f32,
}

/// A tensor of batches, heads and rows, with each row's elements side by side. Strides count floats.
#[derive(Clone, Copy)]
pub struct Rows {
    pub data: *mut f32,
    pub batch_stride: isize,
    pub head_stride: isize,
    pub row_stride: isize,
}

impl Rows {
    /// This stands for a tensor that is not there, or a result that nothing needs.
    pub const NONE: Rows = Rows { data: core::ptr::null_mut(), batch_stride: 0, head_stride: 0, row_stride: 0 };

    #[inline(always)]
    pub(super) fn is_present(&self) -> bool {
        !self.data.is_null()
    }

    #[inline(always)]
    pub(super) fn head(self, batch: usize, head: usize) -> Head {
        let offset = batch as isize * self.batch_stride + head as isize * self.head_stride;
        Head { first: self.data.wrapping_offset(offset), stride: self.row_stride as usize }
    }
}

/// The rows of one head.
#[derive(Clone, Copy)]
pub(super) struct Head {
    first: *mut f32,
    pub stride: usize,
}

impl Head {
    #[inline(always)]
    pub fn row(self, row: usize) -> *mut f32 {
        self.first.wrapping_add(row * self.stride)
    }

    /// The matrix of the rows from `row` on.
    #[inline(always)]
    pub fn from(self, row: usize) -> Strided {
        Strided::row_major(self.row(row), self.stride)
    }
}
