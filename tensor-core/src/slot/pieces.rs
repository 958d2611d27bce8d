//! Moves a slot's elements between its storage and PyTorch's order, a cache-sized piece at a time.

use super::Slot;
use crate::device::Memory;
use crate::error::Result;
use std::ops::Range;
use tensor_kernels::PANEL;

/// The most elements in a piece.
pub(crate) const PIECE: usize = 1 << 16;
/// So many columns of a panel are transposed together, within the first-level cache.
const TILE: usize = 64;

/// A rectangle of the slot's matrix that is contiguous in storage. An unpacked slot is one long row.
struct Piece {
    rows: Range<usize>,
    columns: Range<usize>,
    /// The length of the matrix's rows.
    stride: usize,
    /// In elements, with the padding.
    stored: Range<usize>,
}

impl Slot {
    /// `source` fills each run of elements that it is given, from the position of the first.
    ///
    /// # Safety
    /// `memory` has this slot, `source` gives valid elements, and nothing else uses the slot meanwhile.
    pub(crate) unsafe fn write_from(
        &self,
        memory: &dyn Memory,
        mut source: impl FnMut(usize, &mut [u32]) -> Result<()>,
    ) -> Result<()> {
        let (mut plain, mut packed, mut narrow) = (Vec::new(), Vec::new(), Vec::new());
        self.pieces().try_for_each(|piece| {
            plain.resize(piece.rows.len() * piece.columns.len(), 0);
            piece.runs().try_for_each(|(first, run)| source(first, &mut plain[run]))?;
            let words = if self.packed { piece.pack(&plain, &mut packed) } else { &plain };
            let bytes = self.element.narrow(words, &mut narrow);
            unsafe { memory.upload(self.offset + piece.stored.start * self.element.bytes(), bytes) }
        })
    }

    /// `sink` gets each run of elements once, with the position of the first.
    ///
    /// # Safety
    /// `memory` has this slot, and nothing writes it meanwhile.
    pub(crate) unsafe fn read_into(
        &self,
        memory: &dyn Memory,
        mut sink: impl FnMut(usize, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let (mut stored, mut plain) = (Vec::new(), Vec::new());
        self.pieces().try_for_each(|piece| {
            let offset = self.offset + piece.stored.start * self.element.bytes();
            stored.resize(piece.stored.len(), 0u32);
            let bytes = &mut bytemuck::cast_slice_mut(&mut stored)[..piece.stored.len() * self.element.bytes()];
            unsafe { memory.read(offset, bytes) }?;
            self.element.widen(&mut stored);
            let words = if self.packed { piece.unpack(&stored, &mut plain) } else { &stored };
            piece.runs().try_for_each(|(first, run)| sink(first, &words[run]))
        })
    }

    /// Whole panels where those fit, and otherwise some columns of one.
    fn pieces(&self) -> impl Iterator<Item = Piece> {
        let (count, height) = if self.packed { (self.shape[0], PANEL) } else { (1, 1) };
        let stride = self.len() / count;
        let width = stride.min(PIECE / height);
        let depth = PIECE / height / width * height;
        (0..count).step_by(depth).flat_map(move |row| {
            (0..stride).step_by(width).map(move |column| {
                let (rows, columns) = (row..count.min(row + depth), column..stride.min(column + width));
                let start = row * stride + column * height;
                let stored = start..start + rows.len().next_multiple_of(height) * columns.len();
                Piece { rows, columns, stride, stored }
            })
        })
    }
}

impl Piece {
    /// The parts that are contiguous in PyTorch's order: where each starts there, and its place among the
    /// piece's own row-major elements.
    fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (rows, width) = (self.rows.len(), self.columns.len());
        let (count, length) = if width == self.stride { (1, rows * width) } else { (rows, width) };
        let first = self.rows.start * self.stride + self.columns.start;
        (0..count).map(move |run| (first + run * self.stride, run * length..(run + 1) * length))
    }

    fn pack<'a>(&self, plain: &[u32], packed: &'a mut Vec<u32>) -> &'a [u32] {
        let width = self.columns.len();
        packed.resize(self.stored.len(), 0);
        for (rows, panel) in plain.chunks(PANEL * width).zip(packed.as_chunks_mut::<PANEL>().0.chunks_mut(width)) {
            if rows.len() < PANEL * width {
                panel.fill([0; PANEL]);
            }
            for (first, tile) in (0..).step_by(TILE).zip(panel.chunks_mut(TILE)) {
                for (lane, row) in (0..PANEL).zip(rows.chunks(width)) {
                    tile.iter_mut().zip(&row[first..]).for_each(|(column, &word)| column[lane] = word);
                }
            }
        }
        packed
    }

    fn unpack<'a>(&self, packed: &[u32], plain: &'a mut Vec<u32>) -> &'a [u32] {
        let width = self.columns.len();
        plain.resize(self.rows.len() * width, 0);
        for (rows, panel) in plain.chunks_mut(PANEL * width).zip(packed.as_chunks::<PANEL>().0.chunks(width)) {
            for (first, tile) in (0..).step_by(TILE).zip(panel.chunks(TILE)) {
                for (lane, row) in (0..PANEL).zip(rows.chunks_mut(width)) {
                    row[first..].iter_mut().zip(tile).for_each(|(word, column)| *word = column[lane]);
                }
            }
        }
        plain
    }
}
