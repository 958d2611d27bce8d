//! A convolution of an image of unsigned bytes with quantised filters, in exact integers. The image has its channels last
//! and its padding in place, so a window is a few runs of bytes, which are read where they lie.

use super::unit::{Tile, Unit, broadcast_bytes, cover, for_unit, place_of};
use super::{BLOCK_ROWS, BLOCK_TERMS, Piece, STRIP, finish, for_each_piece, routines, sums_length};
use crate::call::Call;
use crate::gemm::epilogue::Epilogue;
use crate::gemm::im2col::WindowAxis;
use crate::lanes::{opaque, prefetch_near};
use crate::ranges::pieces;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::PANEL;

/// `m` output pixels by `n` filters. Its sums are `i32`s. No size is zero.
#[derive(Clone, Copy)]
pub struct FilterMatmul {
    pub m: usize,
    pub n: usize,
    pub image: *const u8,
    pub image_stride: isize,
    /// A multiple of four.
    pub channels: usize,
    /// Neither has padding.
    pub down: WindowAxis,
    pub across: WindowAxis,
    /// The filters' panels of words, which are `codes_stride` apart. No code is -128.
    pub codes: *const u32,
    pub codes_stride: usize,
    /// The sum of each filter's codes.
    pub filter_sums: *const i32,
}

impl FilterMatmul {
    /// Computes this thread's share.
    ///
    /// # Safety
    /// The image is readable under every window, and the filters and their sums in whole panels. The scratch of `call` has
    /// `quantized_scratch_bytes`, and the epilogue accepts any block of the result.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call, epilogue: &Epilogue) {
        debug_assert!(self.m > 0 && self.n > 0 && self.channels > 0 && self.channels.is_multiple_of(4));
        debug_assert!(self.down.padding == 0 && self.across.padding == 0);
        unsafe { (routines(call).filters)(self, call, epilogue) }
    }

    fn codes_of(&self, Piece { columns, terms, .. }: &Piece) -> *const u32 {
        self.codes.wrapping_add(columns.start / PANEL * self.codes_stride + terms.start * PANEL)
    }

    /// Finds the first byte of each pixel's window.
    fn find_corners(&self, pixels: Range<usize>, corners: &mut [*const u8]) {
        let (down, across, first) = (self.down, self.across, pixels.start as isize);
        let (line, mut x) = (first / across.output_size, first % across.output_size);
        let (mut image, mut y) = (line / down.output_size, line % down.output_size);
        for corner in &mut corners[..pixels.len()] {
            let offset = image * self.image_stride + y * down.stride * down.pitch + x * across.stride * across.pitch;
            *corner = self.image.wrapping_offset(offset);
            x += 1;
            if x == across.output_size {
                (x, y) = (0, y + 1);
            }
            if y == down.output_size {
                (y, image) = (0, image + 1);
            }
        }
    }

    /// Finds the runs that hold those words of a window, and says how many there are.
    fn find_runs(&self, mut words: Range<usize>, runs: &mut [Run]) -> usize {
        let (down, across, tap_words, mut count) = (self.down, self.across, self.channels / 4, 0);
        let (mut tap, mut within) = ((words.start / tap_words) as isize, words.start % tap_words);
        while !words.is_empty() {
            let (y, x) = (tap / across.kernel_size, tap % across.kernel_size);
            let offset = y * down.dilation * down.pitch + x * across.dilation * across.pitch + 4 * within as isize;
            let length = words.len().min(tap_words - within);
            match runs[..count].last_mut() {
                Some(last) if last.offset + 4 * last.words as isize == offset => last.words += length,
                _ => (runs[count], count) = (Run { offset, words: length }, count + 1),
            }
            (words.start, tap, within) = (words.start + length, tap + 1, 0);
        }
        count
    }
}

/// Neighbouring bytes of a window.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub offset: isize,
    pub words: usize,
}

/// Some pixels, words and panels. It is valid if the operands have all of those, and `sums` has their rows `STRIP` apart.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only AMX reads some fields"))]
pub struct Band<'a> {
    pub corners: &'a [*const u8],
    pub runs: &'a [Run],
    pub panels: usize,
    pub codes: *const u32,
    pub codes_stride: usize,
    pub sums: *mut f32,
    pub is_first: bool,
    /// Room for a block's terms of 64 pixels.
    pub spare: *mut u8,
    filter_sums: *const i32,
    /// The next piece's codes, and how many tiles share the prefetching of each of its panels.
    ahead: Option<(*const u32, usize)>,
    rows_before: usize,
}

