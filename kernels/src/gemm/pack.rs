//! Copies a block of an operand into the order that the register tile reads.

use super::{Matrix, PANEL, tile};
use crate::lanes;
use crate::simd::Vector;
use std::ops::Range;

/// How far `tiles` may write past its last element.
pub const OVERRUN: usize = PANEL;

/// Writes `rows` as one tile after another, each with its columns' elements side by side.
///
/// # Safety
/// Those elements are readable, and `target` has room for them and `OVERRUN` more.
#[inline(always)]
pub unsafe fn tiles<V: Vector>(source: &Matrix, rows: Range<usize>, columns: Range<usize>, mut target: *mut f32) {
    let mut row = rows.start;
    while row < rows.end {
        let height = tile::next_height::<V>(rows.end - row);
        unsafe {
            // Eight rows move at once, and the next column overwrites those too many.
            let has_eight = row + 8 <= rows.end && source.rows.is_even() && source.columns.is_even();
            let (from, mut done) = (source.at(row, columns.start), 0);
            if has_eight && source.rows.element == 1 {
                while done < columns.len() {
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
            target = target.add(height * columns.len());
        }
        row += height;
    }
}

/// Writes up to 16 `columns` of `rows` as one panel: row after row of 16 floats, padded with zeros.
///
/// # Safety
/// Those elements are readable, `target` has room for `rows.len() * 16` floats, and `columns`
/// start at a multiple of 16.
#[inline(always)]
pub unsafe fn panel<V: Vector>(source: &Matrix, rows: Range<usize>, columns: Range<usize>, target: *mut f32) {
    let width = columns.len();
    let mut row = rows.start;
    let target_row = |row: usize| target.wrapping_add((row - rows.start) * PANEL);
    unsafe {
        if source.columns.element == 1 && source.rows.is_even() {
            let mut from = source.at(row, columns.start);
            for row in rows.clone() {
                copy_row::<V>(from, width, target_row(row));
                from = from.wrapping_add(source.rows.element);
            }
            return;
        }
        if source.rows.element == 1 && width == PANEL && (source.rows.is_even() || row.is_multiple_of(8)) {
            while row + 8 <= rows.end {
                let (from, stride) = (source.at(row, columns.start), source.columns.element);
                V::transpose_8x8(from, stride, target_row(row), PANEL);
                V::transpose_8x8(from.add(8 * stride), stride, target_row(row).add(8), PANEL);
                row += 8;
            }
        }
        for row in row..rows.end {
            let from = source.at(row, columns.start);
            for column in 0..PANEL {
                *target_row(row).add(column) =
                    if column < width { *from.add(column * source.columns.element) } else { 0.0 };
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_row<V: Vector>(source: *const f32, width: usize, target: *mut f32) {
    for vector in 0..PANEL / V::LANES {
        let start = vector * V::LANES;
        unsafe {
            let values =
                if start < width { lanes::load(source.add(start), V::LANES.min(width - start)) } else { V::splat(0.0) };
            values.store(target.add(start));
        }
    }
}
