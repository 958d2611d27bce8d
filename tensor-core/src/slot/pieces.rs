//! Cuts a tensor into cache-sized pieces, so that none is ever held whole on its way to or from a device.

use core::ops::Range;
use tensor_abi::PANEL;

/// The most elements in a piece.
pub(super) const PIECE: usize = 1 << 16;

/// How a slot is cut into pieces, and in which sequence they come.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// The pieces follow one another in memory, so they depend on the encoding. This is the fastest.
    Stored,
    /// The pieces depend on the shape alone, so two devices agree on them whatever their encodings.
    Portable,
}

#[derive(Clone, Copy)]
pub(crate) enum Cut {
    /// Each piece is the next run of the row-major elements.
    Consecutive,
    /// A piece has whole rows of the first dimension, or else some columns of one.
    Rows,
    /// The first dimension falls into bands of `PANEL` rows. A piece has whole bands, or else some columns of one.
    Bands,
}

/// A rectangle of a tensor that is seen as a matrix. A buffer holds its elements in row-major order, without gaps.
pub(crate) struct Piece {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The length of the matrix's rows.
    pub stride: usize,
}

/// A part of a piece that is contiguous in the tensor.
pub(crate) struct Run {
    /// The position of its first element in the tensor.
    pub first: usize,
    /// Its place in the piece's buffer.
    pub bytes: Range<usize>,
}

impl Piece {
    pub fn all(shape: &[usize], cut: Cut) -> impl Iterator<Item = Piece> + use<> {
        let (rows, band) = match cut {
            Cut::Consecutive => (1, 1),
            Cut::Rows => (shape.first().copied().unwrap_or(1), 1),
            Cut::Bands => (shape.first().copied().unwrap_or(1), PANEL),
        };
        let stride = shape.iter().product::<usize>() / rows;
        let width = stride.min(PIECE / band);
        let height = PIECE / band / width * band;
        (0..rows).step_by(height).flat_map(move |row| {
            (0..stride).step_by(width).map(move |column| Piece {
                rows: row..rows.min(row + height),
                columns: column..stride.min(column + width),
                stride,
            })
        })
    }

    pub fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// The runs of the row-major tensor.
    pub fn runs(&self, element_bytes: usize) -> impl Iterator<Item = Run> {
        let count = if self.columns.len() == self.stride { 1 } else { self.rows.len() };
        let (first, length) = (self.rows.start * self.stride + self.columns.start, self.len() / count * element_bytes);
        (0..count).map(move |run| Run { first: first + run * self.stride, bytes: run * length..(run + 1) * length })
    }
}
