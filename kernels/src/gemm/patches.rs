//! A convolution's left operand: one row for each output pixel, and one column, or feature, for each
//! channel and tap. That matrix is never built. The part of the image under a block is copied once,
//! with its padding, and two tables say where each pixel's and each feature's elements lie.

use crate::lanes;
use crate::simd::Vector;
use std::ops::Range;

/// The most pixels in a block.
pub const MAX_PIXELS: usize = 1024;
/// Planes are up to this much longer than their contents, to start in different cache sets.
const PLANE_SLACK: usize = 32;
/// A wide stride or dilation leaves most of a band unread. Beyond this many floats for each that
/// is read, the taps are copied one by one.
const SPARSEST: usize = 3;

/// A window's way along one axis of an image. Output `o` has tap `t` at `o * step + t * dilation - padding`.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub size: isize,
    /// In floats.
    pub stride: isize,
    pub outputs: isize,
    pub taps: isize,
    pub step: isize,
    pub dilation: isize,
    pub padding: isize,
}

impl Slide {
    /// How many positions so many neighbouring outputs cover.
    #[inline(always)]
    fn span(&self, outputs: usize) -> usize {
        ((outputs as isize - 1) * self.step + (self.taps - 1) * self.dilation + 1) as usize
    }
}

/// Pixels count images, then rows, then columns. Features count channels, then rows, then columns.
#[derive(Clone, Copy, Debug)]
pub struct Patches {
    pub data: *const f32,
    pub image_stride: isize,
    pub channel_stride: isize,
    pub down: Slide,
    pub across: Slide,
    /// Whether features are the rows and pixels the depth, as in a weight's gradient.
    pub transposed: bool,
}

/// Where a block goes. Its element is at `floats + pixels[p] + features[f]`, counting from its corner.
pub struct Packed {
    pub floats: *mut f32,
    pub capacity: usize,
    pub pixels: *mut u32,
    pub features: *mut u32,
}

/// Output rows of one image, from the column `first` on, of which `pixels` belong to the block.
struct Band {
    image: usize,
    rows: Range<usize>,
    first: usize,
    pixels: Range<usize>,
}

impl Patches {
    #[inline(always)]
    pub fn taps(&self) -> usize {
        (self.down.taps * self.across.taps) as usize
    }

    /// How many of `features` a block takes: whole vectors of channels where `most` allows.
    pub fn feature_run(&self, features: usize, most: usize) -> usize {
        let fitting = most / self.taps();
        let Some(unit) = [16, 8, 1].into_iter().find(|&unit| fitting >= unit) else { return most };
        let channels = features / self.taps();
        if channels <= fitting {
            return features;
        }
        channels.div_ceil(channels.div_ceil(fitting / unit * unit)).next_multiple_of(unit) * self.taps()
    }

    /// How many pixels a block takes, up to `most`, if it must fit `capacity`: whole rows where possible.
    pub fn pixel_run(&self, features: usize, most: usize, capacity: usize) -> usize {
        let (height, width) = (self.down.outputs as usize, self.across.outputs as usize);
        let channels = features.div_ceil(self.taps()) + 1;
        let mut limit = most;
        loop {
            let run = if limit < width { limit } else { limit / width * width };
            let rows = run.div_ceil(width) + 1;
            let lines = rows * self.down.step as usize + (rows.div_ceil(height) + 1) * self.down.span(1);
            let banded = lines * self.across.span(run.min(width)) + PLANE_SLACK;
            let floats = if banded <= SPARSEST * run * self.taps() { banded } else { run * self.taps() };
            if floats * channels <= capacity || run == 1 {
                return run;
            }
            limit = (run * 3 / 4).max(1);
        }
    }

