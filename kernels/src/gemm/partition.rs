//! Divides a matmul's results among threads.

#![cfg_attr(not(any(unix, windows)), expect(dead_code, reason = "one thread divides nothing"))]

use crate::call::Call;
use crate::ranges::part_of;
use core::ops::Range;

/// A thread takes no share of fewer multiply-adds than this.
const THREAD_WORK: usize = 1 << 15;
/// Threads steal work only if each share has at least this many multiply-adds.
const STEALING_WORK: usize = 1 << 20;

/// A matmul's results.
pub struct Grid {
    pub batches: usize,
    pub rows: Axis,
    pub columns: Axis,
    /// The multiply-adds for each result.
    pub cost: usize,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    /// The axis is cut at multiples of this.
    pub unit: usize,
    /// A share is cut further only into parts this long, since each part reads or packs the other operand again.
    pub least: usize,
}

/// Some of a matmul's results.
#[derive(Clone)]
pub struct Part {
    pub batches: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// How many threads divide each axis.
#[derive(Clone, Copy)]
struct Threads {
    batches: usize,
    rows: usize,
    columns: usize,
}

impl Grid {
    /// The parts that this thread computes. None is empty.
    #[cfg(any(unix, windows))]
    #[inline(never)]
    pub fn parts<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = Part> {
        let work = (self.batches * self.rows.size * self.columns.size).saturating_mul(self.cost);
        let count = call.threads.min(work / THREAD_WORK).max(1);
        let (threads, chunks) = (self.arrange(count), call.chunks(work >= STEALING_WORK * count));
        let parts = chunks.map(move |chunk| {
            let mut part = self.share(threads, chunk.owner);
            // A chunk cuts the axis that gives the most pieces. Of equals, the last here wins.
            let batches = Axis { size: self.batches, unit: 1, least: 1 };
            let axes = [(&mut part.columns, self.columns), (&mut part.rows, self.rows), (&mut part.batches, batches)];
            let cuts = axes.map(|(range, axis)| Cut {
                pieces: (range.len() / axis.least).clamp(1, 8),
                unit: axis.unit,
                range,
            });
            let Cut { range, pieces, unit } = cuts.into_iter().max_by_key(|cut| cut.pieces).expect("there are three");
            let taken = chunk.of(pieces);
            let boundary = |piece: usize| range.start + (range.len() * piece / pieces).next_multiple_of(unit);
            *range = boundary(taken.start)..boundary(taken.end).min(range.end);
            part
        });
        parts.filter(|part| !(part.batches.is_empty() || part.rows.is_empty() || part.columns.is_empty()))
    }

    #[cfg(not(any(unix, windows)))]
    pub fn parts(&self, _: &Call) -> impl Iterator<Item = Part> {
        core::iter::once(Part { batches: 0..self.batches, rows: 0..self.rows.size, columns: 0..self.columns.size })
    }

    /// Arranges `count` threads so that the largest share is cheapest.
    fn arrange(&self, count: usize) -> Threads {
        let (bands, strips) = (self.rows.size.div_ceil(self.rows.unit), self.columns.size.div_ceil(self.columns.unit));
        let (mut best, mut least_cost) = (Threads { batches: 1, rows: 1, columns: 1 }, usize::MAX);
        for batches in (1..=count.min(self.batches)).rev() {
            for rows in 1..=(count / batches).min(bands) {
                let columns = (count / batches / rows).min(strips);
                let height = self.rows.size.min(bands.div_ceil(rows) * self.rows.unit);
                let width = strips.div_ceil(columns) * self.columns.unit;
                // Fetching an operand's element costs about as much as eight multiply-adds.
                let cost = self.batches.div_ceil(batches) * (height * width + 8 * (height + width));
                if cost < least_cost {
                    (best, least_cost) = (Threads { batches, rows, columns }, cost);
                }
            }
        }
        best
    }

    fn share(&self, threads: Threads, thread: usize) -> Part {
        let along = |Axis { size, unit, .. }: Axis, index: usize, parts: usize| {
            let units = part_of(size.div_ceil(unit), index % parts, parts);
            size.min(units.start * unit)..size.min(units.end * unit)
        };
        Part {
            batches: part_of(self.batches, thread / (threads.rows * threads.columns), threads.batches),
            rows: along(self.rows, thread / threads.columns, threads.rows),
            columns: along(self.columns, thread, threads.columns),
        }
    }
}

/// One way to cut a share into chunks.
struct Cut<'a> {
    range: &'a mut Range<usize>,
    pieces: usize,
    unit: usize,
}
