//! Reads and writes the pieces of a slot in each encoding. No other code on the host knows how one lays out its bytes.
//!
//! Every encoding takes the pieces of `Cut::Bands`, and those of its `preferred_cut`.

use super::Slot;
use super::pieces::{Cut, Piece, Run};
use crate::device::Memory;
use crate::error::Result;
use alloc::vec::Vec;
use core::ops::Range;
use tensor_abi::{DType, Encoding, PANEL};

/// So many columns of a panel are transposed together, within the first-level cache.
const TILE: usize = 64;

/// A slot, or a table of a quantised one, in one allocation.
pub(super) struct Encoded<'a> {
    memory: &'a dyn Memory,
    offset: usize,
    /// The bytes of an element.
    width: usize,
    filters: Filters,
    shape: &'static [usize],
    pub encoding: Encoding,
    /// The stored bytes of the latest piece, unless they are its row-major elements.
    scratch: Vec<u8>,
}

impl<'a> Encoded<'a> {
    pub fn new(slot: &Slot, memory: &'a dyn Memory) -> Self {
        let (filters, encoding) = (Filters::of(slot), slot.encoding(memory));
        Encoded {
            memory,
            offset: slot.offset,
            width: slot.dtype.bytes(),
            filters,
            shape: slot.shape,
            encoding,
            scratch: Vec::new(),
        }
    }

    pub fn of_matrix(memory: &'a dyn Memory, offset: usize, dtype: DType, columns: usize) -> Self {
        let (filters, encoding) = (Filters { channels: columns, taps: 1 }, memory.weight_encoding(2));
        Encoded { memory, offset, width: dtype.bytes(), filters, shape: &[], encoding, scratch: Vec::new() }
    }

    /// The bytes of the allocation that it uses, with its padding.
    pub fn bytes(&self, shape: &[usize]) -> Range<usize> {
        self.offset..self.offset_of(self.encoding.elements(shape))
    }

    /// The cut whose pieces follow one another in memory.
    pub fn preferred_cut(&self) -> Cut {
        match self.encoding {
            Encoding::RowMajor | Encoding::InnerPanels(_) => Cut::Consecutive,
            Encoding::Panels => Cut::Bands,
            Encoding::ChannelsLast => Cut::Rows,
        }
    }

    /// # Safety
    /// The memory has the slot, `elements` are valid, and nothing else uses the slot meanwhile.
    pub unsafe fn write(&mut self, piece: &Piece, elements: &[u8]) -> Result<()> {
        match self.encoding {
            Encoding::RowMajor | Encoding::InnerPanels(_) => self
                .runs(piece)
                .try_for_each(|run| unsafe { self.memory.upload(self.offset_of(run.first), &elements[run.bytes]) }),
            Encoding::Panels => {
                let offset = self.make_room_for_panels(piece);
                (transposes(self.width).pack)(elements, &mut self.scratch, piece.columns.len());
                unsafe { self.memory.upload(offset, &self.scratch) }
            }
            Encoding::ChannelsLast => {
                let (width, filters) = (self.width, self.filters);
                self.scratch.resize(elements.len(), 0);
                (transposes(width).to_channels_last)(filters, piece, elements, &mut self.scratch);
                filters.stored_runs(piece, width).try_for_each(|run| unsafe {
                    self.memory.upload(self.offset_of(run.first), &self.scratch[run.bytes])
                })
            }
        }
    }

    /// # Safety
    /// The memory has the slot, and nothing writes it meanwhile.
    pub unsafe fn read(&mut self, piece: &Piece, elements: &mut [u8]) -> Result<()> {
        match self.encoding {
            Encoding::RowMajor | Encoding::InnerPanels(_) => self
                .runs(piece)
                .try_for_each(|run| unsafe { self.memory.read(self.offset_of(run.first), &mut elements[run.bytes]) }),
            Encoding::Panels => {
                let offset = self.make_room_for_panels(piece);
                unsafe { self.memory.read(offset, &mut self.scratch) }?;
                (transposes(self.width).unpack)(&self.scratch, elements, piece.columns.len());
                Ok(())
            }
            Encoding::ChannelsLast => {
                let (width, filters) = (self.width, self.filters);
                self.scratch.resize(elements.len(), 0);
                filters.stored_runs(piece, width).try_for_each(|run| unsafe {
                    self.memory.read(self.offset_of(run.first), &mut self.scratch[run.bytes])
                })?;
                (transposes(width).from_channels_last)(filters, piece, &self.scratch, elements);
                Ok(())
            }
        }
    }

    /// The parts of the piece that are contiguous in memory, for an encoding that needs no transposing in between.
    fn runs(&self, piece: &Piece) -> impl Iterator<Item = Run> {
        let (width, shape, encoding) = (self.width, self.shape, self.encoding);
        piece.runs(width).flat_map(move |mut rest| {
            core::iter::from_fn(move || {
                let (first, most) = match encoding {
                    _ if rest.bytes.is_empty() => return None,
                    Encoding::InnerPanels(axis) => in_inner_panels(shape, axis, rest.first),
                    _ => (rest.first, usize::MAX),
                };
                let (start, count) = (rest.bytes.start, most.min(rest.bytes.len() / width));
                (rest.first, rest.bytes.start) = (rest.first + count, start + count * width);
                Some(Run { first, bytes: start..rest.bytes.start })
            })
        })
    }