    /// # Safety
    /// The block's elements inside the image are readable, it is no larger than `pixel_run` allows for
    /// the capacity, and the tables have an entry for each pixel and feature.
    #[inline(always)]
    pub unsafe fn pack<V: Vector>(&self, pixels: Range<usize>, features: Range<usize>, target: &Packed) {
        let channels = features.start / self.taps()..features.end.div_ceil(self.taps());
        let pitch = self.across.span(pixels.len().min(self.across.outputs as usize));
        let lines: usize = self.bands(pixels.clone()).map(|band| self.down.span(band.rows.len())).sum();
        let (banded, unrolled) = (lines * pitch + PLANE_SLACK, pixels.len() * self.taps());
        let in_bands = banded <= SPARSEST * unrolled && banded * channels.len() <= target.capacity;
        assert!(in_bands || unrolled * channels.len() <= target.capacity, "a block of patches is too large");
        unsafe {
            let steps = if in_bands {
                self.pack_bands::<V>(pixels, channels.clone(), [lines, pitch], target)
            } else {
                self.pack_taps::<V>(pixels, channels.clone(), target)
            };
            self.list_features(features.start - channels.start * self.taps(), features.len(), steps, target.features);
        }
    }

    /// Gives the floats from one channel, row of taps and tap to the next.
    #[inline(always)]
    unsafe fn pack_bands<V: Vector>(
        &self,
        pixels: Range<usize>,
        channels: Range<usize>,
        [lines, pitch]: [usize; 2],
        target: &Packed,
    ) -> [usize; 3] {
        let (down, across) = (&self.down, &self.across);
        // A transposed tile runs through one channel's pixels, so those lie together.
        let is_planar = self.transposed || across.stride == 1;
        let plane = (lines * pitch).next_multiple_of(16) | 16;
        let [pixel_step, channel_step] = if is_planar { [1, plane] } else { [channels.len(), 1] };
        let (mut first_line, mut entry) = (0, target.pixels);
        for band in self.bands(pixels) {
            let left = band.first as isize * across.step - across.padding;
            let inside =
                (-left).clamp(0, pitch as isize) as usize..(across.size - left).clamp(0, pitch as isize) as usize;
            for line in 0..down.span(band.rows.len()) {
                let row = band.rows.start as isize * down.step - down.padding + line as isize;
                let inside = if (0..down.size).contains(&row) { inside.clone() } else { 0..0 };
                let at = |column: usize| Grid {
                    first: target.floats.wrapping_add(((first_line + line) * pitch + column) * pixel_step),
                    strides: [pixel_step, channel_step],
                };
                let source = self.source(band.image, row, left + inside.start as isize, channels.start);
                unsafe {
                    clear::<V>(at(0), [inside.start, channels.len()]);
                    copy::<V>(source, at(inside.start), [inside.len(), channels.len()]);
                    clear::<V>(at(inside.end), [pitch - inside.end, channels.len()]);
                }
            }
            for row in 0..band.rows.len() {
                let (width, line) = (across.outputs as usize, first_line + row * down.step as usize);
                let end = (band.pixels.end - row * width).min(width);
                for column in band.pixels.start.saturating_sub(row * width)..end {
                    let offset = (line * pitch + (column - band.first) * across.step as usize) * pixel_step;
                    unsafe { entry.write(offset as u32) };
                    entry = entry.wrapping_add(1);
                }
            }
            first_line += down.span(band.rows.len());
        }
        [channel_step, down.dilation as usize * pitch * pixel_step, across.dilation as usize * pixel_step]
    }

    /// As `pack_bands`, but copies each pixel's taps on their own.
    #[inline(always)]
    unsafe fn pack_taps<V: Vector>(&self, pixels: Range<usize>, channels: Range<usize>, target: &Packed) -> [usize; 3] {
        let (down, across, mut offset) = (&self.down, &self.across, 0);
        for (entry, pixel) in pixels.enumerate() {
            let (line, column) = (pixel as isize / across.outputs, pixel as isize % across.outputs);
            let (image, top) = ((line / down.outputs) as usize, line % down.outputs * down.step - down.padding);
            unsafe { target.pixels.add(entry).write(offset as u32) };
            for row in (0..down.taps).map(|tap| top + tap * down.dilation) {
                for column in (0..across.taps).map(|tap| column * across.step + tap * across.dilation - across.padding)
                {
                    let place = Grid { first: target.floats.wrapping_add(offset), strides: [0, 1] };
                    if (0..down.size).contains(&row) && (0..across.size).contains(&column) {
                        unsafe {
                            copy::<V>(self.source(image, row, column, channels.start), place, [1, channels.len()])
                        };
                    } else {
                        unsafe { clear::<V>(place, [1, channels.len()]) };
                    }
                    offset += channels.len();
                }
            }
        }
        [1, across.taps as usize * channels.len(), channels.len()]
    }

