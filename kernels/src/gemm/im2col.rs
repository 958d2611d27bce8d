//! Implicit im2col. A convolution's left operand has one row for each output pixel, and one column, or feature, for each
//! channel and kernel position. That matrix is never built. The part of the image under a block is copied once, with
//! its padding, and two tables say where each pixel's and each feature's elements lie.

use crate::lanes;
use crate::scratch::Region;
use crate::simd::{MAX_LANES, Vector};
use core::ops::Range;
use tensor_abi::ALIGNMENT;

/// The most pixels in a block.
pub const MAX_PIXELS: usize = if crate::IS_EMBEDDED { 48 } else { 1024 };
const LINE_FLOATS: usize = ALIGNMENT / size_of::<f32>();
/// Planes are up to this much longer than their contents, to start in different cache sets.
const PLANE_SLACK: usize = 2 * LINE_FLOATS;
/// A wide stride or dilation leaves most of a band unread. Beyond this many floats for each that
/// is read, each window is copied on its own.
const SPARSEST: usize = 3;

/// How a window moves along one axis of an image. Output `o` reads kernel position `p` at
/// `o * stride + p * dilation - padding`.
#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    pub input_size: isize,
    /// The floats from one input position to the next.
    pub pitch: isize,
    pub output_size: isize,
    pub kernel_size: isize,
    pub stride: isize,
    pub dilation: isize,
    pub padding: isize,
}

impl WindowAxis {
    fn is_valid(&self) -> bool {
        self.output_size > 0 && self.kernel_size > 0 && self.stride >= 0 && self.dilation >= 0
    }

    /// How many positions so many neighbouring outputs cover.
    #[inline(always)]
    fn span(&self, outputs: usize) -> usize {
        ((outputs as isize - 1) * self.stride + (self.kernel_size - 1) * self.dilation + 1) as usize
    }
}

/// Pixels count images, then rows, then columns. Features count channels, then rows, then columns.
#[derive(Clone, Copy, Debug)]
pub struct Im2col {
    pub data: *const f32,
    pub image_stride: isize,
    pub channel_stride: isize,
    pub down: WindowAxis,
    pub across: WindowAxis,
    /// Whether features are the rows and pixels are summed, as in a weight's gradient.
    pub transposed: bool,
}

/// Where a block goes. Its element is at `floats + pixels[p] + features[f]`, counting from its corner.
#[derive(Clone, Copy)]
pub struct Packed {
    pub floats: Region,
    pub pixels: Region<u32>,
    pub features: Region<u32>,
}

/// The lines of the image that a block's bands copy, and the pixels in each.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    length: usize,
}

/// The floats of a packed block from one feature to the next, along each of its axes.
#[derive(Clone, Copy)]
struct FeatureStrides {
    channel: usize,
    kernel_row: usize,
    kernel_column: usize,
}

/// Output rows of one image, from the column `first` on, of which `pixels` belong to the block.
struct Band {
    image: usize,
    rows: Range<usize>,
    first: usize,
    pixels: Range<usize>,
}

impl Im2col {
    pub(super) fn is_valid(&self) -> bool {
        !self.data.is_null() && self.data.is_aligned() && self.down.is_valid() && self.across.is_valid()
    }

    #[inline(always)]
    pub(super) fn kernel_area(&self) -> usize {
        (self.down.kernel_size * self.across.kernel_size) as usize
    }

    /// How many of `features` a block takes: whole vectors of channels where `most` allows.
    pub(super) fn block_features(&self, features: usize, most: usize) -> usize {
        let fitting = most / self.kernel_area();
        let Some(unit) = [MAX_LANES, 8, 1].into_iter().find(|&unit| fitting >= unit) else { return most };
        let channels = features / self.kernel_area();
        if channels <= fitting {
            return features;
        }
        channels.div_ceil(channels.div_ceil(fitting / unit * unit)).next_multiple_of(unit) * self.kernel_area()
    }

    /// How many pixels a block takes, up to `most`, if it must fit `capacity`: whole rows where possible.
    pub(super) fn block_pixels(&self, features: usize, most: usize, capacity: usize) -> usize {
        let (height, width) = (self.down.output_size as usize, self.across.output_size as usize);
        let channels = features.div_ceil(self.kernel_area()) + 1;
        let mut limit = most;
        loop {
            let run = if limit < width { limit } else { limit / width * width };
            let rows = run.div_ceil(width) + 1;
            let lines = rows * self.down.stride as usize + (rows.div_ceil(height) + 1) * self.down.span(1);
            let banded = lines * self.across.span(run.min(width)) + PLANE_SLACK;
            let floats = if banded <= SPARSEST * run * self.kernel_area() { banded } else { run * self.kernel_area() };
            if floats * channels <= capacity || run == 1 {
                return run;
            }
            limit = (run * 3 / 4).max(1);
        }
    }

