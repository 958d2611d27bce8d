//! Where the elements of a product's operands lie.

use super::{Ahead, PANEL, Patches, pack};
use crate::lanes::Bf16;
use crate::simd::Vector;
use std::ops::Range;

/// Where an axis's elements lie: number `i` is at `i / 16 * panel + i % 16 * element`.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    pub(super) panel: usize,
    pub(super) element: usize,
}

impl Stride {
    #[inline(always)]
    pub fn new(panel: isize, element: isize) -> Stride {
        Stride { panel: panel as usize, element: element as usize }
    }

    #[inline(always)]
    pub(super) fn even(element: usize) -> Stride {
        Stride { panel: PANEL * element, element }
    }

    #[inline(always)]
    pub(super) fn offset(self, index: usize) -> usize {
        index / PANEL * self.panel + index % PANEL * self.element
    }

    #[inline(always)]
    pub(super) fn is_even(self) -> bool {
        self.panel == PANEL * self.element
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Matrix<T = f32> {
    pub data: *const T,
    pub rows: Stride,
    pub columns: Stride,
}

impl<T> Matrix<T> {
    #[inline(always)]
    pub(super) fn at(&self, row: usize, column: usize) -> *const T {
        self.data.wrapping_add(self.rows.offset(row) + self.columns.offset(column))
    }

    #[inline(always)]
    fn moved(self, offset: isize) -> Self {
        Matrix { data: self.data.wrapping_offset(offset), ..self }
    }

    /// Lists the lines of a block, if it has them whole.
    #[inline(always)]
    pub(super) fn list(&self, rows: Range<usize>, columns: Range<usize>, ahead: &mut Ahead) {
        let (along, across, lines, others) = match (self.rows.element, self.columns.element) {
            (_, 1) => (self.columns, self.rows, columns, rows),
            (1, _) => (self.rows, self.columns, rows, columns),
            _ => return,
        };
        let first = |line: usize| self.data.wrapping_add(along.offset(line) + across.offset(others.start));
        if across.is_even() {
            lines.step_by(PANEL).for_each(|line| ahead.list_apart(first(line), across.element, others.len()));
        }
    }
}

#[derive(Clone, Copy)]
pub enum Left {
    Matrix(Matrix),
    Patches(Patches),
}

impl Left {
    #[inline(always)]
    pub(super) fn moved(self, offset: isize) -> Left {
        match self {
            Left::Matrix(matrix) => Left::Matrix(matrix.moved(offset)),
            Left::Patches(own) => Left::Patches(Patches { data: own.data.wrapping_offset(offset), ..own }),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Right {
    F32(Matrix),
    Bf16(Matrix<Bf16>),
}

impl Right {
    #[inline(always)]
    pub(super) fn moved(self, offset: isize) -> Right {
        match self {
            Right::F32(matrix) => Right::F32(matrix.moved(offset)),
            Right::Bf16(matrix) => Right::Bf16(matrix.moved(offset)),
        }
    }

    /// The matrix, if the register tile can read so many columns of it in place.
    #[inline(always)]
    pub(super) fn in_place(&self, columns: usize, is_padded: bool) -> Option<&Matrix> {
        let Right::F32(own) = self else { return None };
        ((is_padded || columns.is_multiple_of(PANEL)) && own.columns.element == 1 && own.rows.is_even()).then_some(own)
    }

    /// # Safety
    /// As for `pack::panel`.
    #[inline(always)]
    pub(super) unsafe fn pack_panel<V: Vector>(&self, rows: Range<usize>, columns: Range<usize>, target: *mut f32) {
        match self {
            Right::F32(matrix) => unsafe { pack::panel::<V, _>(matrix, rows, columns, target) },
            Right::Bf16(matrix) => unsafe { pack::panel::<V, _>(matrix, rows, columns, target) },
        }
    }

    #[inline(always)]
    pub(super) fn list(&self, rows: Range<usize>, columns: Range<usize>, ahead: &mut Ahead) {
        match self {
            Right::F32(matrix) => matrix.list(rows, columns, ahead),
            Right::Bf16(matrix) => matrix.list(rows, columns, ahead),
        }
    }
}
