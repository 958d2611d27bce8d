//! Sums the weight's gradient again for the columns and channels that are zero at most pixels.
//!
//! A unit that is nearly dead has such a column or channel. Many of its sums are exactly zero, so nearly every channel
//! has an inexact one. Visiting the unit's few pixels costs far less than computing all those channels directly.

use super::cancellation::is_inexact;
use super::sizes::KERNEL_AREA;
use super::sizes::gradient::MAX_CHANNELS;
use super::worker::Worker;
use crate::dispatch::{Dispatch, Routine};
use crate::gemm::im2col::Im2col;
use crate::gemm::operands::Rhs;
use crate::lanes;
use crate::ranges::set_bits;
use crate::scratch::Region;
use crate::simd::Vector;
use core::cell::Cell;
use core::hint::select_unpredictable;
use core::ops::Range;
use tensor_abi::PANEL;

/// A column or channel is sparse if it is nonzero at no more than one pixel in so many. Every column is tried, but only
/// the few channels that are inexact after that, so those may be denser.
const COLUMN_SPARSITY: usize = 24;
const CHANNEL_SPARSITY: usize = 3;
/// So many segments are searched at once.
const SEGMENTS: usize = u64::BITS as usize;

type PerUnit = [u32; MAX_CHANNELS];

pub struct Sparse<'a> {
    pub worker: &'a Worker<'a>,
    pub channels: Range<usize>,
    /// These are at most a strip.
    pub columns: Range<usize>,
    /// Nine rows for each channel, a strip apart.
    pub sums: *mut f32,
    /// One such row for each channel.
    pub scales: *mut f32,
    /// Scratch for as many sums, with the channels and columns padded to whole panels.
    pub totals: Region,
    /// A bit for each channel that has an inexact sum.
    pub inexact: Cell<u64>,
}

impl Sparse<'_> {
    /// Mends what is sparse in the inexact channels, and gives the channels that are still inexact. The others keep
    /// their bits, so that no result depends on which channels share its block.
    ///
    /// # Safety
    /// The worker's task suits `Gradient`, and has those channels, at most `MAX_CHANNELS`, and those columns. The sums and
    /// scales are those of all the worker's pixels, and `totals` is as its field says.
    #[cold]
    pub unsafe fn run(&self) -> u64 {
        let (channels, columns) = (self.channels.len(), self.columns.len());
        debug_assert!(channels <= MAX_CHANNELS && columns <= self.worker.strip);
        debug_assert!(
            KERNEL_AREA * channels.next_multiple_of(PANEL) * columns.next_multiple_of(PANEL) <= self.totals.length
        );
        unsafe { Dispatch::of::<Mend>().run(self.worker.batch.task.call.isa, self) };
        self.inexact.get()
    }

    #[inline(always)]
    fn image(&self) -> Operand {
        let (Im2col { data, image_stride, down, across, .. }, summed) = (&self.worker.im2col, &self.worker.batch.k);
        let line_start = |pixel: usize, kernel_row: isize| {
            let line = pixel as isize / across.output_size;
            let (image, row) = (line / down.output_size, line % down.output_size);
            (image * down.input_size + (row + kernel_row - down.padding).clamp(0, down.input_size)) * across.input_size
        };
        Operand {
            first: data.wrapping_add(self.channels.start),
            units: self.channels.len(),
            height: down.input_size,
            width: across.input_size,
            image_stride: *image_stride,
            row_stride: down.pitch,
            pixel_stride: across.pitch,
            pixels: line_start(summed.start, 0)..line_start(summed.end - 1, 3),
            meets: [0, 1, 2].map(|position| Shift { down: down.padding - position, across: across.padding - position }),
        }
    }

    /// The gradients of the outputs.
    #[inline(always)]
    fn gradients(&self) -> Operand {
        let (Im2col { down, across, .. }, summed) = (&self.worker.im2col, &self.worker.batch.k);
        let Rhs::F32(rhs) = &self.worker.batch.rhs else { unreachable!("`routine_for` takes only floats") };
        let pixel_stride = rhs.rows.element as isize;
        Operand {
            first: rhs.at(0, self.columns.start),
            units: self.columns.len(),
            height: down.output_size,
            width: across.output_size,
            image_stride: down.output_size * across.output_size * pixel_stride,
            row_stride: across.output_size * pixel_stride,
            pixel_stride,
            pixels: summed.start as isize..summed.end as isize,
            meets: [0, 1, 2].map(|position| Shift { down: position - down.padding, across: position - across.padding }),
        }
    }

    /// Takes the exact sums of those columns from `total`, by column and kernel position, and judges the channel again.
    ///
    /// # Safety
    /// As for `run`. The block has that channel and those columns, and `total` gives places that `add_up` has written.
    #[inline(always)]
    unsafe fn replace<V: Vector>(&self, channel: usize, columns: u64, total: impl Fn(usize, usize) -> usize) {
        let strip = self.worker.strip;
        let (sums, scales) =
            (self.sums.wrapping_add(channel * KERNEL_AREA * strip), self.scales.wrapping_add(channel * strip));
        // A number that is not finite spoils even the terms that were passed over.
        for column in set_bits(columns).filter(|&column| unsafe { *scales.add(column) }.is_finite()) {
            for position in 0..KERNEL_AREA {
                unsafe { *sums.add(position * strip + column) = *self.totals.start.add(total(column, position)) };
            }
            unsafe { *scales.add(column) = 0.0 };
        }
        let mut is_exact = true;
        for position in 0..KERNEL_AREA {
            is_exact &= !unsafe { is_inexact::<V>(sums.add(position * strip), scales, self.columns.len()) };
        }
        self.inexact.set(self.inexact.get() & !(u64::from(is_exact) << channel));
    }
}