    /// # Safety
    /// The block's elements inside the image are readable, it is no larger than `block_pixels` allows for
    /// the target's floats, and the tables have an entry for each pixel and feature.
    #[inline(always)]
    pub(super) unsafe fn pack<V: Vector>(&self, pixels: Range<usize>, features: Range<usize>, target: &Packed) {
        debug_assert!(pixels.len() <= target.pixels.length && features.len() <= target.features.length);
        let channels = features.start / self.kernel_area()..features.end.div_ceil(self.kernel_area());
        let length = self.across.span(pixels.len().min(self.across.output_size as usize));
        let count: usize = self.bands(pixels.clone()).map(|band| self.down.span(band.rows.len())).sum();
        let (banded, unrolled) = (count * length + PLANE_SLACK, pixels.len() * self.kernel_area());
        let in_bands = banded <= SPARSEST * unrolled && banded * channels.len() <= target.floats.length;
        assert!(in_bands || unrolled * channels.len() <= target.floats.length, "a block of im2col is too large");
        unsafe {
            let strides = if in_bands {
                self.pack_bands::<V>(pixels, channels.clone(), Lines { count, length }, target)
            } else {
                self.pack_windows::<V>(pixels, channels.clone(), target)
            };
            let first_position = features.start - channels.start * self.kernel_area();
            self.write_feature_table(first_position, features.len(), strides, target.features.start);
        }
    }

    /// Copies the bands under the pixels, and writes the table of pixels.
    ///
    /// # Safety
    /// As for `pack`. `lines` describes those bands, and the target has room for them in each channel, with `PLANE_SLACK`.
    #[inline(always)]
    unsafe fn pack_bands<V: Vector>(
        &self,
        pixels: Range<usize>,
        channels: Range<usize>,
        lines: Lines,
        target: &Packed,
    ) -> FeatureStrides {
        let (down, across, pitch) = (&self.down, &self.across, lines.length);
        // A transposed tile runs through one channel's pixels, so those lie together.
        let is_planar = self.transposed || across.pitch == 1;
        let plane = (lines.count * pitch).next_multiple_of(LINE_FLOATS) | LINE_FLOATS;
        let (pixel_step, channel_step) = if is_planar { (1, plane) } else { (channels.len(), 1) };
        let (mut first_line, mut entry) = (0, target.pixels.start);
        for band in self.bands(pixels) {
            let left = band.first as isize * across.stride - across.padding;
            let inside =
                (-left).clamp(0, pitch as isize) as usize..(across.input_size - left).clamp(0, pitch as isize) as usize;
            for line in 0..down.span(band.rows.len()) {
                let row = band.rows.start as isize * down.stride - down.padding + line as isize;
                let inside = if (0..down.input_size).contains(&row) { inside.clone() } else { 0..0 };
                let at = |column: usize| Grid {
                    first: target.floats.start.wrapping_add(((first_line + line) * pitch + column) * pixel_step),
                    outer_stride: pixel_step,
                    inner_stride: channel_step,
                };
                let source = self.source(band.image, row, left + inside.start as isize, channels.start);
                unsafe {
                    clear::<V>(at(0), inside.start, channels.len());
                    copy::<V>(source, at(inside.start), inside.len(), channels.len());
                    clear::<V>(at(inside.end), pitch - inside.end, channels.len());
                }
            }
            for row in 0..band.rows.len() {
                let (width, line) = (across.output_size as usize, first_line + row * down.stride as usize);
                let end = (band.pixels.end - row * width).min(width);
                for column in band.pixels.start.saturating_sub(row * width)..end {
                    let offset = (line * pitch + (column - band.first) * across.stride as usize) * pixel_step;
                    unsafe { entry.write(offset as u32) };
                    entry = entry.wrapping_add(1);
                }
            }
            first_line += down.span(band.rows.len());
        }
        FeatureStrides {
            channel: channel_step,
            kernel_row: down.dilation as usize * pitch * pixel_step,
            kernel_column: across.dilation as usize * pixel_step,
        }
    }

