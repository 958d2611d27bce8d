//! The register tile: a few rows by a few panels, summed over a run of the depth.

use super::{MAX_STRIP, PANEL};
use crate::simd::Vector;

/// The most rows in a tile.
pub const MAX_ROWS: usize = 6;
/// The narrowest vector has four lanes.
const MAX_VECTORS_A_PANEL: usize = PANEL / 4;

/// Where a tile's inputs lie. Strides count floats.
#[derive(Clone, Copy)]
pub struct Operands {
    pub lhs: *const f32,
    pub rhs: *const f32,
    pub rhs_panel: usize,
    pub rhs_step: usize,
    pub depth: usize,
}

/// How far an element of the left operand lies from `lhs`.
#[derive(Clone, Copy)]
pub enum Offsets {
    /// One of the two is 1.
    Strided { row: usize, step: usize },
    /// The sum of its row's entry and its step's.
    Listed { rows: *const u32, steps: *const u32 },
}

type Sums<V, const ROWS: usize, const PANELS: usize> = [[[V; MAX_VECTORS_A_PANEL]; PANELS]; ROWS];

#[inline(always)]
pub fn tile_rows<V: Vector>() -> usize {
    MAX_ROWS.min(V::ACCUMULATORS)
}

/// How many panels fill the registers, in a product of `rows` rows: 1, 2 or 4.
#[inline(always)]
pub fn strip_panels<V: Vector>(rows: usize) -> usize {
    let rows = rows.min(tile_rows::<V>());
    if rows * MAX_STRIP <= V::ACCUMULATORS {
        MAX_STRIP
    } else if rows * 2 <= V::ACCUMULATORS {
        2
    } else {
        1
    }
}

/// The height of the next tile. Seven rows become four and three, since thin tiles are slow.
#[inline(always)]
pub fn next_height<V: Vector>(rows_left: usize) -> usize {
    let most = tile_rows::<V>();
    if rows_left <= most {
        rows_left
    } else if rows_left < 2 * most {
        rows_left.div_ceil(2)
    } else {
        most
    }
}

/// Writes `rows × panels` sums to `target`, or adds them to it.
///
/// # Safety
/// `rows` and `panels` are within `tile_rows` and `strip_panels`.
/// Whole panels are readable in the right operand and writable in `target`.
#[inline(always)]
pub unsafe fn multiply<V: Vector>(
    (rows, panels): (usize, usize),
    operands: &Operands,
    offsets: Offsets,
    target: *mut f32,
    stride: usize,
    add: bool,
) {
    macro_rules! shapes {
        ($($rows:literal)*) => { $(shapes!($rows: 1 2 3 4);)* };
        ($rows:literal: $($panels:literal)*) => {$(
            if const { $rows * $panels <= V::ACCUMULATORS } && rows == $rows && panels == $panels {
                return unsafe { write(&sum::<V, $rows, $panels>(operands, offsets), target, stride, add) };
            }
        )*};
    }
    shapes!(6 5 4 3 2 1);
    unreachable!("no register tile has {rows} rows and {panels} panels");
}

/// A core that shares its decoders runs this loop only as fast as it decodes. So the stride that is
/// 1 becomes a constant, and one round of address arithmetic serves several steps.
#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn sum<V: Vector, const ROWS: usize, const PANELS: usize>(
    operands: &Operands,
    offsets: Offsets,
) -> Sums<V, ROWS, PANELS> {
    let mut sums = [[[V::splat(0.0); MAX_VECTORS_A_PANEL]; PANELS]; ROWS];
    // Hidden from the optimiser, which would rather recompute each address than keep it in a register.
    let hidden = std::hint::black_box::<[*const f32; ROWS]>;
    unsafe {
        match offsets {
            Offsets::Strided { row: 1, step } => {
                sweep(&mut sums, row_starts(operands.lhs, 1), operands, |at| at * step)
            }
            Offsets::Strided { row, .. } => sweep(&mut sums, hidden(row_starts(operands.lhs, row)), operands, |at| at),
            Offsets::Listed { rows, steps } => {
                let rows = std::array::from_fn(|row| operands.lhs.add(*rows.add(row) as usize));
                sweep(&mut sums, hidden(rows), operands, |at| *steps.add(at) as usize);
            }
        }
    }
    sums
}

