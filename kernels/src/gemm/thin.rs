//! Matmuls of a few rows with a large matrix. They wait on memory, so they read the matrix once, in the order that
//! it lies, and never pack it.

use super::operands::Matrix;
use crate::lanes::{self, Stored, prefetch};
use crate::ranges::pieces;
use crate::simd::{MIN_LANES, Vector};
use std::ops::Range;
use tensor_abi::{PANEL, THIN_ROWS};

/// The most columns in one call.
pub const MAX_COLUMNS: usize = 2048;
/// So many runs of the matrix are read side by side.
const STREAMS: usize = 8;
/// So many panels are read side by side.
const PANELS: usize = 4;
/// The steps of k that are read from those panels at once. They stay in the first-level cache for the next row.
const PANEL_STEPS: usize = 32;

/// How the right operand lies.
#[derive(Clone, Copy)]
enum Order {
    Columns,
    Rows,
    Panels,
}

/// Operands whose layouts suit this module.
#[derive(Clone, Copy)]
pub struct Thin<'a, T> {
    lhs: &'a Matrix,
    rhs: &'a Matrix<T>,
    order: Order,
    /// A loop goes through the panels backwards in every other iteration, and so starts with those that a cache still has.
    backwards: bool,
}

/// Elements, or the starts of runs of elements, that lie `stride` apart.
#[derive(Clone, Copy)]
struct Spaced<T> {
    first: *const T,
    stride: usize,
}

impl<'a, T: Stored> Thin<'a, T> {
    #[inline(always)]
    pub fn new(lhs: &'a Matrix, rhs: &'a Matrix<T>, rhs_padded: bool, iteration: usize) -> Option<Self> {
        let order = match (rhs.rows.element, rhs.columns.element) {
            _ if !lhs.columns.is_even() || !rhs.rows.is_even() => return None,
            (1, _) if rhs.columns.is_even() && lhs.columns.element == 1 => Order::Columns,
            (k_stride, 1) if rhs.columns.is_even() && k_stride > 4 * PANEL => Order::Rows,
            (PANEL, 1) if rhs_padded => Order::Panels,
            _ => return None,
        };
        Some(Thin { lhs, rhs, order, backwards: iteration % 2 == 1 })
    }

