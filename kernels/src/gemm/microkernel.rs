//! The `f32` microkernel: a register tile of a few rows by a few panels, summed over a block of k.
//!
//! Arithmetic in a step is wrapping, because a debug build's overflow checks would spill the sums.

use crate::lanes::{element, opaque, prefetch_near};
use crate::simd::{MIN_LANES, Vector};
use tensor_abi::PANEL;

/// The most rows in a tile, which BLIS calls MR.
pub const MAX_ROWS: usize = 6;
/// The most panels side by side in a tile. Those columns are a strip, whose width BLIS calls NR.
pub const MAX_STRIP: usize = if crate::IS_EMBEDDED { 1 } else { 4 };
/// The steps of k that share one round of address arithmetic.
const ROUND: usize = 4;
/// The cache lines that are fetched together.
const BURST: usize = 4;
const MAX_VECTORS_A_PANEL: usize = PANEL / MIN_LANES;

/// A right operand whose columns can be read in whole panels. Strides count floats.
#[derive(Clone, Copy)]
pub struct Panels {
    pub first: *const f32,
    pub panel_stride: usize,
    pub k_stride: usize,
}

impl Panels {
    #[inline(always)]
    pub fn moved(self, floats: usize) -> Panels {
        Panels { first: self.first.wrapping_add(floats), ..self }
    }
}

/// Where a tile's sums go.
#[derive(Clone, Copy)]
pub struct Target {
    pub first: *mut f32,
    /// The floats from one row to the next.
    pub pitch: usize,
    /// Whether the sums are added to what is there. Otherwise the target is never read.
    pub adds: bool,
}

impl Target {
    #[inline(always)]
    pub fn moved(self, floats: usize) -> Target {
        Target { first: self.first.wrapping_add(floats), ..self }
    }
}

/// Where a tile's inputs lie, and how many steps it sums.
#[derive(Clone, Copy)]
pub struct Operands {
    pub lhs: *const f32,
    pub rhs: Panels,
    pub k: usize,
}

/// The floats from one element of the left operand to the next, along each axis.
#[derive(Clone, Copy)]
pub struct LhsStrides {
    pub row: usize,
    pub k: usize,
}

/// How far an element of the left operand lies from `lhs`.
#[derive(Clone, Copy)]
pub enum LhsLayout {
    /// One of the two strides is 1.
    Strided(LhsStrides),
    /// The elements lie as `pack::tiles` leaves them.
    Packed,
    /// The distance is the sum of the row's entry in one table and the step's in the other.
    Indirect { row_offsets: *const u32, k_offsets: *const u32 },
}

/// The next of some tiles that lie one below the other.
pub struct Tiles<'a> {
    pub operands: Operands,
    pub lhs_layout: LhsLayout,
    pub target: Target,
    pub prefetches: Prefetches<'a>,
}

/// The cache lines to fetch between steps, which may have any addresses.
#[derive(Clone, Copy)]
pub struct Prefetches<'a> {
    lines: &'a [*const u8],
    /// The rounds from one burst to the next.
    rounds_apart: usize,
}

impl<'a> Prefetches<'a> {
    /// Spreads `lines` evenly over `strips` strips of `rows` rows and `k` steps. A core can wait for few lines at once,
    /// so asking any sooner would stall it.
    #[inline(always)]
    pub fn spread<V: Vector>(lines: &'a [*const u8], strips: usize, rows: usize, k: usize) -> Self {
        let rounds = strips * (rows / tile_rows::<V>()) * (k / ROUND);
        Prefetches { lines, rounds_apart: (rounds * BURST / lines.len().max(1)).max(1) }
    }
}

type Sums<V, const ROWS: usize, const PANELS: usize> = [[[V; MAX_VECTORS_A_PANEL]; PANELS]; ROWS];

#[inline(always)]
pub fn tile_rows<V: Vector>() -> usize {
    MAX_ROWS.min(V::ACCUMULATORS)
}

