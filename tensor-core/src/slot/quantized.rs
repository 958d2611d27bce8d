//! Reads and writes the tables of a quantised slot, a piece at a time.

use super::Slot;
use super::encoding::Encoded;
use super::pieces::Piece;
use super::rounded::{Grid, Rounded};
use crate::device::Memory;
use crate::error::Result;
use alloc::string::String;
use alloc::vec::Vec;
use tensor_abi::{LARGEST_WEIGHT, Table};

impl Slot {
    pub(crate) fn grid(&self) -> Option<Grid> {
        self.quantization.map(|quantization| Grid::new(quantization, self.shape))
    }

    /// `source` fills each of the pieces of the slot's `grid`.
    ///
    /// # Safety
    /// `memory` has this slot, `source` gives codes in their range, and nothing else uses the slot meanwhile.
    pub(crate) unsafe fn write_rounded(
        &self,
        memory: &dyn Memory,
        grid: Grid,
        mut source: impl FnMut(&Piece, &mut Rounded) -> Result<()>,
    ) -> Result<()> {
        let (Grid { quantization, geometry }, mut rounded) = (grid, Rounded::default());
        let (places, mask) = (places(grid), (1 << quantization.bits) - 1);
        let stored = |code: i8| (i32::from(code) + quantization.bias()) as u32 & mask;
        let zeros = (0..quantization.codes_in_a_word()).map(|k| stored(0) << quantization.shift(k)).sum();
        grid.pieces().try_for_each(|piece| {
            source(&piece, &mut rounded)?;
            let (mut words, mut sums) = (Vec::<u32>::new(), Vec::<i32>::new());
            for line in grid.lines_in(&piece) {
                let first = words.len();
                words.resize(first + geometry.codes / quantization.codes_in_a_word(), zeros);
                let mut sum = 0;
                for (at, &(word, shift)) in line.zip(&places) {
                    words[first + word] ^= (stored(rounded.codes[at]) ^ stored(0)) << shift;
                    sum += i32::from(rounded.codes[at]);
                }
                sums.push(sum);
            }
            let scales = grid.lines_in(&grid.scales_of(&piece)).flatten().map(|at| rounded.scales[at]);
            let scales: Vec<u16> = scales.collect();
            let contents = [bytemuck::cast_slice(&words), bytemuck::cast_slice(&scales), bytemuck::cast_slice(&sums)];
            quantization.tables(geometry).zip(contents).try_for_each(|(table, bytes)| unsafe {
                self.table_in(memory, table).write(&rows_of(table, grid, &piece), bytes)
            })
        })
    }

    /// `sink` gets each of the pieces of the slot's `grid`, and may overwrite it.
    ///
    /// # Safety
    /// `memory` has this slot, and nothing writes it meanwhile.
    pub(crate) unsafe fn read_rounded(
        &self,
        memory: &dyn Memory,
        grid: Grid,
        mut sink: impl FnMut(&Piece, &mut Rounded) -> Result<()>,
    ) -> Result<()> {
        let (Grid { quantization, geometry }, mut rounded) = (grid, Rounded::default());
        let (places, mask) = (places(grid), (1 << quantization.bits) - 1);
        grid.pieces().try_for_each(|piece| {
            let (scales_piece, lines) = (grid.scales_of(&piece), piece.len() / geometry.length);
            let line_words = geometry.codes / quantization.codes_in_a_word();
            let (mut words, mut scales) = (vec![0u32; lines * line_words], vec![0u16; scales_piece.len()]);
            let contents = [bytemuck::cast_slice_mut(&mut words), bytemuck::cast_slice_mut(&mut scales)];
            for (table, bytes) in quantization.tables(geometry).zip(contents) {
                unsafe { self.table_in(memory, table).read(&rows_of(table, grid, &piece), bytes) }?;
            }
            rounded.codes.resize(piece.len(), 0);
            rounded.scales.resize(scales.len(), 0);
            for (line, words) in grid.lines_in(&piece).zip(words.chunks(line_words)) {
                for (at, &(word, shift)) in line.zip(&places) {
                    rounded.codes[at] = ((words[word] >> shift & mask) as i32 - quantization.bias()) as i8;
                }
            }
            for (at, scale) in grid.lines_in(&scales_piece).flatten().zip(scales) {
                rounded.scales[at] = scale;
            }
            sink(&piece, &mut rounded)
        })
    }

    /// Copies its codes and scales as they are.
    ///
    /// # Safety
    /// As for `copy`.
    pub(super) unsafe fn copy_rounded(&self, grid: Grid, source: &dyn Memory, target: &dyn Memory) -> Result<()> {
        let mut bytes = Vec::new();
        for table in grid.quantization.tables(grid.geometry) {
            for piece in grid.pieces().map(|piece| rows_of(table, grid, &piece)) {
                bytes.resize(piece.len() * table.dtype.bytes(), 0);
                unsafe { self.table_in(source, table).read(&piece, &mut bytes) }?;
                unsafe { self.table_in(target, table).write(&piece, &bytes) }?;
            }
        }
        Ok(())
    }

    /// The first of these `f32`s that the slot cannot hold.
    pub(crate) fn unroundable(&self, floats: &[u8]) -> Option<String> {
        let name = self.quantization?.name();
        let unfit = floats
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_ne_bytes(bytes))
            .find(|float| !(-LARGEST_WEIGHT..=LARGEST_WEIGHT).contains(float))?;
        Some(format!("holds {unfit:e}, which cannot be rounded to {name}"))
    }

    fn table_in<'a>(&self, memory: &'a dyn Memory, table: Table) -> Encoded<'a> {
        Encoded::of_matrix(memory, self.offset + table.offset, table.dtype, table.columns)
    }
}

/// The word of a line that holds each of its elements, and the place in that word.
fn places(Grid { quantization, geometry }: Grid) -> Vec<(usize, usize)> {
    let positions = (0..geometry.length).map(|k| geometry.position(k));
    positions.map(|position| (position / quantization.codes_in_a_word(), quantization.shift(position))).collect()
}

/// The rows of a table that belong to the lines of `piece`.
fn rows_of(table: Table, grid: Grid, piece: &Piece) -> Piece {
    let rows = if grid.has_columns() { &piece.columns } else { &piece.rows };
    Piece { rows: rows.clone(), columns: 0..table.columns, stride: table.columns }
}