    /// Writes the sums of each of `rows`, `pitch` floats apart.
    ///
    /// # Safety
    /// The ranges lie inside the operands, and `columns` start at a whole panel. `sums` has room for `pitch` floats in each
    /// row, which hold the columns in whole panels.
    #[inline(always)]
    pub unsafe fn multiply<V: Vector>(
        self,
        rows: Range<usize>,
        k: Range<usize>,
        columns: Range<usize>,
        sums: *mut f32,
        pitch: usize,
    ) {
        debug_assert!(rows.len() <= THIN_ROWS && columns.start.is_multiple_of(PANEL));
        debug_assert!(columns.len().next_multiple_of(PANEL) <= pitch);
        let Thin { lhs, rhs, order, backwards } = self;
        let groups = |width: usize| {
            let (Range { start, end }, count) = (columns.clone(), columns.len().div_ceil(width));
            let firsts = (0..count).map(move |group| start + width * if backwards { count - 1 - group } else { group });
            firsts.map(move |first| first..end.min(first + width))
        };
        let each_row = || rows.clone().map(|row| (row, sums.wrapping_add((row - rows.start) * pitch)));
        let k_stride = lhs.columns.element;
        unsafe {
            sums.write_bytes(0, rows.len() * pitch);
            match order {
                Order::Columns => {
                    // Each stream goes through neighbouring columns, so that it is one long run of memory.
                    let (apart, stride) = (columns.len().div_ceil(STREAMS), rhs.columns.element);
                    for first in 0..apart {
                        let count = (columns.len() - first).div_ceil(apart);
                        let runs = runs(rhs.at(k.start, columns.start + first), apart * stride, count);
                        for (row, sums) in each_row() {
                            let dots = dots::<V, T>(lhs.at(row, k.start), runs, stride, k.len());
                            (0..count).for_each(|run| *sums.add(first + run * apart) = dots[run]);
                        }
                    }
                }
                Order::Rows => {
                    for steps in pieces(k, STREAMS) {
                        let runs = Spaced { first: rhs.at(steps.start, columns.start), stride: rhs.rows.element };
                        for (row, sums) in each_row() {
                            let factors = Spaced { first: lhs.at(row, steps.start), stride: k_stride };
                            if steps.len() == STREAMS {
                                add_runs::<V, T, STREAMS>(factors, runs, sums, columns.len());
                                continue;
                            }
                            for at in 0..steps.len() {
                                let factor = Spaced { first: factors.first.add(at * k_stride), stride: 0 };
                                let run = Spaced { first: runs.first.add(at * runs.stride), stride: 0 };
                                add_runs::<V, T, 1>(factor, run, sums, columns.len());
                            }
                        }
                    }
                }
                Order::Panels => {
                    for group in groups(PANELS * PANEL) {
                        let count = group.len().div_ceil(PANEL);
                        for steps in pieces(k.clone(), if rows.len() == 1 { k.len() } else { PANEL_STEPS }) {
                            let panels = runs(rhs.at(steps.start, group.start), rhs.columns.panel, count);
                            for (row, sums) in each_row() {
                                let factors = Spaced { first: lhs.at(row, steps.start), stride: k_stride };
                                let sums = sums.add(group.start - columns.start);
                                add_panels::<V, T>(factors, panels, steps.len(), sums, count);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The starts of `count` runs. The last is repeated for any that are missing.
#[inline(always)]
fn runs<T, const RUNS: usize>(first: *const T, stride: usize, count: usize) -> [*const T; RUNS] {
    std::array::from_fn(|run| first.wrapping_add(run.min(count - 1) * stride))
}

/// The dot product of `vector` with each run. It prefetches what lies `stride` beyond the runs.
///
/// # Safety
/// The vector and each run have `length` readable elements.
#[inline(always)]
unsafe fn dots<V: Vector, T: Stored>(
    vector: *const f32,
    runs: [*const T; STREAMS],
    stride: usize,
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
                prefetch(run.offset(at).wrapping_add(stride));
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

/// Adds each of `RUNS` runs, times its factor, to `sums`.
///
/// # Safety
/// The factors are readable, and so are `length` elements of each run. `sums` has that many floats, in whole vectors.
#[inline(always)]
unsafe fn add_runs<V: Vector, T: Stored, const RUNS: usize>(
    factors: Spaced<f32>,
    runs: Spaced<T>,
    sums: *mut f32,
    length: usize,
) {
    let mut splats = [V::splat(0.0); RUNS];
    for (run, splat) in splats.iter_mut().enumerate() {
        *splat = V::splat(unsafe { *factors.first.add(run * factors.stride) });
    }
    lanes::sweep::<V, false>(
        0,
        length as isize,
        #[inline(always)]
        |at, count| unsafe {
            let mut sum = V::load(sums.offset(at));
            for (run, factor) in splats.iter().enumerate() {
                let source = runs.first.add(run * runs.stride).offset(at);
                prefetch(source.wrapping_add(RUNS * runs.stride));
                sum = factor.mul_add(lanes::load(source, count), sum);
            }
            sum.store(sums.offset(at));
        },
    );
}

/// Adds to the sums of the first `count` panels.
///
/// # Safety
/// `steps` factors are readable, and so are as many whole rows of every panel. `sums` has `count` whole panels.
#[inline(always)]
unsafe fn add_panels<V: Vector, T: Stored>(
    factors: Spaced<f32>,
    panels: [*const T; PANELS],
    steps: usize,
    sums: *mut f32,
    count: usize,
) {
    let mut totals = [[V::splat(0.0); PANEL / MIN_LANES]; PANELS];
    unsafe {
        for step in 0..steps {
            let factor = V::splat(*factors.first.add(step * factors.stride));
            for (totals, panel) in totals.iter_mut().zip(panels) {
                let source = panel.add(step * PANEL);
                prefetch(source.wrapping_byte_add(2048));
                for (vector, total) in totals[..PANEL / V::LANES].iter_mut().enumerate() {
                    *total = factor.mul_add(lanes::load(source.add(vector * V::LANES), V::LANES), *total);
                }
            }
        }
        for (panel, totals) in totals.iter().enumerate().filter(|(panel, _)| *panel < count) {
            for (vector, &total) in totals[..PANEL / V::LANES].iter().enumerate() {
                let place = sums.add(panel * PANEL + vector * V::LANES);
                (V::load(place) + total).store(place);
            }
        }
    }
}
