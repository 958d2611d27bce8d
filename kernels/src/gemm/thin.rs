//! Products of a few rows with a large matrix. They wait on memory, so they read the matrix once, in the order that
//! it lies, and never repack it.

use super::{Matrix, PANEL, pieces};
use crate::lanes::{self, Stored, prefetch};
use crate::simd::Vector;
use std::ops::Range;

pub const MAX_ROWS: usize = 4;
/// The most columns in one call.
pub const COLUMNS: usize = 2048;
/// So many runs of the matrix are read side by side.
const STREAMS: usize = 8;
/// So many panels are, for so many steps of the depth, which stay in the first-level cache for the next row.
const PANELS: usize = 4;
const PANEL_STEPS: usize = 32;

/// How the matrix lies.
#[derive(Clone, Copy)]
pub enum Order {
    Columns,
    Rows,
    Panels,
}

/// The order in which `multiply` can read these operands, if there is one.
#[inline(always)]
pub fn order<T>(lhs: &Matrix, rhs: &Matrix<T>, is_padded: bool) -> Option<Order> {
    match (rhs.rows.element, rhs.columns.element) {
        _ if !lhs.columns.is_even() || !rhs.rows.is_even() => None,
        (1, _) if rhs.columns.is_even() && lhs.columns.element == 1 => Some(Order::Columns),
        (step, 1) if rhs.columns.is_even() && step > 4 * PANEL => Some(Order::Rows),
        (PANEL, 1) if is_padded => Some(Order::Panels),
        _ => None,
    }
}

/// Writes the sums of each of `rows`, `pitch` floats apart.
///
/// A loop goes through the panels `backwards` in every other turn, and so starts with those that a cache still has.
///
/// # Safety
/// The operands have that order, the ranges lie inside them, and `sums` has room for whole panels.
#[inline(always)]
pub unsafe fn multiply<V: Vector, T: Stored>(
    (lhs, rhs, order): (&Matrix, &Matrix<T>, Order),
    [rows, depth, columns]: [Range<usize>; 3],
    backwards: bool,
    sums: *mut f32,
    pitch: usize,
) {
    let groups = |width: usize| {
        let (Range { start, end }, count) = (columns.clone(), columns.len().div_ceil(width));
        let firsts = (0..count).map(move |group| start + width * if backwards { count - 1 - group } else { group });
        firsts.map(move |first| first..end.min(first + width))
    };
    let each_row = || rows.clone().map(|row| (row, sums.wrapping_add((row - rows.start) * pitch)));
    let step = lhs.columns.element;
    unsafe {
        sums.write_bytes(0, rows.len() * pitch);
        match order {
            Order::Columns => {
                // Each stream goes through neighbouring columns, so that it is one long run of memory.
                let (apart, stride) = (columns.len().div_ceil(STREAMS), rhs.columns.element);
                for first in 0..apart {
                    let count = (columns.len() - first).div_ceil(apart);
                    let runs = runs(rhs.at(depth.start, columns.start + first), apart * stride, count);
                    for (row, sums) in each_row() {
                        let dots = dots::<V, T>(lhs.at(row, depth.start), runs, stride, depth.len());
                        (0..count).for_each(|run| *sums.add(first + run * apart) = dots[run]);
                    }
                }
            }
            Order::Rows => {
                for steps in pieces(depth, STREAMS) {
                    let (first, stride) = (rhs.at(steps.start, columns.start), rhs.rows.element);
                    for (row, sums) in each_row() {
                        let factors = lhs.at(row, steps.start);
                        if steps.len() == STREAMS {
                            add_runs::<V, T, STREAMS>((factors, step), (first, stride), sums, columns.len());
                            continue;
                        }
                        for at in 0..steps.len() {
                            let (factor, run) = (factors.add(at * step), first.add(at * stride));
                            add_runs::<V, T, 1>((factor, 0), (run, 0), sums, columns.len());
                        }
                    }
                }
            }
            Order::Panels => {
                for group in groups(PANELS * PANEL) {
                    let count = group.len().div_ceil(PANEL);
                    for steps in pieces(depth.clone(), if rows.len() == 1 { depth.len() } else { PANEL_STEPS }) {
                        let panels = runs(rhs.at(steps.start, group.start), rhs.columns.panel, count);
                        for (row, sums) in each_row() {
                            let (factors, sums) = (lhs.at(row, steps.start), sums.add(group.start - columns.start));
                            add_panels::<V, T>((factors, step), panels, steps.len(), sums, count);
                        }
                    }
                }
            }
        }
    }
}

/// The starts of `count` runs. The last stands in for any that are missing.
#[inline(always)]
fn runs<T, const RUNS: usize>(first: *const T, stride: usize, count: usize) -> [*const T; RUNS] {
    std::array::from_fn(|run| first.wrapping_add(run.min(count - 1) * stride))
}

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

/// Both operands are a first element and a stride.
#[inline(always)]
unsafe fn add_runs<V: Vector, T: Stored, const RUNS: usize>(
    factors: (*const f32, usize),
    runs: (*const T, usize),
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

/// Adds to the sums of the first `count` panels.
#[inline(always)]
unsafe fn add_panels<V: Vector, T: Stored>(
    factors: (*const f32, usize),
    panels: [*const T; PANELS],
    steps: usize,
    sums: *mut f32,
    count: usize,
) {
    // The narrowest vector has four lanes.
    let mut totals = [[V::splat(0.0); PANEL / 4]; PANELS];
    unsafe {
        for step in 0..steps {
            let factor = V::splat(*factors.0.add(step * factors.1));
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
