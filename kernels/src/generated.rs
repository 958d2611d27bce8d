//! The names that generated code uses, for it to import all at once.

pub use crate::attention::{
    Attention, CachedAttention, Dropout, Rows, attention_scratch_bytes, cached_attention_scratch_bytes,
};
pub use crate::call::{Call, Kernel, Place, spans};
pub use crate::cutoff::Cutoff;
pub use crate::dispatch::{Dispatch, Routine};
pub use crate::foreign;
pub use crate::gemm::{
    Batch, Block, Epilogue, FilterMatmul, GroupedMatmul, Im2col, Lhs, Matmul, MatmulBounds, Matrix, PrefetchQueue, Rhs,
    RoundGroups, Stride, WindowAxis, matmul_scratch_bytes, quantized_scratch_bytes,
};
pub use crate::lanes::{
    Bf16, broadcast, element, fill_rest, finish_streaming, fold, from_fn, gather, load, load_ahead, load_clamped,
    progression, scatter, store, stream, sweep,
};
pub use crate::math::{self, splat_u32};
pub use crate::outlined;
pub use crate::program::{Guard, Program, Setup, Step};
pub use crate::ranges::larger;
pub use crate::simd::Vector;
pub use crate::sort::Sort;

/// The dividend must not be negative, which makes the division cheaper.
#[inline(always)]
pub fn quotient(dividend: isize, divisor: isize) -> isize {
    (dividend as usize / divisor as usize) as isize
}

/// The dividend must not be negative.
#[inline(always)]
pub fn remainder(dividend: isize, divisor: isize) -> isize {
    (dividend as usize % divisor as usize) as isize
}

#[inline(always)]
pub fn floor_quotient(dividend: isize, divisor: isize) -> isize {
    dividend.div_euclid(divisor)
}

#[inline(always)]
pub fn floor_remainder(dividend: isize, divisor: isize) -> isize {
    dividend.rem_euclid(divisor)
}

/// An index as conditions compare it, so that a negative one is above every size.
#[inline(always)]
pub fn wrapped(index: isize) -> u32 {
    index as u32
}

/// The nearest value in `0..extent`.
#[inline(always)]
pub fn clamp(index: isize, extent: isize) -> isize {
    index.min(extent - 1).max(0)
}

/// An element of `indices`, or the last position in `0..extent` if it lies beyond that.
///
/// # Safety
/// The element is readable.
#[inline(always)]
pub unsafe fn lookup(indices: *const u32, at: isize, extent: isize) -> isize {
    // An `isize` of 32 bits would make a large index negative.
    (unsafe { *indices.offset(at) } as usize).min(extent as usize - 1) as isize
}
