//! Cuts a convolution's outputs into tiles of 4 by 4, and transforms the 6 by 6 pixels under each.

use super::planes::Planes;
use super::sizes::{POINTS, SIDE};
use super::transforms::{Spread, Transform};
use crate::gemm::im2col::Im2col;
use crate::gemm::prefetch::PrefetchQueue;
use crate::lanes::{self, opaque};
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// Tiles count images, then rows, then columns.
#[derive(Clone, Copy)]
pub struct Tiling {
    /// The height and width count outputs.
    pub height: usize,
    pub width: usize,
    down: usize,
    across: usize,
}

/// Neighbouring tiles of one row.
pub struct Run {
    /// These are counted from the first tile that was asked for.
    pub tiles: Range<usize>,
    image: usize,
    /// The first output's row and column.
    pub top: usize,
    pub left: usize,
    /// That output's number among all pixels.
    pub pixel: usize,
}

impl Run {
    /// The pixels under its tile at `place`.
    #[inline(always)]
    pub fn square(&self, Im2col { data, image_stride, down, across, .. }: &Im2col, place: usize) -> Square<6> {
        let (top, left) = (self.top as isize - down.padding, (self.left + place * SIDE) as isize - across.padding);
        Square {
            corner: data.wrapping_offset(self.image as isize * image_stride + top * down.pitch + left * across.pitch),
            row_stride: down.pitch,
            column_stride: across.pitch,
            inside: Square::<6>::within(-top..down.input_size - top, -left..across.input_size - left),
        }
    }
}

impl Tiling {
    #[inline(always)]
    pub fn of(im2col: &Im2col) -> Tiling {
        let (height, width) = (im2col.down.output_size as usize, im2col.across.output_size as usize);
        Tiling { height, width, down: height.div_ceil(SIDE), across: width.div_ceil(SIDE) }
    }

    /// The whole rows of tiles that hold `pixels`.
    #[inline(always)]
    pub fn covering(&self, pixels: Range<usize>) -> Range<usize> {
        let row = |line: usize| line / self.height * self.down + line % self.height / SIDE;
        row(pixels.start / self.width) * self.across..(row((pixels.end - 1) / self.width) + 1) * self.across
    }

    #[inline(always)]
    pub fn runs(self, tiles: Range<usize>) -> impl Iterator<Item = Run> {
        let (row, mut column, mut done) = (tiles.start / self.across, tiles.start % self.across, 0);
        let (mut image, mut top) = (row / self.down, row % self.down * SIDE);
        core::iter::from_fn(move || {
            let (count, left) = ((self.across - column).min(tiles.len() - done), column * SIDE);
            let pixel = (image * self.height + top) * self.width + left;
            let run = Run { tiles: done..done + count, image, top, left, pixel };
            (image, top) = if top + SIDE < self.height { (image, top + SIDE) } else { (image + 1, 0) };
            (column, done) = (0, done + count);
            (count > 0).then_some(run)
        })
    }

    /// The runs of neighbouring outputs in `tiles`.
    #[inline(always)]
    pub fn lines(self, tiles: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.runs(tiles).flat_map(move |run| {
            let length = (run.tiles.len() * SIDE).min(self.width - run.left);
            let starts = (0..SIDE.min(self.height - run.top)).map(move |line| run.pixel + line * self.width);
            starts.map(move |start| start..start + length)
        })
    }
}

/// Queues what `spread` will read, but for the rows that the tiles above share.
#[inline(always)]
pub fn prefetch(im2col: &Im2col, tiles: Range<usize>, channels: Range<usize>, queue: &mut PrefetchQueue) {
    let (down, across) = (&im2col.down, &im2col.across);
    for run in Tiling::of(im2col).runs(tiles) {
        let (top, left) = (run.top as isize - down.padding, run.left as isize - across.padding);
        let columns = left.max(0)..across.input_size.min(left + (run.tiles.len() * SIDE + 2) as isize);
        for row in (if run.top == 0 { top } else { top + 2 }).max(0)..down.input_size.min(top + 6) {
            let first = run.image as isize * im2col.image_stride + row * down.pitch + columns.start * across.pitch;
            for channel in channels.clone().step_by(PANEL) {
                queue.push_strided(
                    im2col.data.wrapping_offset(first + channel as isize),
                    across.pitch as usize,
                    columns.len(),
                );
            }
        }
    }
}

