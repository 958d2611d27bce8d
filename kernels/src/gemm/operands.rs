//! Where the elements of a matmul's operands lie.

use super::im2col::Im2col;
use super::microkernel::Panels;
use super::prefetch::PrefetchQueue;
use crate::lanes::Bf16;
use core::ops::Range;
use tensor_abi::PANEL;

/// Where an axis's elements lie: number `i` is at `i / PANEL * panel + i % PANEL * element`.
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

    fn is_valid(&self) -> bool {
        !self.data.is_null() && self.data.is_aligned()
    }

    /// Queues the cache lines of a block, if its rows or its columns fill whole lines.
    #[inline(always)]
    pub(super) fn prefetch(&self, rows: Range<usize>, columns: Range<usize>, queue: &mut PrefetchQueue) {
        let (along, across, lines, others) = match (self.rows.element, self.columns.element) {
            (_, 1) => (self.columns, self.rows, columns, rows),
            (1, _) => (self.rows, self.columns, rows, columns),
            _ => return,
        };
        let first = |line: usize| self.data.wrapping_add(along.offset(line) + across.offset(others.start));
        if across.is_even() {
            lines.step_by(PANEL).for_each(|line| queue.push_strided(first(line), across.element, others.len()));
        }
    }
}

impl Matrix {
    /// The panels from this element on, for a matrix that `Rhs::in_place` gave.
    #[inline(always)]
    pub(super) fn panels(&self, row: usize, column: usize) -> Panels {
        Panels { first: self.at(row, column), panel_stride: self.columns.panel, k_stride: self.rows.element }
    }
}

#[derive(Clone, Copy)]
pub enum Lhs {
    Matrix(Matrix),
    Im2col(Im2col),
}

impl Lhs {
    pub(super) fn is_valid(&self) -> bool {
        match self {
            Lhs::Matrix(matrix) => matrix.is_valid(),
            Lhs::Im2col(image) => image.is_valid(),
        }
    }

    #[inline(always)]
    pub(super) fn moved(self, offset: isize) -> Lhs {
        match self {
            Lhs::Matrix(matrix) => Lhs::Matrix(matrix.moved(offset)),
            Lhs::Im2col(image) => Lhs::Im2col(Im2col { data: image.data.wrapping_offset(offset), ..image }),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Rhs {
    F32(Matrix),
    Bf16(Matrix<Bf16>),
}

impl Rhs {
    pub(super) fn is_valid(&self) -> bool {
        match self {
            Rhs::F32(matrix) => matrix.is_valid(),
            Rhs::Bf16(matrix) => matrix.is_valid(),
        }
    }

    #[inline(always)]
    pub(super) fn moved(self, offset: isize) -> Rhs {
        match self {
            Rhs::F32(matrix) => Rhs::F32(matrix.moved(offset)),
            Rhs::Bf16(matrix) => Rhs::Bf16(matrix.moved(offset)),
        }
    }

    /// The rows from `row` on, which is a multiple of `PANEL`.
    #[inline(always)]
    pub(super) fn without_rows_before(self, row: usize) -> Rhs {
        let (Rhs::F32(Matrix { rows, .. }) | Rhs::Bf16(Matrix { rows, .. })) = self;
        self.moved(rows.offset(row) as isize)
    }

    /// The matrix, if the microkernel can read so many columns of it in place.
    #[inline(always)]
    pub(super) fn in_place(&self, columns: usize, is_padded: bool) -> Option<&Matrix> {
        let Rhs::F32(matrix) = self else { return None };
        ((is_padded || columns.is_multiple_of(PANEL)) && matrix.columns.element == 1 && matrix.rows.is_even())
            .then_some(matrix)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, rows: Range<usize>, columns: Range<usize>, queue: &mut PrefetchQueue) {
        match self {
            Rhs::F32(matrix) => matrix.prefetch(rows, columns, queue),
            Rhs::Bf16(matrix) => matrix.prefetch(rows, columns, queue),
        }
    }
}
