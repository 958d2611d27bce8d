//! Reads and writes the pieces of a slot in each encoding. No other code on the host knows how one lays out its bytes.
//!
//! Every encoding takes the pieces of `Cut::Bands`, and those of its `preferred_cut`.

use super::Slot;
use super::pieces::{Cut, Piece};
use crate::device::Memory;
use crate::error::Result;
use std::ops::Range;
use tensor_abi::{Encoding, PANEL};

/// So many columns of a panel are transposed together, within the first-level cache.
const TILE: usize = 64;

/// A slot in one allocation.
pub(super) struct Encoded<'a> {
    slot: &'a Slot,
    memory: &'a dyn Memory,
    pub encoding: Encoding,
    /// The stored bytes of the latest piece, unless they are its row-major elements.
    scratch: Vec<u8>,
}

impl<'a> Encoded<'a> {
    pub fn new(slot: &'a Slot, memory: &'a dyn Memory) -> Self {
        Encoded { slot, memory, encoding: slot.encoding(memory), scratch: Vec::new() }
    }

    /// The bytes of the allocation that it uses, with its padding.
    pub fn bytes(&self) -> Range<usize> {
        self.slot.offset..self.offset_of(self.encoding.elements(self.slot.shape))
    }

    /// The cut whose pieces follow one another in memory.
    pub fn preferred_cut(&self) -> Cut {
        match self.encoding {
            Encoding::RowMajor => Cut::Consecutive,
            Encoding::Panels => Cut::Bands,
        }
    }

    /// # Safety
    /// The memory has the slot, `elements` are valid, and nothing else uses the slot meanwhile.
    pub unsafe fn write(&mut self, piece: &Piece, elements: &[u8]) -> Result<()> {
        match self.encoding {
            Encoding::RowMajor => piece
                .runs(self.slot.dtype.bytes())
                .try_for_each(|run| unsafe { self.memory.upload(self.offset_of(run.first), &elements[run.bytes]) }),
            Encoding::Panels => {
                let offset = self.make_room_for_panels(piece);
                (transposes(self.slot.dtype.bytes()).pack)(elements, &mut self.scratch, piece.columns.len());
                unsafe { self.memory.upload(offset, &self.scratch) }
            }
        }
    }

    /// # Safety
    /// The memory has the slot, and nothing writes it meanwhile.
    pub unsafe fn read(&mut self, piece: &Piece, elements: &mut [u8]) -> Result<()> {
        match self.encoding {
            Encoding::RowMajor => piece
                .runs(self.slot.dtype.bytes())
                .try_for_each(|run| unsafe { self.memory.read(self.offset_of(run.first), &mut elements[run.bytes]) }),
            Encoding::Panels => {
                let offset = self.make_room_for_panels(piece);
                unsafe { self.memory.read(offset, &mut self.scratch) }?;
                (transposes(self.slot.dtype.bytes()).unpack)(&self.scratch, elements, piece.columns.len());
                Ok(())
            }
        }
    }

    fn offset_of(&self, stored_position: usize) -> usize {
        self.slot.offset + stored_position * self.slot.dtype.bytes()
    }

    /// Sizes the scratch for the piece's panels, which are contiguous in memory, and gives their offset there.
    fn make_room_for_panels(&mut self, Piece { rows, columns, stride }: &Piece) -> usize {
        self.scratch.resize(Encoding::Panels.elements(&[rows.len(), columns.len()]) * self.slot.dtype.bytes(), 0);
        self.offset_of(rows.start * stride + columns.start * PANEL)
    }
}

/// Each function takes a source, a target and the number of columns.
struct Transposes {
    pack: fn(&[u8], &mut [u8], usize),
    unpack: fn(&[u8], &mut [u8], usize),
}

fn transposes(element_bytes: usize) -> Transposes {
    match element_bytes {
        1 => Transposes { pack: pack::<1>, unpack: unpack::<1> },
        2 => Transposes { pack: pack::<2>, unpack: unpack::<2> },
        4 => Transposes { pack: pack::<4>, unpack: unpack::<4> },
        _ => unreachable!("no element has {element_bytes} bytes"),
    }
}

fn pack<const BYTES: usize>(matrix: &[u8], panels: &mut [u8], columns: usize) {
    let panels = panels.as_chunks_mut::<BYTES>().0.as_chunks_mut::<PANEL>().0.chunks_mut(columns);
    for (rows, panel) in matrix.as_chunks::<BYTES>().0.chunks(PANEL * columns).zip(panels) {
        if rows.len() < PANEL * columns {
            panel.fill([[0; BYTES]; PANEL]);
        }
        for (first, tile) in (0..).step_by(TILE).zip(panel.chunks_mut(TILE)) {
            for (lane, row) in (0..PANEL).zip(rows.chunks(columns)) {
                tile.iter_mut().zip(&row[first..]).for_each(|(column, &element)| column[lane] = element);
            }
        }
    }
}

fn unpack<const BYTES: usize>(panels: &[u8], matrix: &mut [u8], columns: usize) {
    let panels = panels.as_chunks::<BYTES>().0.as_chunks::<PANEL>().0.chunks(columns);
    for (rows, panel) in matrix.as_chunks_mut::<BYTES>().0.chunks_mut(PANEL * columns).zip(panels) {
        for (first, tile) in (0..).step_by(TILE).zip(panel.chunks(TILE)) {
            for (lane, row) in (0..PANEL).zip(rows.chunks_mut(columns)) {
                row[first..].iter_mut().zip(tile).for_each(|(element, column)| *element = column[lane]);
            }
        }
    }
}
