//! Matmuls of a few rows with a large matrix. They wait on memory, so they read the matrix once, in the order that
//! it lies, and never pack it.

use super::low::{Ahead, LowMatmul, MAX_ROWS, PANELS, tile_shape};
use super::operands::Matrix;
use super::panels::Strided;
use crate::lanes::{self, Stored, prefetch};
use crate::ranges::pieces;
use crate::simd::Vector;
use core::mem::MaybeUninit;
use core::ops::Range;
use tensor_abi::{PANEL, THIN_ROWS, suits_dot_products};

/// The most columns in one call.
pub const MAX_COLUMNS: usize = 2048;
/// So many runs of the matrix are read side by side.
const STREAMS: usize = 8;
/// The steps of k that several tiles read from the same panels. They stay in the first-level cache for the next tile.
const PANEL_STEPS: usize = 32;
/// Likewise, the columns that several rows read from the same runs.
const RUN_COLUMNS: usize = 256;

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
    /// The steps of k in the blocked routine's sums. Panels are summed alike, so that a row's bits do not depend on how
    /// many rows there are.
    kc: usize,
}

/// Elements, or the starts of runs of elements, that lie `stride` apart.
#[derive(Clone, Copy)]
struct Spaced<T> {
    first: *const T,
    stride: usize,
}

impl<'a, T: Stored> Thin<'a, T> {
    #[inline(always)]
    pub fn new(lhs: &'a Matrix, rhs: &'a Matrix<T>, rhs_padded: bool, iteration: usize, kc: usize) -> Option<Self> {
        let order = match (rhs.rows.element, rhs.columns.element) {
            _ if !lhs.columns.is_even() => return None,
            (1, _) if rhs.columns.is_even() && lhs.columns.element == 1 => Order::Columns,
            _ if !rhs.rows.is_even() => return None,
            (k_stride, 1) if rhs.columns.is_even() && k_stride > 4 * PANEL => Order::Rows,
            (PANEL, 1) if rhs_padded => Order::Panels,
            _ => return None,
        };
        Some(Thin { lhs, rhs, order, backwards: iteration % 2 == 1, kc })
    }

    /// Whether a matmul of those sizes is best computed here. More than a few rows need a matrix that no near cache
    /// holds, and sums long enough to repay adding up their lanes.
    #[inline(always)]
    pub fn suits(&self, m: usize, k: usize, n: usize) -> bool {
        let is_dotted = matches!(self.order, Order::Columns) && suits_dot_products(m, k);
        is_dotted || m <= THIN_ROWS || (m <= MAX_ROWS && k >= 256 && k * n >= 3 << 15)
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
        debug_assert!(rows.len() <= MAX_ROWS && columns.start.is_multiple_of(PANEL));
        debug_assert!(columns.len().next_multiple_of(PANEL) <= pitch);
        unsafe {
            sums.write_bytes(0, rows.len() * pitch);
            let sums = Spaced { first: sums.cast_const(), stride: pitch };
            match self.order {
                Order::Columns => self.by_columns::<V>(rows, k, columns, sums),
                Order::Rows => self.by_rows::<V>(rows, k, columns, sums),
                Order::Panels => self.by_panels::<V>(rows, k, columns, sums),
            }
        }
    }

