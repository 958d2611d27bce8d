//! A product that already fits the caches, for routines that do their own blocking.

use super::tile::{self, Offsets, Operands};
use super::{Matrix, PANEL, Stride, pack, pieces};
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::simd::Vector;

/// A matrix in which one of the two strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub first: *const f32,
    pub row: usize,
    pub step: usize,
}

/// A right operand whose columns can be read in whole panels.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    pub first: *const f32,
    pub panel: usize,
    pub step: usize,
}

impl Strided {
    /// # Safety
    /// The matrix has that size, and `target` has room for it in whole panels.
    #[inline(always)]
    pub unsafe fn pack<V: Vector>(self, rows: usize, columns: usize, target: *mut f32) -> Panels {
        let even = |element: usize| Stride { panel: PANEL * element, element };
        let matrix = Matrix { data: self.first, rows: even(self.row), columns: even(self.step) };
        for (index, columns) in pieces(0..columns, PANEL).enumerate() {
            unsafe { pack::panel::<V>(&matrix, 0..rows, columns, target.add(index * rows * PANEL)) };
        }
        Panels { first: target, panel: rows * PANEL, step: PANEL }
    }
}

struct Job {
    shape: [usize; 3],
    lhs: Strided,
    rhs: Panels,
    target: (*mut f32, usize),
    adds: bool,
}

/// Writes or adds a product of rows, depth and columns to `target`, which is its first float and its pitch.
///
/// # Safety
/// The operands have those sizes, and the target's rows have room for whole panels.
#[inline]
pub(crate) unsafe fn multiply_panels(
    isa: Isa,
    shape: [usize; 3],
    lhs: Strided,
    rhs: Panels,
    target: (*mut f32, usize),
    adds: bool,
) {
    static MULTIPLY: Dispatch<Job> = Dispatch::of::<Job>();
    unsafe { MULTIPLY.run(isa, &Job { shape, lhs, rhs, target, adds }) }
}

impl Routine<Job> for Job {
    #[inline(always)]
    unsafe fn run<V: Vector>(&Job { shape: [rows, depth, columns], lhs, rhs, target: (target, pitch), adds }: &Job) {
        for panels in pieces(0..columns.div_ceil(PANEL), tile::strip_panels::<V>(rows)) {
            let mut row = 0;
            while row < rows {
                let height = tile::next_height::<V>(rows - row);
                let operands = Operands {
                    lhs: lhs.first.wrapping_add(row * lhs.row),
                    rhs: rhs.first.wrapping_add(panels.start * rhs.panel),
                    rhs_panel: rhs.panel,
                    rhs_step: rhs.step,
                    depth,
                };
                let (offsets, target) = (
                    Offsets::Strided { row: lhs.row, step: lhs.step },
                    target.wrapping_add(row * pitch + panels.start * PANEL),
                );
                unsafe { tile::multiply::<V>((height, panels.len()), &operands, offsets, target, pitch, adds) };
                row += height;
            }
        }
    }
}
