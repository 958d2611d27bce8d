//! Puts most rows of a band on AMX. A unit of vectors takes the rest, and gives the same bits.

use super::grouped::{self, BYTES, GroupedMatmul, add_scaled};
use super::unit::Unit;
use super::{BLOCK_TERMS, STRIP, filters};
use crate::amx::{Product, ROW_BYTES, ROWS, TilePair, Tiles, WHOLE, multiply_square};
use crate::lanes::splat_u32;
use crate::simd::Vector;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use tensor_abi::{GROUP, PANEL};

/// Fewer pixels than this do not repay a square of 32.
const FEWEST_PIXELS: usize = 8;

/// `U` is unsigned, and has a panel in a vector.
pub struct WithTiles<T, U>(PhantomData<(T, U)>);

impl<T: Tiles, U: Unit> Unit for WithTiles<T, U> {
    type V = U::V;
    const ROWS: usize = U::ROWS;
    const BAND: usize = 6 * ROWS;
    const IS_SIGNED: bool = false;

    #[inline(always)]
    fn dot(sums: U::V, unsigned: U::V, signed: U::V) -> U::V {
        U::dot(sums, unsigned, signed)
    }

    #[inline(always)]
    fn less_offset(sums: U::V, scale: U::V) -> U::V {
        U::less_offset(sums, scale)
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        U::apart(work);
    }

    #[inline(always)]
    unsafe fn lead_grouped(band: &grouped::Band) -> usize {
        let rows = if band.form == BYTES { band.operands.m / ROWS * ROWS } else { 0 };
        if rows > 0 {
            U::apart(
                #[inline(always)]
                || unsafe { multiply_groups::<T, U, U::V>(band, rows) },
            );
        }
        rows
    }

    #[inline(always)]
    unsafe fn lead_filters(band: &filters::Band) -> usize {
        let words: usize = band.runs.iter().map(|run| run.words).sum();
        let squares = (band.corners.len() + 2 * ROWS - FEWEST_PIXELS) / (2 * ROWS);
        let pixels = if words >= ROWS { band.corners.len().min(squares * 2 * ROWS) } else { 0 };
        if pixels > 0 {
            U::apart(
                #[inline(always)]
                || unsafe { convolve::<T>(band, pixels, words) },
            );
        }
        pixels
    }
}

/// A group fills half a tile. Its sums are stored, and vectors scale them while the tiles work on the next group.
///
/// # Safety
/// The band is valid, has its codes as bytes, and has that many rows, which are whole tiles.
#[inline(always)]
unsafe fn multiply_groups<T: Tiles, U: Unit<V = V>, V: Vector>(band: &grouped::Band, rows: usize) {
    const LHS: (usize, usize) = (ROWS, GROUP);
    const RHS: (usize, usize) = (GROUP / 4, ROW_BYTES);
    let GroupedMatmul { groups: row_groups, codes_stride, scales_stride, .. } = band.operands;
    let (operands, panels) = (&band.operands, band.operands.n.div_ceil(PANEL));
    // There is room for the integer sums of two groups.
    let mut stored = MaybeUninit::<[[[V; ROWS]; STRIP / PANEL]; 2]>::uninit();
    let stored = stored.as_mut_ptr().cast::<f32>();
    let sums_of = |group: usize, panel: usize| stored.wrapping_add((group % 2 * STRIP + panel * PANEL) * ROWS);
    unsafe {
        let mut tiles = T::configure([WHOLE, WHOLE, WHOLE, WHOLE, LHS, RHS, RHS, RHS]);
        for row in (0..rows).step_by(ROWS) {
            for group in 0..=band.groups {
                if group < band.groups {
                    band.prefetch((band.rows_before + row) / ROWS, group, 0, panels);
                    tiles.load::<4>(operands.lhs.add((row * row_groups + group) * GROUP), row_groups * GROUP);
                    macro_rules! panels {
                        ($($panel:literal in $rhs:literal),*) => {
                            $(if $panel < panels {
                                let codes = operands.codes.add($panel * codes_stride).add(group * GROUP / 4 * PANEL);
                                tiles.zero::<$panel>();
                                tiles.load::<$rhs>(codes.cast(), ROW_BYTES);
                                tiles.multiply::<$panel, 4, $rhs>(Product::SignedByUnsigned);
                            })*
                            $(if $panel < panels {
                                tiles.store::<$panel>(sums_of(group, $panel).cast(), ROW_BYTES);
                            })*
                        };
                    }
                    panels!(0 in 5, 1 in 6, 2 in 7, 3 in 5);
                }
                let Some(group) = group.checked_sub(1) else { continue };
                for panel in 0..panels {
                    let scale = V::load_bf16(operands.scales.add(panel * scales_stride + group * PANEL).cast());
                    let sums = sums_of(group, panel);
                    for more in 0..ROWS {
                        let at = (row + more) * row_groups + group;
                        let sum =
                            V::load(sums.add(more * PANEL)).add_u32(splat_u32(*operands.corrections.add(at) as u32));
                        let total = band.sums.add((row + more) * STRIP + panel * PANEL);
                        add_scaled::<U>(sum, [scale, V::splat(*operands.lhs_scales.add(at))], total);
                    }
                }
            }
        }
    }
}

/// Copies the windows of 32 pixels at a time, since a tile's rows must be evenly spaced.
///
/// # Safety
/// The band is valid, and has that many pixels and words, of which there are at least a tile's. Its sums have room for
/// whole squares.
#[inline(always)]
unsafe fn convolve<T: Tiles>(band: &filters::Band, pixels: usize, words: usize) {
    let (whole, rest) = (words / ROWS, words % ROWS);
    unsafe {
        let mut tiles = T::configure([WHOLE; 8]);
        for first in (0..pixels).step_by(2 * ROWS) {
            for row in 0..2 * ROWS {
                let (corner, start) = (band.corners[(first + row).min(pixels - 1)], band.spare.add(row * BLOCK_TERMS));
                let mut end = start;
                for run in band.runs {
                    end.copy_from_nonoverlapping(corner.offset(run.offset), 4 * run.words);
                    end = end.add(4 * run.words);
                }
                // A partial step reads the filters' last whole tile, so its terms come after zeros.
                if rest > 0 {
                    let last = start.add(whole * ROW_BYTES);
                    last.copy_to(last.add(ROW_BYTES - 4 * rest), 4 * rest);
                    last.write_bytes(0, ROW_BYTES - 4 * rest);
                }
            }
            for panel in (0..band.panels).step_by(2) {
                let second = if panel + 1 < band.panels { 4 * band.codes_stride } else { 0 };
                let steps = (0..words.div_ceil(ROWS)).map(|step| {
                    let lhs = band.spare.add(step * ROW_BYTES);
                    let rhs = band.codes.add(panel * band.codes_stride + (step * ROWS).min(words - ROWS) * PANEL);
                    (
                        TilePair { first: lhs, second: ROWS * BLOCK_TERMS, stride: BLOCK_TERMS },
                        TilePair { first: rhs.cast(), second, stride: ROW_BYTES },
                    )
                });
                let sums = band.sums.add(first * STRIP + panel * PANEL);
                multiply_square(&mut tiles, Product::UnsignedBySigned, steps, (sums, STRIP, !band.is_first));
            }
        }
    }
}
