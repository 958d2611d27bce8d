//! Products of a few rows with a large matrix that is not in panels. They wait on memory, so they read
//! the matrix once, in the order that it lies, and never repack it.

use super::{Matrix, PANEL, pieces};
use crate::lanes::{self, prefetch};
use crate::simd::Vector;
use std::ops::Range;

pub const MAX_ROWS: usize = 4;
/// The most columns in one call.
pub const COLUMNS: usize = 2048;
/// So many runs of the matrix are read side by side.
const STREAMS: usize = 8;

/// Whether `multiply` takes these operands.
#[inline(always)]
pub fn suits(lhs: &Matrix, rhs: &Matrix) -> bool {
    let lies_by_rows = rhs.columns.element == 1 && rhs.rows.element > 4 * PANEL;
    let lies_by_columns = rhs.rows.element == 1 && lhs.columns.element == 1;
    lhs.columns.is_even() && rhs.rows.is_even() && rhs.columns.is_even() && (lies_by_rows || lies_by_columns)
}

/// Writes the sums of each of `rows`, `pitch` floats apart.
///
/// # Safety
/// `suits` holds, the ranges lie inside the operands, and `sums` has room for whole panels.
#[inline(always)]
pub unsafe fn multiply<V: Vector>(
    lhs: &Matrix,
    rhs: &Matrix,
    [rows, depth, columns]: [Range<usize>; 3],
    sums: *mut f32,
    pitch: usize,
) {
    let each_row = || rows.clone().map(|row| (row, sums.wrapping_add((row - rows.start) * pitch)));
    unsafe {
        sums.write_bytes(0, rows.len() * pitch);
        if rhs.rows.element == 1 && lhs.columns.element == 1 {
            for group in pieces(columns.clone(), STREAMS) {
                for (row, sums) in each_row() {
                    let dots = dots::<V>(
                        lhs.at(row, depth.start),
                        runs(rhs.at(depth.start, group.start), rhs.columns.element, group.len()),
                        depth.len(),
                    );
                    sums.add(group.start - columns.start).copy_from_nonoverlapping(dots.as_ptr(), STREAMS);
                }
            }
            return;
        }
        for steps in pieces(depth, STREAMS) {
            for (row, sums) in each_row() {
                let (factors, first) = (lhs.at(row, steps.start), rhs.at(steps.start, columns.start));
                if steps.len() == STREAMS {
                    add_runs::<V, STREAMS>(
                        (factors, lhs.columns.element),
                        (first, rhs.rows.element),
                        sums,
                        columns.len(),
                    );
                    continue;
                }
                for step in 0..steps.len() {
                    let (factor, run) = (factors.add(step * lhs.columns.element), first.add(step * rhs.rows.element));
                    add_runs::<V, 1>((factor, 0), (run, 0), sums, columns.len());
                }
            }
        }
    }
}

/// The starts of `count` runs. The last stands in for any that are missing.
#[inline(always)]
fn runs(first: *const f32, stride: usize, count: usize) -> ([*const f32; STREAMS], usize) {
    (std::array::from_fn(|run| first.wrapping_add(run.min(count - 1) * stride)), stride)
}

#[inline(always)]
unsafe fn dots<V: Vector>(
    vector: *const f32,
    (runs, stride): ([*const f32; STREAMS], usize),
    length: usize,
) -> [f32; STREAMS] {
    let mut sums = [V::splat(0.0); STREAMS];
    lanes::sweep::<V, false>(
        0,
        length as isize,
        #[inline(always)]
        |at, count| unsafe {
            let factor: V = lanes::load(vector.offset(at), count);
            for (sum, run) in sums.iter_mut().zip(runs) {
                prefetch(run.offset(at).wrapping_add(STREAMS * stride));
                *sum = factor.mul_add(lanes::load(run.offset(at), count), *sum);
            }
        },
    );
    let mut dots = [0.0; STREAMS];
    for (dot, sum) in dots.iter_mut().zip(sums) {
        *dot = lanes::first_lane(lanes::fold(sum, V::add));
    }
    dots
}

/// Both operands are a first float and a stride.
#[inline(always)]
unsafe fn add_runs<V: Vector, const RUNS: usize>(
    factors: (*const f32, usize),
    runs: (*const f32, usize),
    sums: *mut f32,
    length: usize,
) {
    let mut splats = [V::splat(0.0); RUNS];
    for (run, splat) in splats.iter_mut().enumerate() {
        *splat = V::splat(unsafe { *factors.0.add(run * factors.1) });
    }
    lanes::sweep::<V, false>(
        0,
        length as isize,
        #[inline(always)]
        |at, count| unsafe {
            let mut sum = V::load(sums.offset(at));
            for (run, factor) in splats.iter().enumerate() {
                let source = runs.0.add(run * runs.1).offset(at);
                prefetch(source.wrapping_add(RUNS * runs.1));
                sum = factor.mul_add(lanes::load(source, count), sum);
            }
            sum.store(sums.offset(at));
        },
    );
}
