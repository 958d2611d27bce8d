//! Divides a product among threads.

use crate::call::{Call, part_of};
use std::ops::Range;

/// A thread takes no smaller share, in multiply-adds.
const THREAD_WORK: usize = 1 << 15;
/// Nobody helps with a smaller one.
const HELPED_WORK: usize = 1 << 20;

/// A product's results.
pub struct Grid {
    /// Batches, rows and columns.
    pub sizes: [usize; 3],
    /// Rows and columns are cut at multiples of these.
    pub units: [usize; 2],
    /// A share is cut further only into so many rows or columns, since each part reads or packs the other operand again.
    pub least: [usize; 2],
    /// The multiply-adds for each result.
    pub cost: usize,
}

impl Grid {
    /// The batches, rows and columns that this thread computes. None is empty.
    #[inline(never)]
    pub fn parts<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = [Range<usize>; 3]> {
        let work = self.sizes.iter().product::<usize>() * self.cost;
        let threads = call.threads.min(work / THREAD_WORK).max(1);
        let (grid, claims) = (self.threads_along(threads), call.claims(work >= HELPED_WORK * threads));
        let parts = claims.map(move |claim| {
            let mut part = self.share(grid, claim.owner);
            let [units, least] = [self.units, self.least].map(|[rows, columns]| [1, rows, columns]);
            let counts = [0, 1, 2].map(|axis| (part[axis].len() / least[axis]).clamp(1, 8));
            let axis = (0..3).rev().max_by_key(|&axis| counts[axis]).expect("there are three");
            let (whole, own) = (part[axis].clone(), claim.of(counts[axis]));
            let boundary =
                |piece: usize| whole.start + (whole.len() * piece / counts[axis]).next_multiple_of(units[axis]);
            part[axis] = boundary(own.start)..boundary(own.end).min(whole.end);
            part
        });
        parts.filter(|part| !part.iter().any(Range::is_empty))
    }

    /// How many threads divide the batches, the rows and the columns, so that the largest share is cheapest.
    fn threads_along(&self, threads: usize) -> [usize; 3] {
        let Grid { sizes: [batches, rows, columns], units: [band, strip], .. } = *self;
        let (bands, strips) = (rows.div_ceil(band), columns.div_ceil(strip));
        let mut best = (usize::MAX, [1; 3]);
        for by_batch in (1..=threads.min(batches)).rev() {
            for by_row in 1..=(threads / by_batch).min(bands) {
                let by_column = (threads / by_batch / by_row).min(strips);
                let (height, width) = (rows.min(bands.div_ceil(by_row) * band), strips.div_ceil(by_column) * strip);
                // Fetching an operand's element costs about as much as eight multiply-adds.
                let cost = batches.div_ceil(by_batch) * (height * width + 8 * (height + width));
                if cost < best.0 {
                    best = (cost, [by_batch, by_row, by_column]);
                }
            }
        }
        best.1
    }

    fn share(&self, [by_batch, by_row, by_column]: [usize; 3], thread: usize) -> [Range<usize>; 3] {
        let Grid { sizes: [batches, rows, columns], units: [band, strip], .. } = *self;
        let along = |size: usize, unit: usize, index: usize, parts: usize| {
            let units = part_of(size.div_ceil(unit), index % parts, parts);
            size.min(units.start * unit)..size.min(units.end * unit)
        };
        [
            part_of(batches, thread / (by_row * by_column), by_batch),
            along(rows, band, thread / by_column, by_row),
            along(columns, strip, thread, by_column),
        ]
    }
}

/// The length, at most `limit`, that cuts `total` into nearly equal pieces at multiples of `unit`. `limit` is such a multiple.
#[inline(always)]
pub fn even_piece(total: usize, limit: usize, unit: usize) -> usize {
    if total <= limit { total } else { total.div_ceil(total.div_ceil(limit)).next_multiple_of(unit) }
}
