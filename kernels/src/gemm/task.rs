//! What a routine for products is given, and how it hands sums to the epilogue.

use super::blocked::DIRECT;
use super::{Ahead, Batch, Batches, Block, Epilogue, Left, Product, Right};
use crate::call::Call;
use std::ops::Range;

pub struct Task {
    pub product: Product,
    pub call: Call,
    pub batches: Batches,
    pub epilogue: &'static Epilogue,
    /// Batches, rows and columns, in place of this thread's share.
    pub part: Option<[Range<usize>; 3]>,
}

impl Task {
    /// One batch's operands, and its part of their depth.
    ///
    /// # Safety
    /// As for `Product::run`, here and below.
    #[inline(always)]
    pub unsafe fn operands(&self, batch: usize) -> (Left, Right, Range<usize>) {
        let Batch { offsets, depth } = unsafe { (self.batches)(&self.call, batch as isize) };
        let Product { lhs, rhs, .. } = self.product;
        (lhs.moved(offsets[0]), rhs.moved(offsets[1]), depth.start as usize..depth.end as usize)
    }

    #[cold]
    pub unsafe fn run_directly(&self, part: [Range<usize>; 3]) {
        unsafe { DIRECT.run(self.call.isa, &Task { part: Some(part), ..*self }) }
    }

    /// Gives the epilogue a block of sums, whose rows are `pitch` floats apart.
    #[inline(always)]
    pub unsafe fn finish(
        &self,
        batch: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        values: *const f32,
        pitch: usize,
    ) {
        let block = Block {
            call: self.call,
            batch: batch as isize,
            rows: signed(rows),
            columns: signed(columns),
            values,
            stride: pitch as isize,
        };
        unsafe { self.epilogue.code.run(self.call.isa, &block) }
    }

    /// Lists what `finish` will touch.
    #[inline(always)]
    pub unsafe fn list_footprint(&self, batch: usize, rows: Range<usize>, columns: Range<usize>, ahead: &mut Ahead) {
        unsafe { (self.epilogue.footprint)(&self.call, batch as isize, signed(rows), signed(columns), ahead) }
    }
}

#[inline(always)]
fn signed(range: Range<usize>) -> Range<isize> {
    range.start as isize..range.end as isize
}
