//! A matmul that already fits the caches, for routines that do their own blocking.

use super::microkernel::{self, LhsLayout, LhsStrides, Operands, Panels, Prefetches, Target, Tiles};
use super::operands::{Matrix, Stride};
use super::pack;
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::ranges::pieces;
use crate::scratch::Region;
use crate::simd::Vector;
use tensor_abi::PANEL;

/// A matrix in which one of the two strides is 1. They count floats.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub first: *const f32,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Strided {
    /// A matrix whose rows have their elements side by side.
    #[inline(always)]
    pub fn row_major(first: *const f32, row_stride: usize) -> Strided {
        Strided { first, row_stride, column_stride: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Strided {
        Strided { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// # Safety
    /// The matrix is readable in that size, and `target` has room for it in whole panels.
    #[inline(always)]
    pub unsafe fn pack<V: Vector>(self, rows: usize, columns: usize, target: Region) -> Panels {
        let (row_stride, column_stride) = (Stride::even(self.row_stride), Stride::even(self.column_stride));
        let matrix = Matrix { data: self.first, rows: row_stride, columns: column_stride };
        unsafe { pack::panels::<V, _>(&matrix, 0..rows, 0..columns, target) }
    }
}

/// Writes or adds the product of `m × k` by `k × n` to its target.
#[derive(Clone, Copy)]
pub(crate) struct PanelMatmul {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub lhs: Strided,
    pub rhs: Panels,
    pub target: Target,
}

/// Several matmuls of one shape. The strides count floats from one matmul to the next.
#[derive(Clone, Copy)]
pub(crate) struct Repeats {
    pub count: usize,
    pub lhs_stride: usize,
    pub rhs_stride: usize,
    pub target_stride: usize,
}

impl PanelMatmul {
    /// # Safety
    /// The operands are readable in those sizes, the right one in whole panels. The target overlaps neither. Its rows are
    /// writable in whole panels, and initialised if it `adds`.
    #[inline]
    pub unsafe fn run(self, isa: Isa) {
        unsafe { self.run_repeatedly(isa, Repeats { count: 1, lhs_stride: 0, rhs_stride: 0, target_stride: 0 }, &[]) }
    }

    /// Fetches the cache lines of `prefetches` meanwhile.
    ///
    /// # Safety
    /// As for `run`, for each of the matmuls.
    #[inline]
    pub unsafe fn run_repeatedly(self, isa: Isa, repeats: Repeats, prefetches: &[*const u8]) {
        static MULTIPLY: Dispatch<Job> = Dispatch::of::<Job>();
        debug_assert!(self.n.next_multiple_of(PANEL) <= self.target.pitch, "the target's rows overlap");
        unsafe { MULTIPLY.run(isa, &Job { matmul: self, repeats, prefetches }) }
    }
}

/// The arguments of `PanelMatmul::run_repeatedly`, under its contract.
struct Job {
    matmul: PanelMatmul,
    repeats: Repeats,
    prefetches: *const [*const u8],
}

impl Routine<Job> for Job {
    #[inline(always)]
    unsafe fn run<V: Vector>(job: &Job) {
        let &Job { matmul: PanelMatmul { m, k, n, lhs, rhs, target }, repeats, prefetches } = job;
        let strip = microkernel::strip_panels::<V>(m);
        let mut prefetches =
            Prefetches::spread::<V>(unsafe { &*prefetches }, repeats.count * n.div_ceil(strip * PANEL), m, k);
        for repeat in 0..repeats.count {
            for panels in pieces(0..n.div_ceil(PANEL), strip) {
                let operands = Operands {
                    lhs: lhs.first.wrapping_add(repeat * repeats.lhs_stride),
                    rhs: rhs.moved(repeat * repeats.rhs_stride + panels.start * rhs.panel_stride),
                    k,
                };
                let lhs_layout = LhsLayout::Strided(LhsStrides { row: lhs.row_stride, k: lhs.column_stride });
                let target = target.moved(repeat * repeats.target_stride + panels.start * PANEL);
                let mut tiles = Tiles { operands, lhs_layout, target, prefetches };
                unsafe { microkernel::multiply::<V>(m, panels.len(), &mut tiles) };
                prefetches = tiles.prefetches;
            }
        }
    }
}