/// # Safety
/// As for `FilterMatmul::run`, and the machine has the unit.
pub unsafe fn run<U: Unit>(matmul: &FilterMatmul, call: &Call, epilogue: &Epilogue) {
    let mut scratch = call.scratch;
    let (sums, spare) = (scratch.take::<f32>(sums_length(matmul.m)), scratch.take::<u8>(STRIP * BLOCK_TERMS).start);
    let words = (matmul.down.kernel_size * matmul.across.kernel_size) as usize * matmul.channels / 4;
    let (mut corners, mut known_rows) = ([core::ptr::null(); BLOCK_ROWS], 0..0);
    let mut runs = [Run::default(); BLOCK_TERMS / 4];
    for_each_piece(call, [matmul.m, matmul.n, words], [4, PANEL], |piece, next| {
        let Piece { rows, columns, terms } = piece;
        if known_rows != *rows {
            matmul.find_corners(rows.clone(), &mut corners);
            known_rows = rows.clone();
        }
        let (count, panels) = (matmul.find_runs(terms.clone(), &mut runs), columns.len().div_ceil(PANEL));
        let ahead = next.map(|next| (matmul.codes_of(next), (rows.len() / U::ROWS / 4).clamp(1, 2)));
        for band in pieces(0..rows.len(), U::BAND) {
            let sums = sums.span(usize::from(terms.len() < words) * band.start * STRIP, band.len() * STRIP);
            let tiles = Band {
                corners: &corners[band.clone()],
                runs: &runs[..count],
                panels,
                codes: matmul.codes_of(piece),
                codes_stride: matmul.codes_stride,
                sums,
                is_first: terms.start == 0,
                spare,
                filter_sums: matmul.filter_sums.wrapping_add(columns.start),
                ahead,
                rows_before: band.start,
            };
            unsafe {
                cover::<U>(&tiles, U::lead_filters(&tiles), band.len(), panels);
                if terms.end == words {
                    finish(call, epilogue, rows.start + band.start..rows.start + band.end, columns, sums);
                }
            }
        }
    });
}

impl Tile for Band<'_> {
    #[inline(always)]
    unsafe fn run<U: Unit, const ROWS: usize, const VECTORS: usize>(&self, row: usize, panel: usize) {
        let (zero, stride) = (U::V::splat(0.0), self.codes_stride);
        let total = |more: usize, vector: usize| {
            self.sums.wrapping_add((row + more) * STRIP + panel * PANEL + vector * U::V::LANES)
        };
        let mut codes = self.codes.wrapping_add(panel * stride);
        // Each of the first tiles prefetches some of one panel. The others ask again for what they are reading.
        let (tile, panels) = ((self.rows_before + row) / U::ROWS, VECTORS * U::V::LANES / PANEL);
        let (mut ahead, pace) = match self.ahead {
            Some((next, sharers)) if tile < sharers * panels => {
                let words: usize = self.runs.iter().map(|run| run.words).sum();
                let part = tile / panels * words * PANEL / sharers;
                (next.wrapping_add((panel + tile % panels) * stride + part), PANEL / sharers)
            }
            _ => (codes, 0),
        };
        let mut sums = [[zero; VECTORS]; ROWS];
        unsafe {
            for (more, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    if !self.is_first {
                        *sum = U::V::load(total(more, vector));
                    } else if U::IS_SIGNED {
                        // This makes up for the 128 that each of the image's bytes loses.
                        *sum =
                            U::V::load(self.filter_sums.add(panel * PANEL + vector * U::V::LANES).cast()).shift_left(7);
                    }
                }
            }
            let corners = self.corners.as_ptr().add(row).cast::<[*const u8; ROWS]>().read();
            for run in self.runs {
                let (mut at, end) = (run.offset, run.offset + 4 * run.words as isize);
                while at != end {
                    prefetch_near(ahead);
                    let mut weights = [zero; VECTORS];
                    for (vector, weight) in weights.iter_mut().enumerate() {
                        *weight = U::V::load(codes.add(place_of::<U::V>(vector, stride)).cast());
                    }
                    for (sums, corner) in sums.iter_mut().zip(corners) {
                        let terms = for_unit::<U>(broadcast_bytes(corner.offset(at)));
                        for (sum, &weight) in sums.iter_mut().zip(&weights) {
                            *sum = U::dot(*sum, terms, weight);
                        }
                    }
                    (codes, ahead, at) = (opaque(codes.wrapping_add(PANEL)), ahead.wrapping_add(pace), at + 4);
                }
            }
            for (more, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.store(total(more, vector));
                }
            }
        }
    }
}