/// How many panels fill the registers, in a matmul of `rows` rows: 1, 2 or 4.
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
/// - `panels` is from 1 to `strip_panels(rows)`. The caller handles a ragged last panel, by padding it.
/// - The left operand is readable at each of `rows` rows and `k` steps, in the places that its layout gives:
///   - `Strided` has a stride of 1.
///   - `Packed` starts at one of the tiles that `pack::tiles::<V>` wrote with the same `k`, and `rows` end with another.
///   - `Indirect` has `rows` initialised entries in `row_offsets`, and `k` in `k_offsets`.
/// - The right operand is readable for `PANEL` floats at each of `panels` panels and `k` steps.
/// - Each of the target's `rows` rows is writable for `panels` whole panels, and overlaps no other row and no operand.
///   With `adds` those floats are initialised. Without it they are never read.
///
/// No pointer needs more than a float's alignment.
#[inline(always)]
pub unsafe fn multiply<V: Vector>(mut rows: usize, panels: usize, tiles: &mut Tiles) {
    debug_assert!((1..=strip_panels::<V>(rows)).contains(&panels), "no tile has {panels} panels");
    debug_assert!(panels * PANEL <= tiles.target.pitch, "the target's rows overlap");
    debug_assert!(
        !tiles.operands.lhs.is_null() && !tiles.operands.rhs.first.is_null() && !tiles.target.first.is_null()
    );
    if let LhsLayout::Strided(strides) = tiles.lhs_layout {
        debug_assert!(strides.row == 1 || strides.k == 1, "the left operand has no stride of 1");
    }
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
///
/// # Safety
/// As for `multiply`, with `count * ROWS` rows and `PANELS` panels.
#[inline(always)]
unsafe fn multiply_alike<V: Vector, const ROWS: usize, const PANELS: usize>(count: usize, tiles: &mut Tiles) {
    V::apart(
        #[inline(always)]
        move || unsafe {
            for _ in 0..count {
                let mut sums = [[[V::splat(0.0); MAX_VECTORS_A_PANEL]; PANELS]; ROWS];
                let Operands { lhs, k, .. } = tiles.operands;
                let (layout, advance) = match tiles.lhs_layout {
                    LhsLayout::Packed => (LhsLayout::Strided(LhsStrides { row: 1, k: ROWS }), ROWS * k),
                    layout @ LhsLayout::Strided(strides) => (layout, ROWS * strides.row),
                    layout @ LhsLayout::Indirect { .. } => (layout, 0),
                };
                match layout {
                    LhsLayout::Strided(LhsStrides { row: 1, k: k_stride }) => {
                        sweep(&mut sums, row_starts(lhs, 1), tiles, |at| at.wrapping_mul(k_stride))
                    }
                    LhsLayout::Strided(strides) => {
                        sweep(&mut sums, row_starts(lhs, strides.row).map(opaque), tiles, |at| at)
                    }
                    LhsLayout::Indirect { row_offsets, k_offsets } => {
                        let starts = core::array::from_fn(|row| opaque(lhs.add(*row_offsets.add(row) as usize)));
                        sweep(&mut sums, starts, tiles, |at| element(k_offsets, at as isize).read() as usize);
                        tiles.lhs_layout = LhsLayout::Indirect { row_offsets: row_offsets.add(ROWS), k_offsets };
                    }
                    LhsLayout::Packed => {}
                }
                write(&sums, tiles.target);
                tiles.operands.lhs = lhs.wrapping_add(advance);
                tiles.target.first = tiles.target.first.wrapping_add(ROWS * tiles.target.pitch);
            }
        },
    );
}

/// Adds all steps of k to one tile's sums.
///
/// # Safety
/// For each step, each of `rows` is readable at that step's `offset`. The right operand is as for `multiply`.
#[inline(always)]
unsafe fn sweep<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &mut Sums<V, ROWS, PANELS>,
    rows: [*const f32; ROWS],
    tiles: &mut Tiles,
    offset: impl Fn(usize) -> usize,
) {
    // Low tiles are rare, and narrow vectors make long steps: neither repays the code.
    let unroll = const { if V::LANES >= 8 && ROWS >= 4 { ROUND } else { 1 } };
    let Operands { rhs: Panels { first: mut rhs, panel_stride, k_stride }, k, .. } = tiles.operands;
    let (mut rounds, mut at) = (k / unroll, 0usize);
    macro_rules! step {
        () => {
            unsafe { accumulate(sums, &rows, offset(at), rhs, panel_stride) };
            (at, rhs) = (at.wrapping_add(1), rhs.wrapping_add(k_stride));
            if PANELS > 1 {
                rhs = opaque(rhs);
            }
        };
    }
    while rounds > 0 {
        let mut run = rounds;
        if unroll == ROUND
            && let Some((burst, later)) = tiles.prefetches.lines.split_first_chunk::<BURST>()
        {
            burst.iter().for_each(|&line| prefetch_near(line));
            (tiles.prefetches.lines, run) = (later, rounds.min(tiles.prefetches.rounds_apart));
        }
        rounds -= run;
        for _ in 0..run {
            for _ in 0..unroll {
                step!();
            }
        }
    }
    for _ in 0..k % unroll {
        step!();
    }
}