/// Has the contract of `Sparse::run`.
struct Mend;

impl Routine<Sparse<'_>> for Mend {
    #[inline(always)]
    unsafe fn run<V: Vector>(job: &Sparse) {
        let (image, gradients, all_columns) = (job.image(), job.gradients(), (1 << job.columns.len()) - 1);
        let columns = unsafe { gradients.add_up::<V>(all_columns, COLUMN_SPARSITY, &image, job.totals.start) };
        for channel in set_bits(job.inexact.get()) {
            unsafe { job.replace::<V>(channel, columns, |column, position| image.total(column, position) + channel) };
        }
        let channels = unsafe { image.add_up::<V>(job.inexact.get(), CHANNEL_SPARSITY, &gradients, job.totals.start) };
        for channel in set_bits(channels) {
            unsafe {
                job.replace::<V>(channel, all_columns, |column, position| gradients.total(channel, position) + column)
            };
        }
    }
}

/// Neighbouring pixels of one row, at most as many as a word has bits.
#[derive(Default)]
struct Segment {
    image: isize,
    row: isize,
    columns: Range<isize>,
    /// For each row of the kernel, the other operand's columns that count.
    spans: [Range<isize>; 3],
}

/// Images whose units, which are channels or columns, lie side by side.
struct Operand {
    first: *const f32,
    units: usize,
    height: isize,
    width: isize,
    image_stride: isize,
    row_stride: isize,
    pixel_stride: isize,
    /// The pixels that count, numbered through all images.
    pixels: Range<isize>,
    /// For each position in a row or column of the kernel, how far away the other operand's pixel is.
    meets: [Shift; 3],
}

#[derive(Clone, Copy)]
struct Shift {
    down: isize,
    across: isize,
}

impl Operand {
    #[inline(always)]
    fn at(&self, image: isize, row: isize, column: isize) -> *const f32 {
        self.first.wrapping_offset(image * self.image_stride + row * self.row_stride + column * self.pixel_stride)
    }

    /// The segment that starts at `pixel`.
    #[inline(always)]
    fn segment(&self, pixel: isize, other: &Operand) -> Segment {
        let Operand { height, width, .. } = *self;
        let (image, row, left) = (pixel / width / height, pixel / width % height, pixel % width);
        let columns = left..self.span(image, row).end.min(left + u32::BITS as isize);
        Segment { image, row, columns, spans: self.meets.map(|shift| other.span(image, row + shift.down)) }
    }

    /// The columns of a row that count.
    #[inline(always)]
    fn span(&self, image: isize, row: isize) -> Range<isize> {
        let Operand { height, width, pixels: Range { start, end }, .. } = *self;
        let first = (image * height + row) * width;
        if (0..height).contains(&row) { (start - first).max(0)..(end - first).min(width) } else { 0..0 }
    }

    /// Where the sums of this operand's units start, for a unit of the other and a kernel position.
    #[inline(always)]
    fn total(&self, unit: usize, position: usize) -> usize {
        (unit * KERNEL_AREA + position) * self.units.next_multiple_of(PANEL)
    }

    /// A vector of a pixel's units.
    ///
    /// # Safety
    /// `self.units` floats are readable at `pixel`, and `unit` is one of them.
    #[inline(always)]
    unsafe fn load<V: Vector>(&self, pixel: *const f32, unit: usize) -> V {
        unsafe { lanes::load(pixel.add(unit), V::LANES.min(self.units - unit)) }
    }

