//! Matmuls that may round their operands to `bf16`, on the units that multiply those faster than floats.
//!
//! Both operands stay as they are in memory, and are rounded as a block of them is packed.

#[cfg(test)]
pub(super) mod model;
mod pack;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use super::MatmulBounds;
use super::matmul::Matmul;
use super::operands::{Lhs, Matrix, Rhs};
use super::partition::{Axis, Grid};
use super::task::{BatchTask, Task};
use crate::amx::{Product, ROW_BYTES, TilePair, Tiles, WHOLE, multiply_square};
use crate::ranges::{even_piece, pieces, smaller};
use crate::scratch::regions;
use crate::simd::Vector;
use core::marker::PhantomData;
use pack::pack;
use tensor_abi::PANEL;

/// Results are computed in squares with this side, over steps of as many terms.
const SIDE: usize = 2 * PANEL;
/// A tile has 16 rows or columns by one step, in words. A word holds terms `k` and `k + 16`.
const TILE_WORDS: usize = PANEL * PANEL;
/// A strip of the right operand over so many terms stays in the first-level cache.
const BLOCK_TERMS: usize = 512;
/// A block has at most so many rows, and so many columns keep their sums between blocks of terms.
const BLOCK_SIDE: usize = 384;

/// Only the table of microkernels names an implementing type, beside the features that its instructions need.
pub trait Unit {
    /// It has a panel's lanes.
    type V: Vector;
    /// With fewer rows, columns or terms, packing could take longer than the unit saves.
    const SHORTEST_SIDE: usize;

    /// # Safety
    /// The machine has the unit.
    unsafe fn start() -> Self;

    /// Rounds both to the nearest `bf16`, and puts them in the halves of each lane.
    fn pairs(low: Self::V, high: Self::V) -> Self::V;

    /// Adds to a dense square of sums, which start at zero unless `adds`. Each operand has two tiles for each step: the left
    /// one's have a row's words together, and the right one's have one word of every column together.
    ///
    /// # Safety
    /// The operands are readable, and the sums readable and writable.
    unsafe fn multiply(&mut self, operands: [*const f32; 2], steps: usize, sums: *mut f32, adds: bool);

    /// Runs `work`, which must be `#[inline(always)]`, as a function of its own with the unit's instructions.
    fn apart(work: impl FnOnce());
}

/// Multiplies on AMX, and packs as `U` does.
pub struct OnTiles<T, U>(T, PhantomData<U>);

impl<T: Tiles, U: Unit> Unit for OnTiles<T, U> {
    type V = U::V;
    const SHORTEST_SIDE: usize = 48;

    #[inline(always)]
    unsafe fn start() -> Self {
        OnTiles(unsafe { T::configure([WHOLE; 8]) }, PhantomData)
    }

    #[inline(always)]
    fn pairs(low: U::V, high: U::V) -> U::V {
        U::pairs(low, high)
    }

    #[inline(always)]
    unsafe fn multiply(&mut self, [lhs, rhs]: [*const f32; 2], steps: usize, sums: *mut f32, adds: bool) {
        let pair = |operand: *const f32, step: usize| TilePair {
            first: operand.wrapping_add(2 * step * TILE_WORDS).cast(),
            second: 4 * TILE_WORDS,
            stride: ROW_BYTES,
        };
        let steps = (0..steps).map(|step| (pair(lhs, step), pair(rhs, step)));
        unsafe { multiply_square(&mut self.0, Product::Bf16, steps, (sums, SIDE, adds)) }
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        U::apart(work);
    }
}

/// `Unit::multiply` in vectors, where `dot` adds both products of each lane's halves.
///
/// # Safety
/// As for `Unit::multiply`.
#[inline(always)]
unsafe fn multiply_in_vectors<V: Vector>(
    [lhs, rhs]: [*const f32; 2],
    steps: usize,
    (sums, adds): (*mut f32, bool),
    dot: impl Fn(V, V, V) -> V,
) {
    const ROWS: usize = 8;
    for first in (0..SIDE).step_by(ROWS) {
        let place = |row: usize, half: usize| sums.wrapping_add((first + row) * SIDE + half * PANEL);
        let mut totals = [[V::splat(0.0); 2]; ROWS];
        unsafe {
            if adds {
                for (row, totals) in totals.iter_mut().enumerate() {
                    *totals = [V::load(place(row, 0)), V::load(place(row, 1))];
                }
            }
            for step in 0..steps {
                let (lhs, rhs) = (lhs.add(2 * step * TILE_WORDS + first * PANEL), rhs.add(2 * step * TILE_WORDS));
                for word in 0..PANEL {
                    let columns = [V::load(rhs.add(word * PANEL)), V::load(rhs.add(TILE_WORDS + word * PANEL))];
                    for (row, totals) in totals.iter_mut().enumerate() {
                        let terms = V::splat(*lhs.add(row * PANEL + word));
                        *totals = [dot(totals[0], terms, columns[0]), dot(totals[1], terms, columns[1])];
                    }
                }
            }
            for (row, totals) in totals.iter().enumerate() {
                totals[0].store(place(row, 0));
                totals[1].store(place(row, 1));
            }
        }
    }
}

