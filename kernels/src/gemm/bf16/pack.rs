//! Rounds a strip of an operand into tiles.

use super::{SIDE, TILE_WORDS, Unit};
use crate::gemm::operands::Matrix;
use crate::lanes::{self, Stored};
use crate::ranges::pieces;
use crate::simd::Vector;
use core::mem::MaybeUninit;
use core::ops::Range;
use tensor_abi::PANEL;

/// Writes two tiles for each step of the terms `k` of up to 32 `rows`, with zeros beyond their ends. A tile has a row's
/// words together if `is_by_rows`, and otherwise one word of every row.
///
/// # Safety
/// The ranges lie inside the matrix, and start at whole panels. `target` has room for the tiles.
#[inline(always)]
pub unsafe fn pack<U: Unit, T: Stored>(
    matrix: &Matrix<T>,
    rows: Range<usize>,
    k: Range<usize>,
    is_by_rows: bool,
    target: *mut f32,
) {
    let reads_rows = matrix.columns.element == 1 || matrix.rows.element != 1;
    let stride = if reads_rows { matrix.columns.element } else { 1 };
    let mut turned = MaybeUninit::<[U::V; PANEL]>::uninit();
    for (step, terms) in pieces(k, SIDE).enumerate() {
        for (half, first) in [rows.start, rows.start + PANEL].into_iter().enumerate() {
            let tile = target.wrapping_add((2 * step + half) * TILE_WORDS);
            let written = if reads_rows == is_by_rows { tile } else { turned.as_mut_ptr().cast() };
            let (low, high) = (matrix.at(first, terms.start), matrix.at(first, terms.start + PANEL));
            let height = rows.end.saturating_sub(first).min(PANEL);
            let widths = [terms.len().min(PANEL), terms.len().saturating_sub(PANEL)];
            let apart = if reads_rows { matrix.rows.element } else { matrix.columns.element };
            unsafe {
                if stride == 1 && height == PANEL && terms.len() == SIDE {
                    for line in 0..PANEL {
                        let [low, high] = [low.add(line * apart), high.add(line * apart)];
                        U::pairs(lanes::load(low, PANEL), lanes::load(high, PANEL)).store(written.add(line * PANEL));
                    }
                } else {
                    for line in 0..PANEL {
                        let count = |width: usize| match reads_rows {
                            true => width * usize::from(line < height),
                            false => height * usize::from(line < width),
                        };
                        let low = load_some(low.wrapping_add(line * apart), count(widths[0]), stride);
                        let high = load_some(high.wrapping_add(line * apart), count(widths[1]), stride);
                        U::pairs(low, high).store(written.add(line * PANEL));
                    }
                }
                if written != tile {
                    for (down, across) in [(0, 0), (0, 8), (8, 0), (8, 8)] {
                        U::V::transpose_8x8(
                            written.add(down * PANEL + across),
                            PANEL,
                            tile.add(across * PANEL + down),
                            PANEL,
                        );
                    }
                }
            }
        }
    }
}

/// The other lanes are zero.
///
/// # Safety
/// `count` elements, `stride` apart, are readable.
#[inline(always)]
unsafe fn load_some<V: Vector, T: Stored>(source: *const T, count: usize, stride: usize) -> V {
    unsafe {
        match (count, stride) {
            (0, _) => V::splat(0.0),
            (_, 1) => lanes::load(source, count),
            _ => lanes::gather(source, count, |lane| lane * stride as isize),
        }
    }
}
