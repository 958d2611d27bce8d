//! A piece of a quantised weight on the host, as codes and scales.

use super::pieces::{PIECE, Piece};
use alloc::vec::Vec;
use half::bf16;
use tensor_abi::{Geometry, Lines, PANEL, Quantization};

/// Lines that are columns come so many at a time, so that a file is read in long runs.
const COLUMNS_IN_A_PIECE: usize = 256;

/// A quantised weight as a matrix, in the order of its elements. Its lines are the rows or the columns, and its scales
/// are a smaller matrix.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Grid {
    pub quantization: Quantization,
    pub geometry: Geometry,
}

/// Both are in row-major order.
#[derive(Default)]
pub(crate) struct Rounded {
    pub codes: Vec<i8>,
    /// The bits of `bf16`s.
    pub scales: Vec<u16>,
}

/// The elements of one line, within a piece's.
pub(super) type Line = core::iter::StepBy<core::ops::Range<usize>>;

impl Grid {
    pub fn new(quantization: Quantization, shape: &[usize]) -> Grid {
        Grid { quantization, geometry: quantization.geometry(shape) }
    }

    /// The rows and the columns of the codes.
    pub fn shape(self) -> [usize; 2] {
        self.oriented(self.geometry.lines, self.geometry.length)
    }

    pub fn scales_shape(self) -> [usize; 2] {
        self.oriented(self.geometry.lines, self.geometry.length.div_ceil(self.geometry.group))
    }

    /// Each has whole panels of whole lines.
    pub fn pieces(self) -> impl Iterator<Item = Piece> {
        let Geometry { lines, length, .. } = self.geometry;
        let count = if self.has_columns() { COLUMNS_IN_A_PIECE } else { (PIECE / length / PANEL).max(1) * PANEL };
        (0..lines).step_by(count).map(move |first| {
            let [rows, columns] = self.oriented(first..lines.min(first + count), 0..length);
            Piece { rows, columns, stride: self.shape()[1] }
        })
    }

    /// The scales that the codes of `piece` need.
    pub fn scales_of(self, Piece { rows, columns, .. }: &Piece) -> Piece {
        let [down, across] = self.oriented(1, self.geometry.group);
        Piece {
            rows: rows.start / down..rows.end.div_ceil(down),
            columns: columns.start / across..columns.end.div_ceil(across),
            stride: self.scales_shape()[1],
        }
    }

    /// Rounds the `f32`s of one of `pieces`.
    pub fn round(self, piece: &Piece, floats: &[u8], rounded: &mut Rounded) {
        let (floats, scales_piece) = (floats.as_chunks().0, self.scales_of(piece));
        rounded.codes.resize(piece.len(), 0);
        rounded.scales.resize(scales_piece.len(), 0);
        let Geometry { length, group, .. } = self.geometry;
        let (mut values, mut codes, mut scales) = (vec![0.0; length], vec![0; length], vec![0; length.div_ceil(group)]);
        for (line, of_scales) in self.lines_in(piece).zip(self.lines_in(&scales_piece)) {
            values.iter_mut().zip(line.clone()).for_each(|(value, at)| *value = f32::from_ne_bytes(floats[at]));
            tensor_kernels::quantize(&values, self.quantization, self.geometry, &mut codes, &mut scales);
            codes.iter().zip(line).for_each(|(&code, at)| rounded.codes[at] = code);
            scales.iter().zip(of_scales).for_each(|(&scale, at)| rounded.scales[at] = scale);
        }
    }

    /// Gives the `f32`s of any piece, which are exact.
    pub fn widen(self, piece: &Piece, rounded: &Rounded, floats: &mut [u8]) {
        let ([down, across], scales, width) =
            (self.oriented(1, self.geometry.group), self.scales_of(piece), piece.columns.len());
        let rows = floats.as_chunks_mut().0.chunks_mut(width).zip(rounded.codes.chunks(width));
        for (row, (floats, codes)) in piece.rows.clone().zip(rows) {
            let of_row = &rounded.scales[(row / down - scales.rows.start) * scales.columns.len()..];
            for (column, (float, &code)) in piece.columns.clone().zip(floats.iter_mut().zip(codes)) {
                // Adding zero keeps a negative scale from giving a negative zero.
                *float = (f32::from(code) * bf16::from_bits(of_row[column / across - scales.columns.start]).to_f32()
                    + 0.0)
                    .to_ne_bytes();
            }
        }
    }

    /// The lines of one of `pieces`, or of its scales.
    pub(super) fn lines_in(self, piece: &Piece) -> impl Iterator<Item = Line> + use<> {
        let (height, width) = (piece.rows.len(), piece.columns.len());
        (0..if self.has_columns() { width } else { height }).map(move |line| match self.has_columns() {
            true => (line..height * width).step_by(width),
            false => (line * width..(line + 1) * width).step_by(1),
        })
    }

    pub(super) fn has_columns(self) -> bool {
        self.quantization.lines == Lines::First
    }

    /// What is said of the lines and of their elements, as what holds for the rows and for the columns.
    fn oriented<T>(self, of_lines: T, of_elements: T) -> [T; 2] {
        if self.has_columns() { [of_elements, of_lines] } else { [of_lines, of_elements] }
    }
}
