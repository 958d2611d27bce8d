//! Matrix products. Results leave in cache-sized blocks through an epilogue, which stores them.
//!
//! The direct routine serves products, convolutions and their gradients: operands whose layout the
//! register tile cannot read are repacked, a block at a time. Winograd's takes the convolutions that it does
//! more quickly. Each result is summed in an order that depends on the sizes alone, so threads never change a bit.

mod ahead;
mod blocked;
mod operands;
mod pack;
mod panels;
mod patches;
mod share;
mod task;
#[cfg(test)]
mod tests;
mod thin;
mod tile;
mod winograd;

use crate::call::Call;
use crate::dispatch::{Dispatch, Routine};
use crate::simd::Vector;
pub use ahead::Ahead;
pub use operands::{Left, Matrix, Right, Stride};
pub(crate) use panels::{Panels, Strided, multiply_panels};
pub use patches::{Patches, Slide};
use std::ops::Range;
use tile::Operands;

/// Packed weights keep this many neighbouring columns together.
pub const PANEL: usize = 16;
/// The most panels side by side in one tile.
const MAX_STRIP: usize = 4;

/// `batches` products of `rows × depth` by `depth × columns`. No size is zero.
#[derive(Clone, Copy)]
pub struct Product {
    pub batches: usize,
    pub rows: usize,
    /// The most that a batch sums over.
    pub depth: usize,
    pub columns: usize,
    pub lhs: Left,
    pub rhs: Right,
    /// Whether the last panel of `rhs` can be read whole.
    pub rhs_padded: bool,
}

/// Finished sums. `columns` starts at a multiple of 16, and its rows can be read to the next one.
pub struct Block {
    pub call: Call,
    pub batch: isize,
    pub rows: Range<isize>,
    pub columns: Range<isize>,
    values: *const f32,
    stride: isize,
}

impl Block {
    /// # Safety
    /// The position is inside the block, and `column` is a multiple of `V::LANES`.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(&self, row: isize, column: isize) -> V {
        unsafe {
            V::load(crate::lanes::element(
                self.values,
                (row - self.rows.start) * self.stride + column - self.columns.start,
            ))
        }
    }
}

/// How far one batch's operands lie from their `data`, in floats, and its part of their depth.
pub struct Batch {
    pub offsets: [isize; 2],
    pub depth: Range<isize>,
}

pub type Batches = unsafe fn(&Call, isize) -> Batch;

/// What becomes of a product's sums.
pub struct Epilogue {
    pub code: Dispatch<Block>,
    /// Lists the memory that it will touch for a batch's rows and columns.
    pub footprint: unsafe fn(&Call, isize, Range<isize>, Range<isize>, &mut Ahead),
}

impl Product {
    /// Computes this thread's share, in code that is compiled once, in this crate.
    ///
    /// # Safety
    /// Every element of both operands is readable, `call` has `scratch_floats` of scratch, and the
    /// epilogue accepts any block of the result.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call, batches: Batches, epilogue: &'static Epilogue) {
        let routine = winograd::routine_for(self).filter(|_| winograd::is_quicker(self)).unwrap_or(&blocked::DIRECT);
        unsafe { routine.run(call.isa, &task::Task { product: *self, call: *call, batches, epilogue, part: None }) }
    }

    /// Computes a product of a few rows on the first thread, inlined so that its sizes are constants.
    ///
    /// # Safety
    /// As for `run`, without scratch. There is one batch of `ROWS <= 3` rows, `lhs` is an evenly strided matrix,
    /// and `rhs` has evenly strided rows of whole, contiguous panels of `f32`.
    #[inline(always)]
    pub unsafe fn run_small<V: Vector, Code: Routine<Block>, const ROWS: usize>(&self, call: &Call) {
        let (Left::Matrix(lhs), Right::F32(rhs), 0) = (&self.lhs, &self.rhs, call.thread) else { return };
        let mut sums = std::mem::MaybeUninit::<[[f32; MAX_STRIP * PANEL]; ROWS]>::uninit();
        let (values, stride) = (sums.as_mut_ptr().cast::<f32>(), MAX_STRIP * PANEL);
        let mut column = 0;
        while column < self.columns {
            let panels = tile::strip_panels::<V>(ROWS).min((self.columns - column).div_ceil(PANEL));
            let operands = Operands {
                lhs: lhs.data,
                rhs: rhs.at(0, column),
                rhs_panel: rhs.columns.panel,
                rhs_step: rhs.rows.element,
                depth: self.depth,
            };
            let strides = [lhs.rows.element, lhs.columns.element];
            let panels = unsafe { tile::multiply_interleaved::<V, ROWS>(panels, &operands, strides, values, stride) };
            let end = self.columns.min(column + panels * PANEL);
            let (rows, columns) = (0..ROWS as isize, column as isize..end as isize);
            unsafe { Code::run::<V>(&Block { call: *call, batch: 0, rows, columns, values, stride: stride as isize }) };
            column = end;
        }
    }
}

/// The scratch that one thread needs for products of at most these rows, depths and columns. The
/// fourth number counts a convolution's taps, and is zero for a matrix.
pub const fn scratch_floats(mut products: &[[usize; 4]]) -> usize {
    let mut most = 0;
    while let [sizes, rest @ ..] = products {
        most = crate::generated::larger(most, blocked::scratch_floats(*sizes) + winograd::scratch_floats(*sizes));
        products = rest;
    }
    most
}

const fn min(one: usize, other: usize) -> usize {
    if one < other { one } else { other }
}

#[inline(always)]
pub(crate) fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = whole.start;
    std::iter::from_fn(move || {
        let piece = start..whole.end.min(start + length);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