#[inline(always)]
unsafe fn sweep<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &mut Sums<V, ROWS, PANELS>,
    rows: [*const f32; ROWS],
    operands: &Operands,
    offset: impl Fn(usize) -> usize,
) {
    // A larger tile has enough work in one step.
    let unroll = const { if V::LANES == 8 && ROWS * PANELS >= 4 { 4 } else { 1 } };
    let (mut at, mut rhs) = (0, operands.rhs);
    macro_rules! step {
        () => {
            unsafe { accumulate(sums, &rows, offset(at), rhs, operands.rhs_panel) };
            (at, rhs) = (at + 1, rhs.wrapping_add(operands.rhs_step));
        };
    }
    for _ in 0..operands.depth / unroll {
        for _ in 0..unroll {
            step!();
        }
    }
    for _ in 0..operands.depth % unroll {
        step!();
    }
}

#[inline(always)]
fn row_starts<const ROWS: usize>(first: *const f32, stride: usize) -> [*const f32; ROWS] {
    std::array::from_fn(|row| first.wrapping_add(row * stride))
}

/// As `multiply`, but splits the depth of a narrow tile among several sums, which would otherwise
/// wait on one another. Takes 1, 2 or 4 of the `panels`, and says how many.
///
/// # Safety
/// As for `multiply`.
#[inline(always)]
pub unsafe fn multiply_interleaved<V: Vector, const ROWS: usize>(
    panels: usize,
    operands: &Operands,
    lhs_strides: [usize; 2],
    target: *mut f32,
    stride: usize,
) -> usize {
    macro_rules! shapes {
        ($(($panels:literal, $chains:literal))*) => {$(
            if const { ROWS * $panels * $chains <= V::ACCUMULATORS } && panels >= $panels {
                unsafe { write(&sum_in_chains::<V, ROWS, $panels, $chains>(operands, lhs_strides), target, stride, false) };
                return $panels;
            }
        )*};
    }
    shapes!((4, 2)(4, 1)(2, 4)(2, 2)(2, 1)(1, 8)(1, 4)(1, 2)(1, 1));
    unreachable!("no register tile has {ROWS} rows");
}

#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn sum_in_chains<V: Vector, const ROWS: usize, const PANELS: usize, const CHAINS: usize>(
    operands: &Operands,
    [lhs_row, lhs_step]: [usize; 2],
) -> Sums<V, ROWS, PANELS> {
    let mut chains = [[[[V::splat(0.0); MAX_VECTORS_A_PANEL]; PANELS]; ROWS]; CHAINS];
    let rows = row_starts(operands.lhs, lhs_row);
    macro_rules! step {
        ($sums:expr, $position:expr) => {
            let rhs = operands.rhs.wrapping_add($position * operands.rhs_step);
            unsafe { accumulate($sums, &rows, $position * lhs_step, rhs, operands.rhs_panel) };
        };
    }
    for round in 0..operands.depth / CHAINS {
        for (chain, sums) in chains.iter_mut().enumerate() {
            step!(sums, round * CHAINS + chain);
        }
    }
    let mut total = chains[0];
    for position in operands.depth / CHAINS * CHAINS..operands.depth {
        step!(&mut total, position);
    }
    for sums in &chains[1..] {
        for row in 0..ROWS {
            for panel in 0..PANELS {
                for vector in 0..PANEL / V::LANES {
                    total[row][panel][vector] = total[row][panel][vector] + sums[row][panel][vector];
                }
            }
        }
    }
    total
}

#[cfg_attr(not(unoptimised), inline(always))]
#[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
unsafe fn accumulate<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &mut Sums<V, ROWS, PANELS>,
    rows: &[*const f32; ROWS],
    offset: usize,
    rhs: *const f32,
    rhs_panel: usize,
) {
    for row in 0..ROWS {
        let factor = V::splat(unsafe { *rows[row].add(offset) });
        for panel in 0..PANELS {
            for vector in 0..PANEL / V::LANES {
                let sum = &mut sums[row][panel][vector];
                *sum = factor.mul_add(unsafe { V::load(rhs.add(panel * rhs_panel + vector * V::LANES)) }, *sum);
            }
        }
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
#[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
unsafe fn write<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &Sums<V, ROWS, PANELS>,
    target: *mut f32,
    stride: usize,
    add: bool,
) {
    for row in 0..ROWS {
        for panel in 0..PANELS {
            for vector in 0..PANEL / V::LANES {
                unsafe {
                    let (sum, place) =
                        (sums[row][panel][vector], target.add(row * stride + panel * PANEL + vector * V::LANES));
                    if add { (V::load(place) + sum).store(place) } else { sum.store(place) }
                }
            }
        }
    }
}