    /// As `pack_bands`, but copies each pixel's window on its own.
    ///
    /// # Safety
    /// As for `pack`. The target has room for every window in each channel.
    #[inline(always)]
    unsafe fn pack_windows<V: Vector>(
        &self,
        pixels: Range<usize>,
        channels: Range<usize>,
        target: &Packed,
    ) -> FeatureStrides {
        let (down, across, mut offset) = (&self.down, &self.across, 0);
        for (entry, pixel) in pixels.enumerate() {
            let (line, column) = (pixel as isize / across.output_size, pixel as isize % across.output_size);
            let (image, top) =
                ((line / down.output_size) as usize, line % down.output_size * down.stride - down.padding);
            unsafe { target.pixels.start.add(entry).write(offset as u32) };
            for row in (0..down.kernel_size).map(|position| top + position * down.dilation) {
                for column in (0..across.kernel_size)
                    .map(|position| column * across.stride + position * across.dilation - across.padding)
                {
                    let place =
                        Grid { first: target.floats.start.wrapping_add(offset), outer_stride: 0, inner_stride: 1 };
                    if (0..down.input_size).contains(&row) && (0..across.input_size).contains(&column) {
                        unsafe { copy::<V>(self.source(image, row, column, channels.start), place, 1, channels.len()) };
                    } else {
                        unsafe { clear::<V>(place, 1, channels.len()) };
                    }
                    offset += channels.len();
                }
            }
        }
        FeatureStrides {
            channel: 1,
            kernel_row: across.kernel_size as usize * channels.len(),
            kernel_column: channels.len(),
        }
    }

    /// The first feature is at `first_position` of the kernel, in the block's first channel.
    ///
    /// # Safety
    /// The table has room for `count` entries.
    #[inline(always)]
    unsafe fn write_feature_table(
        &self,
        first_position: usize,
        count: usize,
        strides: FeatureStrides,
        table: *mut u32,
    ) {
        debug_assert!(first_position < self.kernel_area());
        let (height, width) = (self.down.kernel_size as usize, self.across.kernel_size as usize);
        let (mut channel, mut row, mut column) = (0, first_position / width, first_position % width);
        for entry in 0..count {
            let offset = channel * strides.channel + row * strides.kernel_row + column * strides.kernel_column;
            unsafe { table.add(entry).write(offset as u32) };
            column += 1;
            if column == width {
                (channel, row, column) = if row + 1 == height { (channel + 1, 0, 0) } else { (channel, row + 1, 0) };
            }
        }
    }

    /// A block of more than a row's length takes whole rows; a shorter one only its own columns.
    #[inline(always)]
    fn bands(&self, mut pixels: Range<usize>) -> impl Iterator<Item = Band> {
        let (height, width) = (self.down.output_size as usize, self.across.output_size as usize);
        let takes_whole_rows = pixels.len() > width;
        core::iter::from_fn(move || {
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
            + row * self.down.pitch
            + column * self.across.pitch
            + channel as isize * self.channel_stride;
        let (outer_stride, inner_stride) = (self.across.pitch as usize, self.channel_stride as usize);
        Grid { first: self.data.wrapping_offset(offset).cast_mut(), outer_stride, inner_stride }
    }
}

/// Floats along two axes.
#[derive(Clone, Copy)]
struct Grid {
    first: *mut f32,
    outer_stride: usize,
    inner_stride: usize,
}

impl Grid {
    #[inline(always)]
    fn at(self, outer: usize, inner: usize) -> *mut f32 {
        self.first.wrapping_add(outer * self.outer_stride + inner * self.inner_stride)
    }

    #[inline(always)]
    fn swapped(self) -> Grid {
        Grid { outer_stride: self.inner_stride, inner_stride: self.outer_stride, ..self }
    }
}

/// # Safety
/// `outer` by `inner` floats are writable, and one of the target's strides is 1.
#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn clear<V: Vector>(target: Grid, outer: usize, inner: usize) {
    let (target, runs, length) =
        if target.inner_stride == 1 { (target, outer, inner) } else { (target.swapped(), inner, outer) };
    for run in 0..if length == 0 { 0 } else { runs } {
        lanes::sweep::<V, false>(
            0,
            length as isize,
            #[inline(always)]
            |at, count| unsafe { lanes::store(V::splat(0.0), target.at(run, 0).offset(at), count) },
        );
    }
}

/// # Safety
/// `outer` by `inner` floats are readable in the source and writable in the target, and the two do not overlap.
#[cfg_attr(not(unoptimised), inline(always))]
unsafe fn copy<V: Vector>(source: Grid, target: Grid, outer: usize, inner: usize) {
    let (source, target, runs, length) = match target.inner_stride == 1 && inner > 1 {
        true => (source, target, outer, inner),
        false => (source.swapped(), target.swapped(), inner, outer),
    };
    if source.inner_stride == 1 && target.inner_stride == 1 {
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
    } else if source.outer_stride == 1 && target.inner_stride == 1 && runs >= 8 && length >= 8 {
        // The last square of each axis overlaps the one before it.
        for at in (0..length.div_ceil(8)).map(|square| (8 * square).min(length - 8)) {
            for run in (0..runs.div_ceil(8)).map(|square| (8 * square).min(runs - 8)) {
                unsafe {
                    V::transpose_8x8(source.at(run, at), source.inner_stride, target.at(run, at), target.outer_stride)
                };
            }
        }
    } else {
        for run in 0..runs {
            (0..length).for_each(|at| unsafe { *target.at(run, at) = *source.at(run, at) });
        }
    }
}
