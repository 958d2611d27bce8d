//! Turns a convolution's products into lines of outputs, and gives those to the epilogue.

use super::buffers::ForwardBuffers;
use super::cancellation::{Ballot, is_inexact, larger, scale, smaller};
use super::planes::Planes;
use super::recompute::Recompute;
use super::sizes::forward::MAX_TILES;
use super::sizes::{MAX_WIDTH, SIDE};
use super::tiles::{Square, Tiling};
use super::transforms::{Collect, Transform};
use super::worker::Worker;
use crate::math::abs;
use crate::ranges::set_bits;
use crate::simd::Vector;
use core::mem::MaybeUninit;
use core::ops::Range;

/// Finishes each pixel of `tiles` once, and leaves other things in `products`.
///
/// # Safety
/// The tiles and columns are this thread's, at most `MAX_TILES` and a strip. `products` has their products, and lies in
/// `buffers`, which were taken for the worker's task.
#[inline(always)]
pub unsafe fn collect<V: Vector>(
    worker: &Worker,
    tiles: Range<usize>,
    columns: Range<usize>,
    products: Planes,
    buffers: &ForwardBuffers,
) {
    debug_assert!(tiles.len() <= MAX_TILES && columns.len() <= worker.strip && worker.strip <= MAX_WIDTH);
    let outputs = buffers.outputs.span(0, SIDE * SIDE * tiles.len() * worker.strip);
    let (tiling, strip, channels) = (Tiling::of(&worker.im2col), worker.strip, worker.channels());
    let mut inexact = Pixels { list: [const { MaybeUninit::uninit() }; _], length: 0 };
    // For each tile of a run, a bit for each pixel that is inexact.
    let mut flags = [0u16; MAX_TILES];
    for run in tiling.runs(tiles) {
        let (line_floats, mut flagged) = (run.tiles.len() * SIDE * strip, 0);
        let (height, width) = (SIDE.min(tiling.height - run.top), tiling.width - run.left);
        for (place, tile) in run.tiles.clone().enumerate() {
            let inside = Square::<SIDE>::within(0..height as isize, 0..(width - place * SIDE) as isize) as u16;
            let (products, first) = (Planes { first: products.at(0, tile), ..products }, place * SIDE * strip);
            let lines = Lines { first: outputs.wrapping_add(first), line: line_floats, pixel: strip };
            let mut scales = MaybeUninit::<[f32; MAX_WIDTH]>::uninit();
            let results = Outputs { lines, inside, columns: columns.len(), scales: scales.as_mut_ptr().cast() };
            flags[place] = match unsafe { results.write::<V>(products) } {
                true => unsafe { results.examine::<V>(run.square(&worker.im2col, place), channels) },
                false => 0,
            };
            flagged |= flags[place];
        }
        let length = width.min(run.tiles.len() * SIDE);
        for line in 0..height {
            let (pixel, values) = (run.pixel + line * tiling.width, outputs.wrapping_add(line * line_floats));
            let is_flagged = |at: &usize| flags[at / SIDE] >> (line * SIDE + at % SIDE) & 1 != 0;
            let mut start = 0;
            for end in (0..if flagged == 0 { 0 } else { length }).filter(is_flagged).chain([length]) {
                if start < end {
                    unsafe { worker.finish(pixel + start..pixel + end, columns.clone(), values.add(start * strip)) };
                }
                if end < length {
                    inexact.push(pixel + end);
                }
                start = end + 1;
            }
        }
    }
    if inexact.length > 0 {
        let ForwardBuffers { products: windows, outputs: sums, packed_weights: weights, .. } = *buffers;
        unsafe { Recompute { worker, pixels: inexact.as_slice(), columns, windows, sums, weights }.run() };
    }
}

/// Where a tile's outputs go. Strides count floats.
#[derive(Clone, Copy)]
struct Lines {
    first: *mut f32,
    line: usize,
    pixel: usize,
}

impl Lines {
    /// Outputs count rows, then columns.
    #[inline(always)]
    fn at(self, output: usize) -> *mut f32 {
        self.first.wrapping_add(output / SIDE * self.line + output % SIDE * self.pixel)
    }
}

/// One tile's outputs, in at most a strip of columns.
struct Outputs {
    lines: Lines,
    /// A bit for each output that lies in the image.
    inside: u16,
    columns: usize,
    /// Room for the scale of each column's products.
    scales: *mut f32,
}

impl Outputs {
    /// Writes all 16 outputs and the scales, and says whether any output may be inexact.
    ///
    /// # Safety
    /// The products are readable, and the lines and scales writable, in whole vectors.
    #[inline(always)]
    unsafe fn write<V: Vector>(&self, products: Planes) -> bool {
        let (lines, mut ballot) = (self.lines, Ballot::<V>::new());
        for lane in (0..self.columns).step_by(V::LANES) {
            let from = products.first.wrapping_add(lane);
            let (mut scale, mut smallest) = (unsafe { scale::<V>(products, from) }, V::splat(f32::INFINITY));
            <Collect as Transform<6, SIDE>>::square::<V>(
                #[inline(always)]
                |row, column| unsafe { products.load(from, row, column) },
                #[inline(always)]
                |row, column, value| {
                    // Every product goes into one of the corners, so these show any that is not finite.
                    if row % 3 == 0 && column % 3 == 0 {
                        scale = larger(scale, abs(value));
                    }
                    smallest = smaller(smallest, abs(value));
                    unsafe { value.store(lines.at(row * SIDE + column).add(lane)) }
                },
            );
            // Beyond the image the windows are padding, and their results are noise that nobody reads.
            if self.inside != u16::MAX {
                smallest = V::splat(f32::INFINITY);
                for at in set_bits(self.inside.into()) {
                    smallest = smaller(smallest, abs(unsafe { V::load(lines.at(at).add(lane)) }));
                }
            }
            unsafe { scale.store(self.scales.add(lane)) };
            ballot.add(smallest, scale, V::LANES.min(self.columns - lane));
        }
        ballot.is_carried()
    }

    /// Gives a bit for each output that must be computed again. One whose window is blank just becomes zero.
    ///
    /// # Safety
    /// `write` has run, and `pixels` lie under the tile and have that many channels.
    #[inline(always)]
    unsafe fn examine<V: Vector>(&self, pixels: Square<6>, channels: usize) -> u16 {
        // Scales are inexact beside themselves only if they are not finite, and zero times such a weight is a NaN.
        if unsafe { is_inexact::<V>(self.scales, self.scales, self.columns) } {
            return self.inside;
        }
        let (blank, mut inexact) = (unsafe { pixels.blank_windows::<V>(channels) }, 0);
        for at in set_bits((self.inside & blank).into()) {
            for lane in (0..self.columns).step_by(V::LANES) {
                unsafe { V::splat(0.0).store(self.lines.at(at).add(lane)) };
            }
        }
        for at in set_bits((self.inside & !blank).into()) {
            inexact |= u16::from(unsafe { is_inexact::<V>(self.lines.at(at), self.scales, self.columns) }) << at;
        }
        inexact
    }
}

/// Pixels of one block. There are seldom any, so the list is not cleared beforehand.
struct Pixels {
    list: [MaybeUninit<usize>; MAX_TILES * SIDE * SIDE],
    length: usize,
}

impl Pixels {
    #[inline(always)]
    fn push(&mut self, pixel: usize) {
        self.list[self.length].write(pixel);
        self.length += 1;
    }

    #[inline(always)]
    fn as_slice(&self) -> &[usize] {
        // SAFETY: `push` has written so many.
        unsafe { self.list[..self.length].assume_init_ref() }
    }
}
