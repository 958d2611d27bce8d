//! Computes scattered pixels of a convolution directly, each from its own window alone.

use super::sizes::forward::{FUSED_TILES, RECOMPUTED_KC as KC};
use super::sizes::{KERNEL_AREA, MAX_WIDTH, POINTS};
use super::worker::Worker;
use crate::dispatch::{Dispatch, Routine};
use crate::gemm::microkernel::{MAX_ROWS, Panels, Target};
use crate::gemm::pack;
use crate::gemm::panels::{PanelMatmul, Repeats, Strided};
use crate::lanes;
use crate::ranges::pieces;
use crate::scratch::Region;
use crate::simd::Vector;
use core::ops::Range;

/// The pixels whose windows are copied at once.
const GROUP: usize = 2 * MAX_ROWS;
const WINDOW_FLOATS: usize = KERNEL_AREA * KC;
// The windows take the place of a block's products, which have room for at least a group of tiles.
const _: () = assert!(GROUP * WINDOW_FLOATS <= POINTS * FUSED_TILES * MAX_WIDTH);

pub struct Recompute<'a> {
    pub worker: &'a Worker<'a>,
    pub pixels: &'a [usize],
    /// These are at most a strip.
    pub columns: Range<usize>,
    /// Scratch for a group's windows, by pixel, kernel position and channel.
    pub windows: Region,
    /// Scratch for a strip of each pixel.
    pub sums: Region,
    /// Scratch for a strip of `KC` channels' weights.
    pub weights: Region,
}

impl Recompute<'_> {
    /// Gives the pixels to the epilogue.
    ///
    /// # Safety
    /// The worker's task suits `Forward`. The pixels and columns are this thread's, and the scratch is as the fields say.
    #[cold]
    pub unsafe fn run(&self) {
        debug_assert!(self.columns.len() <= self.worker.strip);
        debug_assert!(self.pixels.iter().all(|&pixel| pixel < self.worker.batch.task.matmul.m));
        unsafe { Dispatch::of::<Windows>().run(self.worker.batch.task.call.isa, self) }
    }

    /// # Safety
    /// As for `run`, and the weights have those channels, which are at most `KC`.
    #[inline(always)]
    unsafe fn weights<V: Vector>(&self, channels: Range<usize>) -> Panels {
        let (rhs, features) = (&self.worker.batch.rhs, channels.start * KERNEL_AREA..channels.end * KERNEL_AREA);
        match rhs.in_place(self.columns.len(), self.worker.batch.task.matmul.rhs_padded) {
            Some(rhs) => rhs.panels(features.start, self.columns.start),
            None => unsafe { pack::rhs::<V>(rhs, features, self.columns.clone(), self.weights) },
        }
    }

    /// # Safety
    /// The convolution has that pixel and those channels, which are at most `KC`. `target` has `WINDOW_FLOATS`.
    #[inline(always)]
    unsafe fn copy_window<V: Vector>(&self, pixel: usize, channels: Range<usize>, target: *mut f32) {
        let im2col = &self.worker.im2col;
        let (down, across) = (&im2col.down, &im2col.across);
        let (line, left) = (pixel as isize / across.output_size, pixel as isize % across.output_size - across.padding);
        let (image, top) = (line / down.output_size, line % down.output_size - down.padding);
        for position in 0..KERNEL_AREA {
            let (row, column) = (top + position as isize / 3, left + position as isize % 3);
            let is_inside = (0..down.input_size).contains(&row) && (0..across.input_size).contains(&column);
            let offset = image * im2col.image_stride + row * down.pitch + column * across.pitch;
            for channel in channels.clone().step_by(V::LANES) {
                let from = im2col.data.wrapping_offset(offset).wrapping_add(channel);
                let count = V::LANES.min(channels.end - channel);
                let values = if is_inside { unsafe { lanes::load(from, count) } } else { V::splat(0.0) };
                unsafe { values.store(target.add(position * KC + channel - channels.start)) };
            }
        }
    }
}

/// Has the contract of `Recompute::run`.
struct Windows;

impl Routine<Recompute<'_>> for Windows {
    #[inline(always)]
    unsafe fn run<V: Vector>(job: &Recompute) {
        let Recompute { worker, pixels, .. } = *job;
        let (isa, strip) = (worker.batch.task.call.isa, worker.strip);
        let (windows, sums) = (job.windows.span(0, GROUP * WINDOW_FLOATS), job.sums.span(0, pixels.len() * strip));
        unsafe { sums.write_bytes(0, pixels.len() * strip) };
        for channels in pieces(0..worker.channels(), KC) {
            let weights = unsafe { job.weights::<V>(channels.clone()) };
            for group in pieces(0..pixels.len(), GROUP) {
                for (row, &pixel) in pixels[group.clone()].iter().enumerate() {
                    unsafe { job.copy_window::<V>(pixel, channels.clone(), windows.add(row * WINDOW_FLOATS)) };
                }
                // Each kernel position is a matmul over the channels.
                let positions =
                    Repeats { count: KERNEL_AREA, lhs_stride: KC, rhs_stride: weights.k_stride, target_stride: 0 };
                let matmul = PanelMatmul {
                    m: group.len(),
                    k: channels.len(),
                    n: job.columns.len(),
                    lhs: Strided::row_major(windows, WINDOW_FLOATS),
                    rhs: Panels { k_stride: KERNEL_AREA * weights.k_stride, ..weights },
                    target: Target { first: sums, pitch: strip, adds: true }.moved(group.start * strip),
                };
                unsafe { matmul.run_repeatedly(isa, positions, &[]) };
            }
        }
        let mut values = sums;
        for line in pixels.chunk_by(|pixel, next| pixel + 1 == *next) {
            unsafe { worker.finish(line[0]..line[0] + line.len(), job.columns.clone(), values) };
            values = values.wrapping_add(line.len() * strip);
        }
    }
}