    fn offset_of(&self, stored_position: usize) -> usize {
        self.offset + stored_position * self.width
    }

    /// Sizes the scratch for the piece's panels, which are contiguous in memory, and gives their offset there.
    fn make_room_for_panels(&mut self, Piece { rows, columns, stride }: &Piece) -> usize {
        self.scratch.resize(Encoding::Panels.elements(&[rows.len(), columns.len()]) * self.width, 0);
        self.offset_of(rows.start * stride + columns.start * PANEL)
    }
}

/// Where the element at a row-major `position` is stored, and how many from there on are neighbours in both orders.
fn in_inner_panels(shape: &[usize], axis: usize, position: usize) -> (usize, usize) {
    let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product::<usize>());
    let (before, along) = (position / inner / shape[axis], position / inner % shape[axis]);
    let stored = ((along / PANEL * outer + before) * inner + position % inner) * PANEL + along % PANEL;
    (stored, if inner == 1 { (PANEL - along % PANEL).min(shape[axis] - along) } else { 1 })
}

/// A row of a weight is a filter of `[channels, taps]`, which `Encoding::ChannelsLast` transposes.
#[derive(Clone, Copy)]
struct Filters {
    channels: usize,
    taps: usize,
}

/// The elements of a piece that have one row and one tap. They are neighbours in memory, and `taps` apart in the piece.
struct Strand {
    in_slot: usize,
    in_piece: usize,
    /// Their positions among the piece's elements, once those are in the stored order.
    sorted: Range<usize>,
}

impl Filters {
    fn of(slot: &Slot) -> Filters {
        Filters { channels: slot.shape.get(1).copied().unwrap_or(1), taps: slot.shape.iter().skip(2).product() }
    }

    /// With whole rows, they come in the order of memory.
    fn strands(self, Piece { rows, columns, stride }: &Piece) -> impl Iterator<Item = Strand> {
        let leading_columns = columns.start..columns.end.min(columns.start + self.taps);
        let starts = rows.clone().flat_map(move |row| leading_columns.clone().map(move |column| (row, column)));
        starts.scan(0..0, move |sorted, (row, column)| {
            *sorted = sorted.end..sorted.end + (columns.end - column).div_ceil(self.taps);
            Some(Strand {
                in_slot: row * stride + column % self.taps * self.channels + column / self.taps,
                in_piece: (row - rows.start) * columns.len() + column - columns.start,
                sorted: sorted.clone(),
            })
        })
    }

    /// The parts of the sorted piece that are contiguous in memory.
    fn stored_runs(self, piece: &Piece, width: usize) -> impl Iterator<Item = Run> {
        let mut strands = self.strands(piece).peekable();
        core::iter::from_fn(move || {
            let Strand { in_slot, mut sorted, .. } = strands.next()?;
            while let Some(next) = strands.next_if(|next| next.in_slot == in_slot + sorted.len()) {
                sorted.end = next.sorted.end;
            }
            Some(Run { first: in_slot, bytes: sorted.start * width..sorted.end * width })
        })
    }
}

/// Each function takes a source and a target. Those for panels also take the number of columns.
struct Transposes {
    pack: fn(&[u8], &mut [u8], usize),
    unpack: fn(&[u8], &mut [u8], usize),
    to_channels_last: fn(Filters, &Piece, &[u8], &mut [u8]),
    from_channels_last: fn(Filters, &Piece, &[u8], &mut [u8]),
}

fn transposes(element_bytes: usize) -> Transposes {
    fn of<const BYTES: usize>() -> Transposes {
        Transposes {
            pack: pack::<BYTES>,
            unpack: unpack::<BYTES>,
            to_channels_last: to_channels_last::<BYTES>,
            from_channels_last: from_channels_last::<BYTES>,
        }
    }
    match element_bytes {
        1 => of::<1>(),
        2 => of::<2>(),
        4 => of::<4>(),
        _ => unreachable!("no element has {element_bytes} bytes"),
    }
}

fn to_channels_last<const BYTES: usize>(filters: Filters, piece: &Piece, elements: &[u8], sorted: &mut [u8]) {
    let (elements, sorted) = (elements.as_chunks::<BYTES>().0, sorted.as_chunks_mut::<BYTES>().0);
    for strand in filters.strands(piece) {
        let channels = elements[strand.in_piece..].iter().step_by(filters.taps);
        sorted[strand.sorted].iter_mut().zip(channels).for_each(|(place, &element)| *place = element);
    }
}

fn from_channels_last<const BYTES: usize>(filters: Filters, piece: &Piece, sorted: &[u8], elements: &mut [u8]) {
    let (sorted, elements) = (sorted.as_chunks::<BYTES>().0, elements.as_chunks_mut::<BYTES>().0);
    for strand in filters.strands(piece) {
        let channels = elements[strand.in_piece..].iter_mut().step_by(filters.taps);
        sorted[strand.sorted].iter().zip(channels).for_each(|(&element, place)| *place = element);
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
