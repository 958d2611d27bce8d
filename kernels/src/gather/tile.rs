//! One tile of a gather.
//!
//! Contract for the `unsafe` in this module: the tile's elements are as `Gather::run` requires, and its strides as
//! its `Method` says.

use crate::dispatch::Routine;
use crate::lanes::{finish_streaming, prefetch};
use crate::simd::Vector;
use std::marker::PhantomData;

const ROWS_AHEAD: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// Each row is adjacent on both sides.
    Rows,
    /// As `Rows`, for 4-byte elements, and written past the caches.
    StreamedRows,
    /// Each column is adjacent in the source, and each row in the target.
    Transpose,
    Elements,
}

impl Method {
    /// The rows and columns of a tile of such a matrix.
    pub(super) fn tile(self, rows: usize, columns: usize) -> (usize, usize) {
        const ELEMENTS: usize = 1 << 13;
        let width = match self {
            Method::Rows | Method::StreamedRows => ELEMENTS,
            // Narrow, so that the source's cache lines serve many rows.
            Method::Transpose | Method::Elements => (ELEMENTS / rows).next_multiple_of(16).max(64),
        };
        ((ELEMENTS / width.min(columns)).next_multiple_of(16).max(16), width)
    }
}

/// Each pair is for rows and then columns, in elements.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub method: Method,
    pub source: *const u8,
    pub target: *mut u8,
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
    pub target_strides: [usize; 2],
}

/// Copies a tile whose elements are as large as `E`.
pub(super) struct Of<E>(PhantomData<E>);

impl<E: Copy> Routine<Tile> for Of<E> {
    #[inline(always)]
    unsafe fn run<V: Vector>(tile: &Tile) {
        let tile = *tile;
        unsafe {
            match tile.method {
                Method::Rows => match tile.sizes[1] * size_of::<E>() {
                    32.. => tile.rows::<E, 32>(),
                    16.. => tile.rows::<E, 16>(),
                    8.. => tile.rows::<E, 8>(),
                    4.. => tile.rows::<E, 4>(),
                    _ => tile.elements::<E>(),
                },
                Method::StreamedRows => tile.stream_rows::<V>(),
                Method::Transpose => match (tile.sizes, tile.strides[1], tile.target_strides[0]) {
                    ([_, 2], _, 2) => tile.interleave::<E, 2>(),
                    ([_, 3], _, 3) => tile.interleave::<E, 3>(),
                    ([_, 4], _, 4) => tile.interleave::<E, 4>(),
                    ([2, _], 2, _) => tile.deinterleave::<E, 2>(),
                    ([3, _], 3, _) => tile.deinterleave::<E, 3>(),
                    ([4, _], 4, _) => tile.deinterleave::<E, 4>(),
                    ([rows, columns], ..) if size_of::<E>() == 4 && rows.min(columns) >= 8 => tile.transpose::<V>(),
                    _ => tile.elements::<E>(),
                },
                Method::Elements => tile.elements::<E>(),
            }
        }
    }
}

impl Tile {
    /// A row has at least `PIECE` bytes, and its last piece overlaps the one before.
    #[inline(always)]
    unsafe fn rows<E, const PIECE: usize>(self) {
        let last = self.sizes[1] * size_of::<E>() - PIECE;
        for row in 0..self.sizes[0] {
            unsafe {
                let from = self.source.add(row * self.strides[0] * size_of::<E>());
                let to = self.target.add(row * self.target_strides[0] * size_of::<E>());
                let mut at = 0;
                while PIECE == 32 && at + PIECE < last {
                    at += PIECE;
                    from.add(at).copy_to_nonoverlapping(to.add(at), PIECE);
                }
                from.copy_to_nonoverlapping(to, PIECE);
                from.add(last).copy_to_nonoverlapping(to.add(last), PIECE);
            }
        }
    }

    #[inline(always)]
    unsafe fn stream_rows<V: Vector>(self) {
        let columns = self.sizes[1];
        for row in 0..self.sizes[0] {
            unsafe {
                let from = self.source.cast::<f32>().add(row * self.strides[0]);
                let to = self.target.cast::<f32>().add(row * self.target_strides[0]);
                self.prefetch_row(row + ROWS_AHEAD);
                let head = (to.addr().wrapping_neg() % 16 / 4).min(columns);
                let tail = columns - (columns - head) % V::LANES;
                V::load_first(from, head).store_first(to, head);
                for vector in 0..(tail - head) / V::LANES {
                    let at = head + vector * V::LANES;
                    V::load(from.add(at)).stream(to.add(at));
                }
                V::load_first(from.add(tail), columns - tail).store_first(to.add(tail), columns - tail);
            }
        }
        finish_streaming();
    }

    /// The processor's own prefetcher follows only long rows.
    #[inline(always)]
    fn prefetch_row(self, row: usize) {
        let (start, bytes) = (self.source.wrapping_add(4 * row * self.strides[0]), 4 * self.sizes[1]);
        (0..bytes.min(1024).div_ceil(64)).for_each(|line| prefetch(start.wrapping_add(64 * line)));
    }

    /// Both sizes are at least 8. A block at an edge overlaps the one before.
    #[inline(always)]
    unsafe fn transpose<V: Vector>(self) {
        let (source, target) = (self.source.cast::<f32>(), self.target.cast::<f32>());
        let ([rows, columns], stride, pitch) = (self.sizes, self.strides[1], self.target_strides[0]);
        for row in 0..rows.div_ceil(8) {
            for column in 0..columns.div_ceil(8) {
                let (row, column) = ((8 * row).min(rows - 8), (8 * column).min(columns - 8));
                unsafe {
                    V::transpose_8x8(
                        source.add(column * stride + row),
                        stride,
                        target.add(row * pitch + column),
                        pitch,
                    );
                }
            }
        }
    }

    /// With `N` a constant, the compiler turns this and `deinterleave` into shuffles.
    #[inline(always)]
    unsafe fn interleave<E: Copy, const N: usize>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        for row in 0..self.sizes[0] {
            for column in 0..N {
                unsafe { *target.add(row * N + column) = *source.add(column * self.strides[1] + row) };
            }
        }
    }

    #[inline(always)]
    unsafe fn deinterleave<E: Copy, const N: usize>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        for column in 0..self.sizes[1] {
            for row in 0..N {
                unsafe { *target.add(row * self.target_strides[0] + column) = *source.add(column * N + row) };
            }
        }
    }

    #[inline(always)]
    unsafe fn elements<E: Copy>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        // A loop of a few elements is all overhead, so it goes outside.
        let (outer, inner) = if self.sizes[1] < 8 && self.sizes[0] > self.sizes[1] { (1, 0) } else { (0, 1) };
        let (stride, target_stride) = (self.strides[inner], self.target_strides[inner]);
        for line in 0..self.sizes[outer] {
            unsafe {
                let (from, to) =
                    (source.add(line * self.strides[outer]), target.add(line * self.target_strides[outer]));
                for at in 0..self.sizes[inner] {
                    *to.add(at * target_stride) = *from.add(at * stride);
                }
            }
        }
    }
}
