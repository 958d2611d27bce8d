//! Matmuls of bytes with quantised weights. Like the others, they hand blocks of sums to an epilogue.
//!
//! The weights are read where they lie, in panels of 16 outputs by one word of codes, which suits every unit. Sums of
//! integers are exact, so the units differ only in whether they fuse a multiplication with an addition.

mod filters;
mod grouped;
#[cfg(target_arch = "aarch64")]
mod neon;
mod rounding;
#[cfg(test)]
mod tests;
#[cfg(any(target_arch = "x86_64", test))]
mod tiles;
mod unit;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use filters::FilterMatmul;
pub use grouped::GroupedMatmul;
pub use rounding::RoundGroups;

use super::epilogue::{Block, Epilogue};
use super::partition::{Axis, Grid};
use crate::call::Call;
use crate::features::Features;
use crate::ranges::{even_piece, pieces, smaller};
use crate::scratch::Scratch;
use core::ops::Range;
use tensor_abi::PANEL;
use unit::Unit;

/// The columns that are multiplied together, and the distance between rows of sums.
const STRIP: usize = 4 * PANEL;
/// A strip of so many terms stays in the first-level cache while all rows pass it.
const BLOCK_TERMS: usize = 384;
/// So many rows keep their sums while the blocks of a strip pass. Every unit's band divides this.
const BLOCK_ROWS: usize = 288;

/// The routines of one unit.
#[derive(Clone, Copy)]
struct Routines {
    grouped: unsafe fn(&GroupedMatmul, &Call, &Epilogue),
    filters: unsafe fn(&FilterMatmul, &Call, &Epilogue),
}

impl Routines {
    const fn of<U: Unit>() -> Routines {
        Routines { grouped: grouped::run::<U>, filters: filters::run::<U> }
    }
}

/// The units go from the most to the least preferred. The last needs no feature.
const UNITS: &[(Features, Routines)] = &[
    #[cfg(target_arch = "x86_64")]
    (
        Features::AVX512_VNNI.with(Features::AMX_INT8),
        Routines::of::<tiles::WithTiles<crate::amx::Hardware, x86::Avx512Vnni>>(),
    ),
    #[cfg(target_arch = "x86_64")]
    (Features::AVX512_VNNI, Routines::of::<x86::Avx512Vnni>()),
    #[cfg(target_arch = "x86_64")]
    (Features::AVX_VNNI, Routines::of::<x86::AvxVnni>()),
    #[cfg(target_arch = "x86_64")]
    (Features::AVX2, Routines::of::<x86::PlainAvx2>()),
    #[cfg(target_arch = "aarch64")]
    (Features::DOTPROD, Routines::of::<neon::DotProduct>()),
    (Features::NONE, Routines::of::<unit::Portable>()),
];

fn routines(call: &Call) -> &'static Routines {
    let features = call.isa.features().permitted();
    &UNITS.iter().find(|(needed, _)| features.contains(*needed)).expect("the last unit needs no feature").1
}

/// The scratch that one thread needs for a quantised matmul of up to so many rows.
pub const fn quantized_scratch_bytes(rows: usize) -> usize {
    Scratch::bytes_for::<f32>(sums_length(rows)) + Scratch::bytes_for::<u8>(STRIP * BLOCK_TERMS)
}

/// AMX writes 32 rows at a time.
const fn sums_length(rows: usize) -> usize {
    smaller(rows.next_multiple_of(2 * PANEL), BLOCK_ROWS) * STRIP
}

/// Rows and columns of results, and a range of words or groups of their terms.
struct Piece {
    rows: Range<usize>,
    columns: Range<usize>,
    terms: Range<usize>,
}

/// Calls `multiply` with each piece of this thread's share, in the order in which a strip's weights lie, and with the next
/// piece. The terms are counted in units of `unit` codes, and are cut at multiples of `step` of those.
#[inline(always)]
fn for_each_piece(
    call: &Call,
    [m, n, terms]: [usize; 3],
    [unit, step]: [usize; 2],
    mut multiply: impl FnMut(&Piece, Option<&Piece>),
) {
    let grid = Grid {
        batches: 1,
        rows: Axis { size: m, unit: if m <= PANEL { PANEL } else { 6 }, least: 96 },
        columns: Axis { size: n, unit: 2 * PANEL, least: STRIP * if m <= PANEL { 8 } else { 1 } },
        cost: terms * unit,
    };
    let depth = even_piece(terms, BLOCK_TERMS / unit, step);
    for part in grid.parts(call) {
        let mut all = pieces(part.rows.clone(), even_piece(part.rows.len(), BLOCK_ROWS, 6))
            .flat_map(|rows| pieces(part.columns.clone(), STRIP).map(move |columns| (rows.clone(), columns)))
            .flat_map(|(rows, columns)| {
                pieces(0..terms, depth).map(move |terms| Piece { rows: rows.clone(), columns: columns.clone(), terms })
            })
            .peekable();
        while let Some(piece) = all.next() {
            multiply(&piece, all.peek());
        }
    }
}

/// Gives the epilogue a band of sums.
///
/// # Safety
/// The band lies inside the results and is this thread's to write. Its rows are `STRIP` apart from `values` on.
#[inline(always)]
unsafe fn finish(call: &Call, epilogue: &Epilogue, rows: Range<usize>, columns: &Range<usize>, values: *const f32) {
    let [rows, columns] = [&rows, columns].map(|range| range.start as isize..range.end as isize);
    let block = Block { call: *call, batch: 0, rows, columns, values, pitch: STRIP as isize };
    unsafe { epilogue.code.run(call.isa, &block) }
}