    /// # Safety
    /// As for `multiply`, with sums of zero.
    #[inline(always)]
    unsafe fn by_columns<V: Vector>(
        self,
        rows: Range<usize>,
        k: Range<usize>,
        columns: Range<usize>,
        sums: Spaced<f32>,
    ) {
        // Each stream goes through neighbouring columns, so that it is one long run of memory. Where k is cut into
        // panels, the runs are neighbours instead, whose parts of a panel lie together.
        let (count, stride, is_even) =
            (columns.len().div_ceil(STREAMS), self.rhs.columns.element, self.rhs.rows.is_even());
        let (apart, step) = if is_even { (count, 1) } else { (1, STREAMS) };
        let registers = V::ACCUMULATORS * PANEL / V::LANES;
        let aligned = if is_even { k.start } else { k.start.next_multiple_of(PANEL).min(k.end) };
        let parts = [k.start..aligned, aligned..k.end].into_iter().filter(|k| !k.is_empty());
        for (k, first) in parts.flat_map(|k| (0..count).map(move |turn| (k.clone(), turn * step))) {
            let dots = Dots {
                vectors: Spaced { first: self.lhs.at(rows.start, k.start), stride: self.lhs.rows.element },
                rows: rows.len(),
                runs: Spaced { first: self.rhs.at(k.start, columns.start + first), stride: apart * stride },
                count: (columns.len() - first).div_ceil(apart).min(STREAMS),
                length: k.len(),
                panel: self.rhs.rows.panel,
                ahead: step * stride,
                sums: Spaced { first: sums.first.wrapping_add(first), ..sums },
                apart,
            };
            match rows.len() {
                1 => unsafe { dots.run::<V, 1, STREAMS>() },
                2 => unsafe { dots.run::<V, 2, 4>() },
                _ if registers >= 16 => unsafe { dots.run::<V, 4, 4>() },
                _ => unsafe { dots.run::<V, 4, 2>() },
            }
        }
    }

