//! The register tile: a few rows by a few panels, summed over a run of the depth.
//!
//! Arithmetic in a step is wrapping, because a debug build's overflow checks would spill the sums.

use super::{MAX_STRIP, PANEL};
use crate::lanes::{element, opaque, prefetch, prefetch_near};
use crate::simd::Vector;

/// The most rows in a tile.
pub const MAX_ROWS: usize = 6;
/// The steps of the depth that share one round of address arithmetic.
const ROUND: usize = 4;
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
    /// As `pack::tiles` leaves them.
    Packed,
    /// The sum of its row's entry and its step's.
    Listed { rows: *const u32, steps: *const u32 },
}

/// The next of some tiles that lie one below the other.
pub struct Tiles<'a> {
    pub operands: Operands,
    pub offsets: Offsets,
    pub target: *mut f32,
    pub pitch: usize,
    /// Whether the sums are added to the target.
    pub adds: bool,
    /// Lines to fetch meanwhile.
    pub ahead: &'a [*const u8],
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

/// Computes `rows` rows of `panels` panels, and moves `tiles` past them.
///
/// # Safety
/// `panels` is within `strip_panels`. Whole panels are readable in the right operand and writable in the target.
#[inline(always)]
pub unsafe fn multiply<V: Vector>(mut rows: usize, panels: usize, tiles: &mut Tiles) {
    while rows > 0 {
        let height = next_height::<V>(rows);
        let count =
            (rows / tile_rows::<V>()).saturating_sub(usize::from(!rows.is_multiple_of(tile_rows::<V>()))).max(1);
        rows -= count * height;
        macro_rules! shapes {
            ($($rows:literal)*) => { $(shapes!($rows: 1 2 3 4);)* };
            ($rows:literal: $($panels:literal)*) => {$(
                if const { $rows * $panels <= V::ACCUMULATORS } && height == $rows && panels == $panels {
                    unsafe { multiply_alike::<V, $rows, $panels>(count, tiles) };
                    continue;
                }
            )*};
        }
        shapes!(6 5 4 3 2 1);
        unreachable!("no register tile has {height} rows and {panels} panels");
    }
}

/// A core that shares its decoders runs this loop only as fast as it decodes. So the stride that is
/// 1 becomes a constant, and one round of address arithmetic serves several steps.
#[inline(always)]
unsafe fn multiply_alike<V: Vector, const ROWS: usize, const PANELS: usize>(count: usize, tiles: &mut Tiles) {
    V::apart(
        #[inline(always)]
        move || unsafe {
            for _ in 0..count {
                let mut sums = [[[V::splat(0.0); MAX_VECTORS_A_PANEL]; PANELS]; ROWS];
                let Operands { lhs, depth, .. } = tiles.operands;
                let (offsets, advance) = match tiles.offsets {
                    Offsets::Packed => (Offsets::Strided { row: 1, step: ROWS }, ROWS * depth),
                    own @ Offsets::Strided { row, .. } => (own, ROWS * row),
                    own @ Offsets::Listed { .. } => (own, 0),
                };
                match offsets {
                    Offsets::Strided { row: 1, step } => {
                        sweep(&mut sums, row_starts(lhs, 1), tiles, |at| at.wrapping_mul(step))
                    }
                    Offsets::Strided { row, .. } => sweep(&mut sums, row_starts(lhs, row).map(opaque), tiles, |at| at),
                    Offsets::Listed { rows, steps } => {
                        let starts = std::array::from_fn(|row| opaque(lhs.add(*rows.add(row) as usize)));
                        sweep(&mut sums, starts, tiles, |at| element(steps, at as isize).read() as usize);
                        tiles.offsets = Offsets::Listed { rows: rows.add(ROWS), steps };
                    }
                    Offsets::Packed => {}
                }
                write(&sums, tiles.target, tiles.pitch, tiles.adds);
                tiles.operands.lhs = lhs.wrapping_add(advance);
                tiles.target = tiles.target.wrapping_add(ROWS * tiles.pitch);
            }
        },
    );
}

#[inline(always)]
unsafe fn sweep<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &mut Sums<V, ROWS, PANELS>,
    rows: [*const f32; ROWS],
    tiles: &mut Tiles,
    offset: impl Fn(usize) -> usize,
) {
    // Low tiles are rare, and narrow vectors make long steps: neither repays the code.
    let unroll = const { if V::LANES >= 8 && ROWS >= 4 { ROUND } else { 1 } };
    let Operands { mut rhs, rhs_panel, rhs_step, depth, .. } = tiles.operands;
    let (rounds, mut at) = (depth / unroll, 0usize);
    macro_rules! step {
        () => {
            if PANELS > 2 {
                // So wide a strip outgrows the first-level cache.
                (0..PANELS).for_each(|panel| {
                    prefetch(rhs.wrapping_add(panel.wrapping_mul(rhs_panel)).wrapping_add(4 * PANEL))
                });
            }
            unsafe { accumulate(sums, &rows, offset(at), rhs, rhs_panel) };
            (at, rhs) = (at.wrapping_add(1), rhs.wrapping_add(rhs_step));
            if PANELS > 1 {
                rhs = opaque(rhs);
            }
        };
    }
    let mut fetching = 0;
    if unroll == ROUND && ROWS == MAX_ROWS {
        fetching = rounds.min(tiles.ahead.len() / PANELS);
        let own;
        (own, tiles.ahead) = tiles.ahead.split_at(fetching * PANELS);
        for lines in own.as_chunks::<PANELS>().0 {
            lines.iter().for_each(|&line| prefetch_near(line));
            for _ in 0..unroll {
                step!();
            }
        }
    }
    for _ in fetching..rounds {
        for _ in 0..unroll {
            step!();
        }
    }
    for _ in 0..depth % unroll {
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
        let factor = V::splat(unsafe { element(rows[row], offset as isize).read() });
        for panel in 0..PANELS {
            let start = unsafe { element(rhs, panel.wrapping_mul(rhs_panel) as isize) };
            for vector in 0..PANEL / V::LANES {
                let weights = unsafe { V::load(element(start, (vector * V::LANES) as isize)) };
                sums[row][panel][vector] = factor.mul_add(weights, sums[row][panel][vector]);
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
