//! What the compiler, the kernels and the run time must agree on: element types, encodings and sizes.
//!
//! Each has its one definition here. The crate depends on nothing, and has no stable interface.

#![no_std]

pub mod cuda;
mod dtype;
mod encoding;
mod quantization;

pub use cuda::GROUP;
pub use dtype::{DType, Kind};
pub use encoding::{Backend, Encoding};
pub use quantization::{
    Geometry, INTEGER_OFFSET, LARGEST_WEIGHT, Lines, Quantization, SCALES_SUFFIX, SMALLEST_SCALE, Table,
};

/// The most dimensions that a tensor has.
pub const MAX_RANK: usize = 8;

/// The buffer of a call that holds its temporaries.
pub const ARENA: usize = 0;
/// The buffer of 32-bit words that carries a call's scalars in both directions.
pub const WORDS: usize = 1;
/// Allocations, slots and temporaries start on cache lines.
pub const ALIGNMENT: usize = 64;

/// A call's dimensions are the bounded ones and, from this position on, the counters of nested loops.
pub const FIRST_COUNTER: usize = 64;
pub const MAX_DIMS: usize = 128;

/// A packed matrix keeps this many neighbouring columns together. Every vector's lane count divides it.
pub const PANEL: usize = 16;
/// On the CPU, a matmul of up to so many rows streams its right operand once, in any layout.
pub const THIN_ROWS: usize = 4;
/// The side of the output tile of the CPU's Winograd convolution.
pub const WINOGRAD_TILE: usize = 4;
/// The keys in a block of attention on the CPU, whose panels stay in the first-level cache.
pub const ATTENTION_KEYS: usize = 128;

/// Whether the CPU multiplies so many rows by any number of columns as dot products, if both lie along K.
/// The sums must be long enough to repay adding up their lanes.
#[inline(always)]
pub const fn suits_dot_products(rows: usize, k: usize) -> bool {
    rows <= PANEL / 2 && k >= 32 * rows
}