    /// Writes the sums of the products of the `wanted` units with all those of `other`. Gives the ones that were sparse,
    /// and whose sums are therefore whole.
    ///
    /// # Safety
    /// Both operands are readable at the pixels that count, and have at most `MAX_CHANNELS` units, which include the wanted
    /// ones. `totals` has room for `other.total(self.units, 0)` floats.
    #[inline(always)]
    unsafe fn add_up<V: Vector>(&self, mut wanted: u64, sparsity: usize, other: &Operand, totals: *mut f32) -> u64 {
        debug_assert!(self.units.max(other.units) <= MAX_CHANNELS && set_bits(wanted).all(|unit| unit < self.units));
        set_bits(wanted).for_each(|unit| unsafe { totals.add(other.total(unit, 0)).write_bytes(0, other.total(1, 0)) });
        let mut segments: [Segment; SEGMENTS] = core::array::from_fn(|_| Segment::default());
        let (mut words, mut nonzeros) = ([[0; MAX_CHANNELS]; SEGMENTS], [0; MAX_CHANNELS]);
        let mut rest = self.pixels.clone();
        while wanted != 0 && !rest.is_empty() {
            let mut count = 0;
            while count < SEGMENTS && !rest.is_empty() {
                segments[count] = self.segment(rest.start, other);
                unsafe { self.mark::<V>(&segments[count], &mut words[count], &mut nonzeros) };
                rest.start += segments[count].columns.len() as isize;
                count += 1;
            }
            // A dense unit is given up early, but not for a cluster among the first pixels.
            let allowed = (self.pixels.len() - rest.len() * 3 / 4) / sparsity;
            wanted = set_bits(wanted).map(|unit| u64::from(nonzeros[unit] as usize <= allowed) << unit).sum();
            for unit in set_bits(wanted) {
                for index in set_bits((0..count).map(|index| u64::from(words[index][unit] != 0) << index).sum()) {
                    for place in set_bits(words[index][unit].into()) {
                        unsafe { self.add_terms::<V>(&segments[index], place, unit, other, totals) };
                    }
                }
            }
        }
        wanted
    }

    /// Writes a word for each unit, with a bit for each pixel at which it is nonzero, and counts those. The last pixel
    /// has the lowest bit.
    ///
    /// # Safety
    /// The segment's pixels are readable, and have at most `MAX_CHANNELS` units.
    #[inline(always)]
    unsafe fn mark<V: Vector>(&self, segment: &Segment, words: &mut PerUnit, nonzeros: &mut PerUnit) {
        let (zero, one) = (V::splat(0.0), V::splat(f32::from_bits(1)));
        for unit in (0..self.units).step_by(V::LANES) {
            let nonzeros = nonzeros.as_mut_ptr().wrapping_add(unit).cast();
            let (mut word, mut count) = (zero, unsafe { V::load(nonzeros) });
            for column in segment.columns.clone() {
                let values: V = unsafe { self.load(self.at(segment.image, segment.row, column), unit) };
                let bit = V::select(values.eq(zero), zero, one);
                (word, count) = (word.shift_left(1).add_u32(bit), count.add_u32(bit));
            }
            unsafe {
                word.store(words.as_mut_ptr().add(unit).cast());
                count.store(nonzeros);
            }
        }
    }

    /// Adds the terms of one unit at the pixel that has this `place` in its word.
    ///
    /// # Safety
    /// As for `add_up`. The segment is this operand's and has that pixel, and the unit's totals are initialised.
    #[inline(always)]
    unsafe fn add_terms<V: Vector>(
        &self,
        segment: &Segment,
        place: usize,
        unit: usize,
        other: &Operand,
        totals: *mut f32,
    ) {
        static ZEROS: [f32; MAX_CHANNELS] = [0.0; MAX_CHANNELS];
        let (image, row, column) = (segment.image, segment.row, segment.columns.end - 1 - place as isize);
        let factor = V::splat(unsafe { *self.at(image, row, column).add(unit) });
        let mut window = [ZEROS.as_ptr(); KERNEL_AREA];
        for (position, met) in window.iter_mut().enumerate() {
            let (row, column) = (row + self.meets[position / 3].down, column + self.meets[position % 3].across);
            let Range { start, end } = segment.spans[position / 3];
            *met = select_unpredictable((start <= column) & (column < end), other.at(image, row, column), *met);
        }
        for lane in (0..other.units).step_by(V::LANES) {
            for (position, &met) in window.iter().enumerate() {
                unsafe {
                    let total = totals.add(other.total(unit, position) + lane);
                    other.load::<V>(met, lane).mul_add(factor, V::load(total)).store(total);
                }
            }
        }
    }
}
