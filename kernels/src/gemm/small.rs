//! Matmuls so small that they are compiled for their own sizes, in the user's crate.

use super::epilogue::Block;
use super::matmul::Matmul;
use super::microkernel::{self, LhsStrides, MAX_STRIP, Operands, Target};
use super::operands::{Lhs, Rhs};
use crate::call::Call;
use crate::dispatch::Routine;
use crate::simd::Vector;
use tensor_abi::PANEL;

impl Matmul {
    /// Computes a matmul of a few rows on the first thread, inlined so that its sizes are constants.
    ///
    /// # Safety
    /// As for `run`, with `Code` as the epilogue, and without scratch. There is one batch of `ROWS <= 3` rows, `lhs` is an
    /// evenly strided matrix, and `rhs` has evenly strided rows of whole, contiguous panels of `f32`.
    #[inline(always)]
    pub unsafe fn run_small<V: Vector, Code: Routine<Block>, const ROWS: usize>(&self, call: &Call) {
        debug_assert!(self.is_small(ROWS), "a matmul does not suit `run_small`");
        let (Lhs::Matrix(lhs), Rhs::F32(rhs), 0) = (&self.lhs, &self.rhs, call.thread) else { return };
        let mut sums = core::mem::MaybeUninit::<[[f32; MAX_STRIP * PANEL]; ROWS]>::uninit();
        let (values, pitch) = (sums.as_mut_ptr().cast::<f32>(), MAX_STRIP * PANEL);
        let mut column = 0;
        while column < self.n {
            let panels = microkernel::strip_panels::<V>(ROWS).min((self.n - column).div_ceil(PANEL));
            let operands = Operands { lhs: lhs.data, rhs: rhs.panels(0, column), k: self.k };
            let strides = LhsStrides { row: lhs.rows.element, k: lhs.columns.element };
            let target = Target { first: values, pitch, adds: false };
            let panels = unsafe { microkernel::multiply_interleaved::<V, ROWS>(panels, &operands, strides, target) };
            let end = self.n.min(column + panels * PANEL);
            let (rows, columns) = (0..ROWS as isize, column as isize..end as isize);
            unsafe { Code::run::<V>(&Block { call: *call, batch: 0, rows, columns, values, pitch: pitch as isize }) };
            column = end;
        }
    }

    /// This is inlined so that it folds to nothing where the sizes are constants.
    #[inline(always)]
    fn is_small(&self, rows: usize) -> bool {
        let (Lhs::Matrix(lhs), Some(_)) = (&self.lhs, self.rhs.in_place(self.n, self.rhs_padded)) else { return false };
        self.batches == 1 && self.m == rows && lhs.rows.is_even() && lhs.columns.is_even()
    }
}
