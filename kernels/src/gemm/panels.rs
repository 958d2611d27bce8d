//! A product that already fits the caches, for routines that do their own blocking.

use super::tile::{self, Offsets, Operands, Tiles};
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
        let matrix = Matrix { data: self.first, rows: Stride::even(self.row), columns: Stride::even(self.step) };
        for (index, columns) in pieces(0..columns, PANEL).enumerate() {
            unsafe { pack::panel::<V, _>(&matrix, 0..rows, columns, target.add(index * rows * PANEL)) };
        }
        Panels { first: target, panel: rows * PANEL, step: PANEL }
    }
}

/// Several products of one shape.
#[derive(Clone, Copy)]
pub(crate) struct Repeats {
    pub count: usize,
    /// From one product's left operand, right operand and target to the next's.
    pub strides: [usize; 3],
    /// Lines to fetch meanwhile.
    pub ahead: *const [*const u8],
}

struct Job {
    shape: [usize; 3],
    lhs: Strided,
    rhs: Panels,
    target: (*mut f32, usize),
    adds: bool,
    repeats: Repeats,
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
    let once = Repeats { count: 1, strides: [0; 3], ahead: &[] };
    unsafe { multiply_repeatedly(isa, shape, lhs, rhs, target, adds, once) }
}

/// # Safety
/// As for `multiply_panels`, for each of the products, and the list of lines is readable.
#[inline]
pub(crate) unsafe fn multiply_repeatedly(
    isa: Isa,
    shape: [usize; 3],
    lhs: Strided,
    rhs: Panels,
    target: (*mut f32, usize),
    adds: bool,
    repeats: Repeats,
) {
    static MULTIPLY: Dispatch<Job> = Dispatch::of::<Job>();
    unsafe { MULTIPLY.run(isa, &Job { shape, lhs, rhs, target, adds, repeats }) }
}

impl Routine<Job> for Job {
    #[inline(always)]
    unsafe fn run<V: Vector>(job: &Job) {
        let &Job { shape: [rows, depth, columns], lhs, rhs, target: (target, pitch), adds, repeats } = job;
        let Repeats { count, strides, ahead } = repeats;
        let mut ahead = unsafe { &*ahead };
        for repeat in 0..count {
            let [lhs_start, rhs_start, target_start] = strides.map(|stride| repeat * stride);
            for panels in pieces(0..columns.div_ceil(PANEL), tile::strip_panels::<V>(rows)) {
                let operands = Operands {
                    lhs: lhs.first.wrapping_add(lhs_start),
                    rhs: rhs.first.wrapping_add(rhs_start + panels.start * rhs.panel),
                    rhs_panel: rhs.panel,
                    rhs_step: rhs.step,
                    depth,
                };
                let offsets = Offsets::Strided { row: lhs.row, step: lhs.step };
                let target = target.wrapping_add(target_start + panels.start * PANEL);
                let mut tiles = Tiles { operands, offsets, target, pitch, adds, ahead };
                unsafe { tile::multiply::<V>(rows, panels.len(), &mut tiles) };
                ahead = tiles.ahead;
            }
        }
    }
}
