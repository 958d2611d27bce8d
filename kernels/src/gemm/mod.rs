//! Matrix products. Results leave in cache-sized blocks through an epilogue, which stores them.
//!
//! One routine serves products, convolutions and their gradients: operands whose layout the
//! register tile cannot read are repacked, a block at a time. Each result is summed in an order that
//! depends on the depth alone, so the number of threads never changes a bit.

mod blocked;
mod pack;
mod panels;
mod patches;
#[cfg(test)]
mod tests;
mod thin;
mod tile;

use crate::dispatch::{Dispatch, Routine};
use crate::program::Call;
use crate::simd::Vector;
pub use blocked::scratch_floats;
pub(crate) use panels::{Panels, Strided, multiply_panels};
pub use patches::{Patches, Slide};
use std::ops::Range;
use tile::Operands;

/// Packed weights keep this many neighbouring columns together.
pub const PANEL: usize = 16;
/// The most panels side by side in one tile.
const MAX_STRIP: usize = 4;

/// Where an axis's elements lie: number `i` is at `i / 16 * panel + i % 16 * element`.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    panel: usize,
    element: usize,
}

impl Stride {
    #[inline(always)]
    pub fn new(panel: isize, element: isize) -> Stride {
        Stride { panel: panel as usize, element: element as usize }
    }

    #[inline(always)]
    fn offset(self, index: usize) -> usize {
        index / PANEL * self.panel + index % PANEL * self.element
    }

    #[inline(always)]
    fn is_even(self) -> bool {
        self.panel == PANEL * self.element
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub data: *const f32,
    pub rows: Stride,
    pub columns: Stride,
}

impl Matrix {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *const f32 {
        self.data.wrapping_add(self.rows.offset(row) + self.columns.offset(column))
    }
}

#[derive(Clone, Copy)]
pub enum Left {
    Matrix(Matrix),
    Patches(Patches),
}

/// `batches` products of `rows × depth` by `depth × columns`. No size is zero.
#[derive(Clone, Copy)]
pub struct Product {
    pub batches: usize,
    pub rows: usize,
    /// The most that a batch sums over.
    pub depth: usize,
    pub columns: usize,
    pub lhs: Left,
    pub rhs: Matrix,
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
        unsafe { V::load(self.values.offset((row - self.rows.start) * self.stride + column - self.columns.start)) }
    }
}

/// How far one batch's operands lie from their `data`, in floats, and its part of their depth.
pub struct Batch {
    pub offsets: [isize; 2],
    pub depth: Range<isize>,
}

pub type Batches = unsafe fn(&Call, isize) -> Batch;

impl Product {
    /// Computes this thread's share, in code that is compiled once, in this crate.
    ///
    /// # Safety
    /// Every element of both operands is readable, `call` has `scratch_floats` of scratch, and the
    /// epilogue accepts any block of the result.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call, batches: Batches, epilogue: &'static Dispatch<Block>) {
        static BLOCKED: Dispatch<blocked::Task> = Dispatch::of::<blocked::Task>();
        unsafe { BLOCKED.run(call.isa, &blocked::Task { product: *self, call: *call, batches, epilogue }) }
    }

    /// Computes a product of a few rows on the first thread, inlined so that its sizes are constants.
    ///
    /// # Safety
    /// As for `run`, without scratch. There is one batch of `ROWS <= 3` rows, `lhs` is an evenly strided matrix,
    /// and `rhs` has evenly strided rows of whole, contiguous panels.
    #[inline(always)]
    pub unsafe fn run_small<V: Vector, Epilogue: Routine<Block>, const ROWS: usize>(&self, call: &Call) {
        let (Left::Matrix(lhs), 0) = (&self.lhs, call.thread) else { return };
        let mut sums = std::mem::MaybeUninit::<[[f32; MAX_STRIP * PANEL]; ROWS]>::uninit();
        let (values, stride) = (sums.as_mut_ptr().cast::<f32>(), MAX_STRIP * PANEL);
        let mut column = 0;
        while column < self.columns {
            let panels = tile::strip_panels::<V>(ROWS).min((self.columns - column).div_ceil(PANEL));
            let operands = Operands {
                lhs: lhs.data,
                rhs: self.rhs.at(0, column),
                rhs_panel: self.rhs.columns.panel,
                rhs_step: self.rhs.rows.element,
                depth: self.depth,
            };
            let strides = [lhs.rows.element, lhs.columns.element];
            let panels = unsafe { tile::multiply_interleaved::<V, ROWS>(panels, &operands, strides, values, stride) };
            let end = self.columns.min(column + panels * PANEL);
            let (rows, columns) = (0..ROWS as isize, column as isize..end as isize);
            unsafe {
                Epilogue::run::<V>(&Block { call: *call, batch: 0, rows, columns, values, stride: stride as isize })
            };
            column = end;
        }
    }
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