/// Writes a row of each plane for each tile.
///
/// # Safety
/// The image has those tiles, with those channels side by side, and the planes have room for them in whole vectors.
#[inline(always)]
pub unsafe fn spread<V: Vector>(im2col: &Im2col, tiles: Range<usize>, channels: Range<usize>, target: Planes) {
    debug_assert!(im2col.channel_stride == 1 && channels.len() <= target.pitch);
    debug_assert!(tiles.len() * target.pitch <= target.plane);
    for run in Tiling::of(im2col).runs(tiles) {
        for (place, tile) in run.tiles.clone().enumerate() {
            let square = run.square(im2col, place);
            let square = Square::<6> { corner: square.corner.wrapping_add(channels.start), ..square };
            unsafe { square.transform::<V, Spread>(channels.len(), target, tile) };
        }
    }
}

/// Pixels whose channels lie side by side.
pub struct Square<const SIDE: usize> {
    pub corner: *const f32,
    pub row_stride: isize,
    pub column_stride: isize,
    /// A bit for each pixel, row by row. The others count as zero.
    pub inside: u64,
}

impl<const SIDE: usize> Square<SIDE> {
    const WHOLE: u64 = (1 << (SIDE * SIDE)) - 1;

    /// The bits of these rows and columns.
    #[inline(always)]
    pub fn within(rows: Range<isize>, columns: Range<isize>) -> u64 {
        let below = |end: isize, step: usize| (1u64 << (end.clamp(0, SIDE as isize) as usize * step)) - 1;
        let bits = |range: Range<isize>, step: usize| below(range.end, step) & !below(range.start, step);
        bits(rows, SIDE) & (bits(columns, 1) * (Self::WHOLE / ((1 << SIDE) - 1)))
    }

    /// # Safety
    /// The pixels inside have that many channels, and `row` of each plane has room for them in whole vectors.
    #[inline(always)]
    pub unsafe fn transform<V: Vector, T: Transform<SIDE, 6>>(&self, channels: usize, target: Planes, row: usize) {
        let (down, across) = (self.row_stride, self.column_stride);
        for channel in (0..channels).step_by(V::LANES) {
            let (from, to) = (self.corner.wrapping_add(channel), target.at(0, row).wrapping_add(channel));
            let pixel = |row: usize, column: usize| {
                opaque(from.wrapping_offset(row as isize * down)).wrapping_offset(column as isize * across)
            };
            let count = V::LANES.min(channels - channel);
            macro_rules! transform {
                (|$row:ident, $column:ident| $load:expr) => {
                    T::square::<V>(
                        #[inline(always)]
                        |$row, $column| unsafe { $load },
                        #[inline(always)]
                        |row, column, value| unsafe {
                            value.store(opaque(to.add(column * target.plane)).add(row * 6 * target.plane).cast_mut())
                        },
                    )
                };
            }
            let is_inside = |row: usize, column: usize| self.inside >> (row * SIDE + column) & 1 != 0;
            if count < V::LANES {
                let mut pixels = [V::splat(0.0); POINTS];
                for at in (0..SIDE * SIDE).filter(|at| is_inside(0, *at)) {
                    pixels[at] = unsafe { lanes::load(pixel(at / SIDE, at % SIDE), count) };
                }
                transform!(|row, column| *pixels.get_unchecked(row * SIDE + column));
            } else if self.inside == Self::WHOLE {
                transform!(|row, column| V::load(pixel(row, column)));
            } else {
                transform!(|row, column| if is_inside(row, column) {
                    V::load(pixel(row, column))
                } else {
                    V::splat(0.0)
                });
            }
        }
    }
}

impl Square<6> {
    /// A bit for each of the tile's outputs whose window has only zeros.
    ///
    /// # Safety
    /// The pixels inside have that many channels.
    #[inline(always)]
    pub unsafe fn blank_windows<V: Vector>(&self, channels: usize) -> u16 {
        let mut filled = 0u64;
        for at in (0..POINTS).filter(|at| self.inside >> at & 1 != 0) {
            let offset = (at / 6) as isize * self.row_stride + (at % 6) as isize * self.column_stride;
            for channel in (0..channels).step_by(V::LANES) {
                let from = self.corner.wrapping_offset(offset).wrapping_add(channel);
                let values: V = unsafe { lanes::load(from, V::LANES.min(channels - channel)) };
                if V::any(V::not(values.eq(V::splat(0.0)))) {
                    filled |= 1 << at;
                    break;
                }
            }
        }
        let across = filled | filled >> 1 | filled >> 2;
        let blank = !(across | across >> 6 | across >> 12);
        (0..SIDE).map(|row| (blank >> (6 * row) & 0b1111) << (SIDE * row)).sum::<u64>() as u16
    }
}
