//! Arithmetic on indices: blocks and shares of a range, the members of a bit set, and comparisons for constants.

use core::ops::Range;

/// Cuts `whole` into pieces of `length`. The last may be shorter.
#[inline(always)]
pub(crate) fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = whole.start;
    core::iter::from_fn(move || {
        let piece = start..whole.end.min(start + length);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The length, at most `limit`, that cuts `total` into nearly equal pieces at multiples of `unit`. `limit` is such a multiple.
#[inline(always)]
pub(crate) fn even_piece(total: usize, limit: usize, unit: usize) -> usize {
    if total <= limit { total } else { total.div_ceil(total.div_ceil(limit)).next_multiple_of(unit) }
}

/// One of the equal parts of a phase's work.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

/// The `index`th of `parts` nearly equal pieces of `0..units`. It is empty beyond the last.
#[inline]
pub(crate) fn part_of(units: usize, index: usize, parts: usize) -> Range<usize> {
    if parts == 1 && index == 0 {
        return 0..units;
    }
    units * index.min(parts) / parts..units * (index + 1).min(parts) / parts
}

/// The positions of the bits that are set, from the lowest up.
#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        position
    })
}

pub const fn larger(one: usize, other: usize) -> usize {
    if one > other { one } else { other }
}

pub(crate) const fn smaller(one: usize, other: usize) -> usize {
    if one < other { one } else { other }
}