#[inline(always)]
fn row_starts<const ROWS: usize>(first: *const f32, stride: usize) -> [*const f32; ROWS] {
    core::array::from_fn(|row| first.wrapping_add(row * stride))
}

/// As `multiply`, but splits the k of a narrow tile among several sums, which would otherwise
/// wait on one another. Takes 1, 2 or 4 of the `panels`, and says how many.
///
/// # Safety
/// As for `multiply`, with `ROWS` rows of a left operand that has any `lhs_strides`.
#[inline(always)]
pub unsafe fn multiply_interleaved<V: Vector, const ROWS: usize>(
    panels: usize,
    operands: &Operands,
    lhs_strides: LhsStrides,
    target: Target,
) -> usize {
    macro_rules! shapes {
        ($(($panels:literal, $chains:literal))*) => {$(
            if const { ROWS * $panels * $chains <= V::ACCUMULATORS || $panels * $chains == 1 } && panels >= $panels {
                unsafe { write(&sum_in_chains::<V, ROWS, $panels, $chains>(operands, lhs_strides), target) };
                return $panels;
            }
        )*};
    }
    shapes!((4, 2)(4, 1)(2, 4)(2, 2)(2, 1)(1, 8)(1, 4)(1, 2)(1, 1));
    unreachable!("there is at least one panel");
}

/// # Safety
/// The operands are as for `multiply_interleaved`, with `PANELS` panels.
#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn sum_in_chains<V: Vector, const ROWS: usize, const PANELS: usize, const CHAINS: usize>(
    operands: &Operands,
    lhs_strides: LhsStrides,
) -> Sums<V, ROWS, PANELS> {
    let mut chains = [[[[V::splat(0.0); MAX_VECTORS_A_PANEL]; PANELS]; ROWS]; CHAINS];
    let rows = row_starts(operands.lhs, lhs_strides.row);
    macro_rules! step {
        ($sums:expr, $position:expr) => {
            let rhs = operands.rhs.first.wrapping_add($position * operands.rhs.k_stride);
            unsafe { accumulate($sums, &rows, $position * lhs_strides.k, rhs, operands.rhs.panel_stride) };
        };
    }
    for round in 0..operands.k / CHAINS {
        for (chain, sums) in chains.iter_mut().enumerate() {
            step!(sums, round * CHAINS + chain);
        }
    }
    let mut total = chains[0];
    for position in operands.k / CHAINS * CHAINS..operands.k {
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

/// Adds one step of k.
///
/// # Safety
/// Each of `rows` is readable at `offset`, and `PANELS` whole panels, `panel_stride` apart, are readable from `rhs`.
#[cfg_attr(not(unoptimised), inline(always))]
#[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
unsafe fn accumulate<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &mut Sums<V, ROWS, PANELS>,
    rows: &[*const f32; ROWS],
    offset: usize,
    rhs: *const f32,
    panel_stride: usize,
) {
    for row in 0..ROWS {
        let factor = V::splat(unsafe { element(rows[row], offset as isize).read() });
        for panel in 0..PANELS {
            let start = unsafe { element(rhs, panel.wrapping_mul(panel_stride) as isize) };
            for vector in 0..PANEL / V::LANES {
                let weights = unsafe { V::load(element(start, (vector * V::LANES) as isize)) };
                sums[row][panel][vector] = factor.mul_add(weights, sums[row][panel][vector]);
            }
        }
    }
}

/// # Safety
/// The target is as for `multiply`, with `ROWS` rows and `PANELS` panels.
#[cfg_attr(not(unoptimised), inline(always))]
#[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
unsafe fn write<V: Vector, const ROWS: usize, const PANELS: usize>(
    sums: &Sums<V, ROWS, PANELS>,
    Target { first, pitch, adds }: Target,
) {
    for row in 0..ROWS {
        for panel in 0..PANELS {
            for vector in 0..PANEL / V::LANES {
                unsafe {
                    let (sum, place) =
                        (sums[row][panel][vector], first.add(row * pitch + panel * PANEL + vector * V::LANES));
                    if adds { (V::load(place) + sum).store(place) } else { sum.store(place) }
                }
            }
        }
    }
}
