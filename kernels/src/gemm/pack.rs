//! Copies a block of an operand into the order that the microkernel reads.

use super::microkernel::{self, Panels};
use super::operands::{Matrix, Rhs};
use crate::lanes::{self, Stored};
use crate::ranges::pieces;
use crate::scratch::Region;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// How far `tiles` may write past its last element.
pub const OVERRUN: usize = PANEL;

/// A transposed operand is packed so many columns at a time, while their lines are at hand.
const GROUP: usize = 8;

/// Writes `rows` as one tile after another, each with its columns' elements side by side.
///
/// # Safety
/// Those columns are readable in the first `readable` rows, which include `rows`. `target` has room for the block and
/// `OVERRUN` floats more.
#[inline(always)]
pub unsafe fn tiles<V: Vector>(
    source: &Matrix,
    rows: Range<usize>,
    readable: usize,
    columns: Range<usize>,
    target: Region,
) {
    debug_assert!(rows.end <= readable);
    let target = target.span(0, rows.len() * columns.len() + OVERRUN);
    let is_even = source.rows.is_even() && source.columns.is_even();
    let (mut grouped_rows, mut grouped_columns) = (0, 0);
    if is_even && source.rows.element == 1 {
        // The last two tiles may be lower than the others, and each reads eight rows.
        let height = microkernel::tile_rows::<V>();
        let count = rows.len().saturating_sub(height).min((readable - rows.start + height).saturating_sub(8)) / height;
        (grouped_rows, grouped_columns) = (count * height, columns.len() / GROUP * GROUP);
        let first = source.at(rows.start, columns.start);
        unsafe { transposed_tiles::<V>(first, source.columns.element, count, columns.len(), target) };
    }
    let mut row = rows.start;
    while row < rows.end {
        let height = microkernel::next_height::<V>(rows.end - row);
        let (from, target) = (source.at(row, columns.start), target.wrapping_add((row - rows.start) * columns.len()));
        let mut done = if row - rows.start < grouped_rows { grouped_columns } else { 0 };
        // Eight rows move at once, and the next column overwrites those too many.
        let has_eight = row + 8 <= readable && is_even;
        unsafe {
            if has_eight && source.rows.element == 1 {
                // The last columns would run into the next tile, whose first ones are written already.
                while done * height + 8 <= columns.len() * height {
                    from.add(done * source.columns.element).copy_to_nonoverlapping(target.add(done * height), 8);
                    done += 1;
                }
            } else if has_eight && source.columns.element == 1 {
                while done + 8 <= columns.len() {
                    V::transpose_8x8(from.add(done), source.rows.element, target.add(done * height), height);
                    done += 8;
                }
            }
            for column in done..columns.len() {
                let from = source.at(0, columns.start + column);
                for offset in 0..height {
                    *target.add(column * height + offset) = *from.add(source.rows.offset(row + offset));
                }
            }
        }
        row += height;
    }
}

/// Writes the whole groups among `length` columns of `count` full tiles. A column's elements lie side by side.
///
/// # Safety
/// As for `tiles`. Each tile's columns are readable in eight rows.
#[inline(always)]
unsafe fn transposed_tiles<V: Vector>(first: *const f32, stride: usize, count: usize, length: usize, target: *mut f32) {
    V::apart(
        #[inline(always)]
        move || unsafe {
            let height = microkernel::tile_rows::<V>();
            for group in 0..length / GROUP {
                let (first, target) = (first.add(group * GROUP * stride), target.add(group * GROUP * height));
                let mut fetched = 0;
                for tile in 0..count {
                    let (from, to) = (first.add(tile * height), target.add(tile * height * length));
                    // The runs on both sides are too short for the hardware to follow.
                    if fetched <= tile * height {
                        let later = first.wrapping_add(2 * GROUP * stride + fetched);
                        (0..GROUP).for_each(|column| lanes::prefetch_near(later.wrapping_add(column * stride)));
                        fetched += PANEL;
                    }
                    for line in 0..(GROUP * height).div_ceil(PANEL) {
                        lanes::prefetch(to.wrapping_add(2 * height * length + line * PANEL));
                    }
                    for column in 0..GROUP {
                        // Whatever goes beyond a column is overwritten by the group's next ones.
                        let floats = if column * height + 8 <= GROUP * height { 8 } else { height };
                        from.add(column * stride).copy_to_nonoverlapping(to.add(column * height), floats);
                    }
                }
            }
        },
    );
}