    #[inline(always)]
    unsafe fn list_features(&self, first_tap: usize, count: usize, steps: [usize; 3], table: *mut u32) {
        let (height, width) = (self.down.taps as usize, self.across.taps as usize);
        let (mut channel, mut row, mut column) = (0, first_tap / width, first_tap % width);
        for entry in 0..count {
            unsafe { table.add(entry).write((channel * steps[0] + row * steps[1] + column * steps[2]) as u32) };
            column += 1;
            if column == width {
                (channel, row, column) = if row + 1 == height { (channel + 1, 0, 0) } else { (channel, row + 1, 0) };
            }
        }
    }

    /// A block of more than a row's length takes whole rows; a shorter one only its own columns.
    #[inline(always)]
    fn bands(&self, mut pixels: Range<usize>) -> impl Iterator<Item = Band> {
        let (height, width) = (self.down.outputs as usize, self.across.outputs as usize);
        let takes_whole_rows = pixels.len() > width;
        std::iter::from_fn(move || {
            let (line, column) = (pixels.start / width, pixels.start % width);
            let most_rows = if takes_whole_rows { height - line % height } else { 1 };
            let end = (column + pixels.len()).min(most_rows * width);
            pixels.start += end - column;
            (end > column).then(|| Band {
                image: line / height,
                rows: line % height..line % height + end.div_ceil(width),
                first: if takes_whole_rows { 0 } else { column },
                pixels: column..end,
            })
        })
    }

    #[inline(always)]
    fn source(&self, image: usize, row: isize, column: isize, channel: usize) -> Grid {
        let offset = image as isize * self.image_stride
            + row * self.down.stride
            + column * self.across.stride
            + channel as isize * self.channel_stride;
        let strides = [self.across.stride as usize, self.channel_stride as usize];
        Grid { first: self.data.wrapping_offset(offset).cast_mut(), strides }
    }
}

/// Floats along two axes.
#[derive(Clone, Copy)]
struct Grid {
    first: *mut f32,
    strides: [usize; 2],
}

impl Grid {
    #[inline(always)]
    fn at(self, outer: usize, inner: usize) -> *mut f32 {
        self.first.wrapping_add(outer * self.strides[0] + inner * self.strides[1])
    }

    #[inline(always)]
    fn swapped(self) -> Grid {
        Grid { strides: [self.strides[1], self.strides[0]], ..self }
    }
}

/// One of the target's strides is 1.
#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn clear<V: Vector>(target: Grid, [outer, inner]: [usize; 2]) {
    let (target, runs, length) =
        if target.strides[1] == 1 { (target, outer, inner) } else { (target.swapped(), inner, outer) };
    for run in 0..if length == 0 { 0 } else { runs } {
        lanes::sweep::<V, false>(
            0,
            length as isize,
            #[inline(always)]
            |at, count| unsafe { lanes::store(V::splat(0.0), target.at(run, 0).offset(at), count) },
        );
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn copy<V: Vector>(source: Grid, target: Grid, [outer, inner]: [usize; 2]) {
    let (source, target, runs, length) = match target.strides[1] == 1 && inner > 1 {
        true => (source, target, outer, inner),
        false => (source.swapped(), target.swapped(), inner, outer),
    };
    if source.strides[1] == 1 && target.strides[1] == 1 {
        for run in 0..runs {
            let (from, to) = (source.at(run, 0), target.at(run, 0));
            lanes::sweep::<V, false>(
                0,
                length as isize,
                #[inline(always)]
                |at, count| unsafe {
                    lanes::store(lanes::load::<V, f32>(from.offset(at), count), to.offset(at), count)
                },
            );
        }
    } else if source.strides[0] == 1 && target.strides[1] == 1 && runs >= 8 && length >= 8 {
        // The last square of each axis overlaps the one before it.
        for at in (0..length.div_ceil(8)).map(|square| (8 * square).min(length - 8)) {
            for run in (0..runs.div_ceil(8)).map(|square| (8 * square).min(runs - 8)) {
                unsafe {
                    V::transpose_8x8(source.at(run, at), source.strides[1], target.at(run, at), target.strides[0])
                };
            }
        }
    } else {
        for run in 0..runs {
            (0..length).for_each(|at| unsafe { *target.at(run, at) = *source.at(run, at) });
        }
    }
}