regions! {
    /// The operands' regions hold words of two terms.
    Buffers {
        lhs,
        rhs,
        sums,
    }
}

impl Buffers<usize> {
    const fn lengths(MatmulBounds { m, k, n, .. }: MatmulBounds) -> Self {
        let (rows, columns) =
            (smaller(m.next_multiple_of(SIDE), BLOCK_SIDE), smaller(n.next_multiple_of(SIDE), BLOCK_SIDE));
        let words = smaller(k.next_multiple_of(SIDE), BLOCK_TERMS) / 2;
        Buffers {
            lhs: rows * words,
            rhs: SIDE * words,
            sums: if k > BLOCK_TERMS { rows * columns } else { SIDE * SIDE },
        }
    }
}

pub const fn scratch_bytes(bounds: MatmulBounds) -> usize {
    if bounds.may_round && bounds.kernel_area == 0 { Buffers::lengths(bounds).bytes() } else { 0 }
}

/// Whether the unit would be quicker than floats. Convolutions stay with those, which have Winograd's algorithm.
pub fn suits<U: Unit>(matmul: &Matmul) -> bool {
    matches!(matmul.lhs, Lhs::Matrix(_)) && matmul.m.min(matmul.n).min(matmul.k) >= U::SHORTEST_SIDE
}

/// # Safety
/// The task is valid and has no `part`. Its matmul may round, and its left operand is a matrix. Each batch's terms start at
/// a whole panel, and the machine has the unit.
pub unsafe fn run<U: Unit>(task: &Task) {
    let Matmul { batches, m, k, n, .. } = task.matmul;
    let axis = |size: usize| Axis { size, unit: SIDE, least: BLOCK_SIDE };
    let grid = Grid { batches, rows: axis(m), columns: axis(n), cost: k };
    let buffers = Buffers::lengths(task.matmul.bounds()).take(task.call.scratch);
    for part in grid.parts(&task.call) {
        let height = even_piece(part.rows.len(), BLOCK_SIDE, SIDE);
        let width = if k > BLOCK_TERMS { even_piece(part.columns.len(), BLOCK_SIDE, SIDE) } else { n };
        for batch in part.batches {
            let batch = unsafe { task.batch(batch) };
            for rows in pieces(part.rows.clone(), height) {
                for columns in pieces(part.columns.clone(), width) {
                    U::apart(
                        #[inline(always)]
                        || unsafe { multiply_block::<U>(&batch, [rows.clone(), columns], buffers) },
                    );
                }
            }
        }
    }
}

/// # Safety
/// As for `run`. The block is this thread's to write, and the buffers were taken for its size.
#[inline(always)]
unsafe fn multiply_block<U: Unit>(batch: &BatchTask, [rows, columns]: [core::ops::Range<usize>; 2], buffers: Buffers) {
    let Lhs::Matrix(lhs) = &batch.lhs else { unreachable!("a convolution does not suit these units") };
    debug_assert!(batch.k.start.is_multiple_of(PANEL));
    let (mut unit, keeps_sums) = (unsafe { U::start() }, batch.k.len() > BLOCK_TERMS);
    for k in pieces(batch.k.clone(), even_piece(batch.k.len(), BLOCK_TERMS, SIDE)) {
        let steps = k.len().div_ceil(SIDE);
        let (words, mut squares) = (2 * steps * TILE_WORDS, 0..);
        let strips =
            || pieces(rows.clone(), SIDE).enumerate().map(|(at, strip)| (strip, buffers.lhs.span(at * words, words)));
        for (strip, target) in strips() {
            unsafe { pack::<U, _>(lhs, strip, k.clone(), true, target) };
        }
        for columns in pieces(columns.clone(), SIDE) {
            let right = buffers.rhs.span(0, words);
            unsafe {
                match batch.rhs {
                    Rhs::F32(rhs) => pack::<U, _>(&transposed(rhs), columns.clone(), k.clone(), false, right),
                    Rhs::Bf16(rhs) => pack::<U, _>(&transposed(rhs), columns.clone(), k.clone(), false, right),
                }
                for ((rows, left), square) in strips().zip(&mut squares) {
                    let sums = buffers.sums.span(usize::from(keeps_sums) * square * SIDE * SIDE, SIDE * SIDE);
                    unit.multiply([left, right], steps, sums, k.start > batch.k.start);
                    if k.end == batch.k.end {
                        batch.finish(rows, columns.clone(), sums, SIDE);
                    }
                }
            }
        }
    }
}

fn transposed<T>(Matrix { data, rows, columns }: Matrix<T>) -> Matrix<T> {
    Matrix { data, rows: columns, columns: rows }
}