/// Writes a block of a right operand as panels of `f32`.
///
/// # Safety
/// As for `panels`.
#[inline(always)]
pub unsafe fn rhs<V: Vector>(source: &Rhs, rows: Range<usize>, columns: Range<usize>, target: Region) -> Panels {
    match source {
        Rhs::F32(matrix) => unsafe { panels::<V, _>(matrix, rows, columns, target) },
        Rhs::Bf16(matrix) => unsafe { panels::<V, _>(matrix, rows, columns, target) },
    }
}

/// Writes a block as one panel after another.
///
/// # Safety
/// Those elements are readable, `columns` start at a multiple of `PANEL`, and `target` has room for them in whole panels.
#[inline(always)]
pub unsafe fn panels<V: Vector, T: Stored>(
    source: &Matrix<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    target: Region,
) -> Panels {
    debug_assert!(columns.start.is_multiple_of(PANEL));
    let panel_stride = rows.len() * PANEL;
    let first = target.span(0, columns.len().div_ceil(PANEL) * panel_stride);
    let side_by_side = source.columns.element == 1 && source.rows.is_even();
    // Memory delivers neighbouring lines much faster than single ones, so all panels take a few rows at a time.
    for some in pieces(rows.clone(), if side_by_side { 8 } else { rows.len().max(1) }) {
        let first = first.wrapping_add((some.start - rows.start) * PANEL);
        for (index, columns) in pieces(columns.clone(), PANEL).enumerate() {
            unsafe { panel::<V, T>(source, some.clone(), columns, first.add(index * panel_stride)) };
        }
    }
    Panels { first, panel_stride, k_stride: PANEL }
}

/// Writes row after row of `PANEL` floats, padded with zeros.
///
/// # Safety
/// Those elements are readable, `columns` lie in one of the source's panels, and `target` has room for the rows.
#[inline(always)]
unsafe fn panel<V: Vector, T: Stored>(source: &Matrix<T>, rows: Range<usize>, columns: Range<usize>, target: *mut f32) {
    let width = columns.len();
    let mut row = rows.start;
    let target_row = |row: usize| target.wrapping_add((row - rows.start) * PANEL);
    unsafe {
        if source.columns.element == 1 && source.rows.is_even() {
            let mut from = source.at(row, columns.start);
            for row in rows.clone() {
                copy_row::<V, T>(from, width, target_row(row));
                from = from.wrapping_add(source.rows.element);
            }
            return;
        }
        if source.rows.element == 1 && width == PANEL && (source.rows.is_even() || row.is_multiple_of(8)) {
            while row + 8 <= rows.end {
                let (from, stride) = (source.at(row, columns.start), source.columns.element);
                let mut widened = [[0.0f32; 8]; PANEL];
                let (from, stride) = if T::IS_LANE {
                    (from.cast::<f32>(), stride)
                } else {
                    for (column, eight) in widened.iter_mut().enumerate() {
                        *eight = from
                            .add(column * stride)
                            .cast::<[T; 8]>()
                            .read()
                            .map(|value| f32::from_bits(value.to_lane()));
                    }
                    (widened.as_ptr().cast(), 8)
                };
                V::transpose_8x8(from, stride, target_row(row), PANEL);
                V::transpose_8x8(from.add(8 * stride), stride, target_row(row).add(8), PANEL);
                row += 8;
            }
        }
        for row in row..rows.end {
            let from = source.at(row, columns.start);
            for column in 0..PANEL {
                *target_row(row).add(column) = if column < width {
                    f32::from_bits((*from.add(column * source.columns.element)).to_lane())
                } else {
                    0.0
                };
            }
        }
    }
}

/// # Safety
/// `width <= PANEL` elements are readable, and `PANEL` floats are writable.
#[inline(always)]
unsafe fn copy_row<V: Vector, T: Stored>(source: *const T, width: usize, target: *mut f32) {
    for vector in 0..PANEL / V::LANES {
        let start = vector * V::LANES;
        unsafe {
            let values =
                if start < width { lanes::load(source.add(start), V::LANES.min(width - start)) } else { V::splat(0.0) };
            values.store(target.add(start));
        }
    }
}
