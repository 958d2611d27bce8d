//! What a processor's unit for products of bytes supplies, and how results are cut into tiles that fit its registers.

use super::{filters, grouped};
use crate::lanes::{from_fn, splat_u32, to_bits};
use crate::simd::{self, Vector};
use core::marker::PhantomData;
use tensor_abi::{INTEGER_OFFSET, PANEL};

/// Only `UNITS` names an implementing type, beside the features that its instructions need.
pub trait Unit {
    type V: Vector;
    /// The rows of its highest tile: 4 or 6.
    const ROWS: usize;
    /// The rows that the epilogue gets at once.
    const BAND: usize = 48;
    /// Whether `dot` takes its first operand as signed too.
    const IS_SIGNED: bool;
    /// Whether `dot_nibbles` keeps two sums of 16 bits in each lane.
    const HAS_SHORT_SUMS: bool = false;

    /// Adds to each lane the four products of its bytes. No byte of `signed` is -128.
    fn dot(sums: Self::V, unsigned: Self::V, signed: Self::V) -> Self::V;

    /// As `dot`, at most eight times over, for unsigned bytes below 16.
    #[inline(always)]
    fn dot_nibbles(sums: Self::V, nibbles: Self::V, signed: Self::V) -> Self::V {
        Self::dot(sums, nibbles, signed)
    }

    /// Adds the two short sums in each lane.
    #[inline(always)]
    fn widen(sums: Self::V) -> Self::V {
        sums
    }

    /// `(sums - INTEGER_OFFSET) * scale`, rounded once. A `bf16` times the offset is exact, so one fused operation does it.
    #[inline(always)]
    fn less_offset(sums: Self::V, scale: Self::V) -> Self::V {
        sums.mul_add(scale, scale * Self::V::splat(-INTEGER_OFFSET))
    }

    /// Runs `work`, which must be `#[inline(always)]`, as a function of its own with the unit's instructions.
    fn apart(work: impl FnOnce());

    /// Computes the first rows of a band in some larger unit, and says how many.
    ///
    /// # Safety
    /// The band is valid.
    #[inline(always)]
    unsafe fn lead_grouped(_: &grouped::Band) -> usize {
        0
    }

    /// # Safety
    /// As for `lead_grouped`.
    #[inline(always)]
    unsafe fn lead_filters(_: &filters::Band) -> usize {
        0
    }
}

/// Sums that fit the registers.
pub trait Tile {
    /// Computes `ROWS` rows from `row` on, and `VECTORS` vectors from the start of `panel` on.
    ///
    /// # Safety
    /// The tile lies inside the band that `self` describes, and that is valid.
    unsafe fn run<U: Unit, const ROWS: usize, const VECTORS: usize>(&self, row: usize, panel: usize);
}

/// Covers the rows from `first` to `end` of so many panels with tiles.
///
/// # Safety
/// As for `Tile::run`.
#[inline(always)]
pub unsafe fn cover<U: Unit>(tile: &impl Tile, first: usize, end: usize, panels: usize) {
    /// # Safety
    /// As for `cover`.
    #[inline(always)]
    unsafe fn column<U: Unit, const VECTORS: usize>(tile: &impl Tile, mut row: usize, end: usize, panel: usize) {
        macro_rules! rows {
            ($rows:literal) => {{
                U::apart(
                    #[inline(always)]
                    || unsafe { tile.run::<U, $rows, VECTORS>(row, panel) },
                );
                $rows
            }};
        }
        while row < end {
            // Seven or eight rows are quicker as four and the rest.
            row += match end - row {
                6 | 9.. if const { U::ROWS == 6 } => rows!(6),
                4.. => rows!(4),
                2.. => rows!(2),
                _ => rows!(1),
            };
        }
    }

    let mut panel = 0;
    while panel < panels {
        unsafe {
            if const { U::V::LANES == 4 } {
                column::<U, 4>(tile, first, end, panel);
                panel += 1;
            } else if const { U::V::LANES == 8 } {
                column::<U, 2>(tile, first, end, panel);
                panel += 1;
            } else if panels - panel >= 4 {
                column::<U, 4>(tile, first, end, panel);
                panel += 4;
            } else if panels - panel >= 2 {
                column::<U, 2>(tile, first, end, panel);
                panel += 2;
            } else {
                column::<U, 1>(tile, first, end, panel);
                panel += 1;
            }
        }
    }
}

/// How many elements a tile's vector lies from its first, if its panels are `panel_stride` apart.
#[inline(always)]
pub fn place_of<V: Vector>(vector: usize, panel_stride: usize) -> usize {
    vector * V::LANES / PANEL * panel_stride + vector * V::LANES % PANEL
}

/// Four bytes in every lane, in the order of a word of codes.
///
/// # Safety
/// They are readable.
#[inline(always)]
pub unsafe fn broadcast_bytes<V: Vector>(source: *const u8) -> V {
    splat_u32(u32::from_le_bytes(unsafe { source.cast::<[u8; 4]>().read() }))
}

/// Subtracts 128 from each unsigned byte, if the unit needs it signed.
#[inline(always)]
pub fn for_unit<U: Unit>(unsigned: U::V) -> U::V {
    if U::IS_SIGNED { unsigned.xor_bits(splat_u32(0x8080_8080)) } else { unsigned }
}

/// `vpdpbusd`, or `sdot` if it is signed, in portable code on any vector.
pub struct Model<V, const ROWS: usize, const IS_SIGNED: bool>(PhantomData<V>);

pub type Portable = Model<simd::Portable<8>, 4, true>;

impl<V: Vector, const ROWS: usize, const IS_SIGNED: bool> Unit for Model<V, ROWS, IS_SIGNED> {
    type V = V;
    const ROWS: usize = ROWS;
    const IS_SIGNED: bool = IS_SIGNED;

    #[inline]
    fn dot(sums: V, unsigned: V, signed: V) -> V {
        let (first, second) = (to_bits(unsigned), to_bits(signed));
        let products = |lane: isize| {
            let pairs = first[lane as usize].to_le_bytes().into_iter().zip(second[lane as usize].to_le_bytes());
            let product = |(a, b): (u8, u8)| if IS_SIGNED { i32::from(a as i8) } else { a.into() } * i32::from(b as i8);
            pairs.map(product).fold(0, i32::wrapping_add) as u32
        };
        sums.add_u32(from_fn(V::LANES, products))
    }

    /// Portable vectors do not fuse.
    #[inline(always)]
    fn less_offset(sums: V, scale: V) -> V {
        (sums - V::splat(INTEGER_OFFSET)) * scale
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        V::apart(work);
    }
}