    /// # Safety
    /// As for `by_columns`.
    #[inline(always)]
    unsafe fn by_rows<V: Vector>(self, rows: Range<usize>, k: Range<usize>, columns: Range<usize>, sums: Spaced<f32>) {
        let Thin { lhs, rhs, .. } = self;
        let (k_stride, shift) = (lhs.columns.element, rows.len().ilog2());
        for steps in pieces(k, STREAMS) {
            for part in pieces(0..columns.len(), if rows.len() == 1 { columns.len() } else { RUN_COLUMNS }) {
                let runs = Spaced { first: rhs.at(steps.start, columns.start + part.start), stride: rhs.rows.element };
                for (number, row) in rows.clone().enumerate() {
                    let factors = Spaced { first: lhs.at(row, steps.start), stride: k_stride };
                    let (sums, share) = (sums.at(number).wrapping_add(part.start), Share { number, shift });
                    if steps.len() == STREAMS {
                        unsafe { add_runs::<V, T, STREAMS>(factors, runs, sums, part.len(), share) };
                        continue;
                    }
                    for at in 0..steps.len() {
                        let (factor, run) =
                            (Spaced { first: factors.at(at), stride: 0 }, Spaced { first: runs.at(at), stride: 0 });
                        unsafe { add_runs::<V, T, 1>(factor, run, sums, part.len(), share) };
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for `by_columns`.
    #[inline(always)]
    unsafe fn by_panels<V: Vector>(
        self,
        rows: Range<usize>,
        k: Range<usize>,
        columns: Range<usize>,
        sums: Spaced<f32>,
    ) {
        let Thin { lhs, rhs, backwards, kc, .. } = self;
        // Each stream goes through neighbouring panels, so that it is one long run of memory.
        let count = columns.len().div_ceil(PANEL);
        let (apart, is_one_tile) = (count.div_ceil(PANELS), tile_shape::<V>(rows.len()) == (rows.len(), PANELS));
        let mut partial = MaybeUninit::<[f32; MAX_ROWS * PANELS * PANEL]>::uninit();
        let partial = Spaced { first: partial.as_mut_ptr().cast::<f32>().cast_const(), stride: PANELS * PANEL };
        for first in (0..apart).map(|turn| if backwards { apart - 1 - turn } else { turn }) {
            let panels = (count - first).div_ceil(apart);
            for block in pieces(k.clone(), kc) {
                for steps in pieces(block.clone(), if is_one_tile { kc } else { PANEL_STEPS }) {
                    let (row_stride, column_stride) = (lhs.rows.element, lhs.columns.element);
                    let (start, panel_stride) =
                        (rhs.at(steps.start, columns.start + first * PANEL), apart * rhs.columns.panel);
                    let matmul = LowMatmul {
                        rows: rows.len(),
                        steps: steps.len(),
                        panels,
                        lhs: Strided { first: lhs.at(rows.start, steps.start), row_stride, column_stride },
                        rhs: start,
                        panel_stride,
                        step_stride: PANEL,
                        sums: partial.at(0),
                        pitch: partial.stride,
                        continues: steps.start > block.start,
                        ahead: Ahead {
                            first: start.cast::<u8>().wrapping_add(2048),
                            stride: panel_stride * size_of::<T>(),
                            bytes: steps.len() * PANEL * size_of::<T>(),
                        },
                    };
                    unsafe { matmul.run::<V, true>() };
                }
                for row in 0..rows.len() {
                    for at in (0..panels * PANEL).step_by(V::LANES) {
                        let place = sums.at(row).wrapping_add((first + at / PANEL * apart) * PANEL + at % PANEL);
                        unsafe { (V::load(place) + V::load(partial.at(row).add(at))).store(place) };
                    }
                }
            }
        }
    }
}

impl<T> Spaced<T> {
    #[inline(always)]
    fn at(self, index: usize) -> *mut T {
        self.first.wrapping_add(index * self.stride).cast_mut()
    }
}

/// Several passes read the same elements, and each prefetches a part of the next ones, so that memory is never idle.
#[derive(Clone, Copy)]
struct Share {
    number: usize,
    /// There are two to the power of this many parts.
    shift: u32,
}

impl Share {
    /// The element that this pass prefetches when it is `at` that one of `length`.
    #[inline(always)]
    fn of(self, at: isize, length: usize) -> usize {
        self.number.wrapping_mul(length).wrapping_add(at as usize) >> self.shift
    }
}

/// Adds up the dot product of each of `rows` vectors with each of `count` runs. All have `length` elements.
#[derive(Clone, Copy)]
struct Dots<T> {
    vectors: Spaced<f32>,
    rows: usize,
    runs: Spaced<T>,
    count: usize,
    length: usize,
    /// The elements from one panel of a run to the next.
    panel: usize,
    /// What lies so far beyond the runs is prefetched.
    ahead: usize,
    /// A row's results lie `apart` from each other.
    sums: Spaced<f32>,
    apart: usize,
}

impl<T: Stored> Dots<T> {
    /// A tile repeats its last row and run for any that are missing.
    ///
    /// # Safety
    /// The vectors and runs are readable, and the results are valid.
    #[inline(always)]
    unsafe fn run<V: Vector, const ROWS: usize, const RUNS: usize>(self) {
        V::apart(
            #[inline(always)]
            move || unsafe {
                for real_runs in pieces(0..self.count, RUNS) {
                    let runs: [usize; RUNS] =
                        core::array::from_fn(|run| (real_runs.start + run).min(real_runs.end - 1));
                    for (number, real_rows) in pieces(0..self.rows, ROWS).enumerate() {
                        let rows: [usize; ROWS] =
                            core::array::from_fn(|row| (real_rows.start + row).min(real_rows.end - 1));
                        let (vectors, starts) =
                            (rows.map(|row| self.vectors.at(row)), runs.map(|run| self.runs.at(run)));
                        let share = Share { number, shift: self.rows.div_ceil(ROWS).ilog2() };
                        let mut sums = [[V::splat(0.0); RUNS]; ROWS];
                        lanes::sweep::<V, false>(
                            0,
                            self.length as isize,
                            #[inline(always)]
                            |at, count| {
                                let place = |at: usize| (at / PANEL).wrapping_mul(self.panel).wrapping_add(at % PANEL);
                                let ahead = self.ahead.wrapping_add(place(share.of(at, self.length)));
                                for (run, start) in starts.into_iter().enumerate() {
                                    prefetch(start.wrapping_add(ahead));
                                    let terms: V = lanes::load(start.add(place(at as usize)), count);
                                    for (sums, vector) in sums.iter_mut().zip(vectors) {
                                        sums[run] =
                                            lanes::load::<V, _>(vector.offset(at), count).mul_add(terms, sums[run]);
                                    }
                                }
                            },
                        );
                        for (sums, row) in sums.into_iter().zip(real_rows) {
                            for (sum, run) in sums.into_iter().zip(real_runs.clone()) {
                                *self.sums.at(row).add(run * self.apart) += lanes::first_lane(lanes::fold(sum, V::add));
                            }
                        }
                    }
                }
            },
        );
    }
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
    share: Share,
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
                prefetch(runs.at(RUNS + run).wrapping_add(share.of(at, length)));
                sum = factor.mul_add(lanes::load(runs.at(run).offset(at), count), sum);
            }
            sum.store(sums.offset(at));
        },
    );
}
