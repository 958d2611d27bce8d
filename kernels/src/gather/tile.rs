//! One tile of a gather.

use crate::dispatch::Routine;
use crate::lanes::{finish_streaming, prefetch};
use crate::simd::{MAX_LANES, STREAM_ALIGNMENT, Vector};
use core::marker::PhantomData;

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

pub(super) struct TileShape {
    pub rows: usize,
    pub columns: usize,
}

impl Method {
    /// The rows and columns of a tile of such a matrix.
    pub(super) fn tile(self, rows: usize, columns: usize) -> TileShape {
        const ELEMENTS: usize = 1 << 13;
        let width = match self {
            Method::Rows | Method::StreamedRows => ELEMENTS,
            // These tiles are narrow, so that the source's cache lines serve many rows.
            Method::Transpose | Method::Elements => (ELEMENTS / rows).next_multiple_of(MAX_LANES).max(64),
        };
        TileShape { rows: (ELEMENTS / width.min(columns)).next_multiple_of(MAX_LANES).max(MAX_LANES), columns: width }
    }
}

/// One of a tile's two axes. Its numbers count elements.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub size: usize,
    pub stride: usize,
    pub target_stride: usize,
}

/// A tile is valid if its elements are as `Gather::run` requires, and its strides as its method says.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub method: Method,
    pub source: *const u8,
    pub target: *mut u8,
    pub rows: Axis,
    pub columns: Axis,
}

/// Copies a valid tile whose elements are as large as `E`.
pub(super) struct Of<E>(PhantomData<E>);

impl<E: Copy> Routine<Tile> for Of<E> {
    #[inline(always)]
    unsafe fn run<V: Vector>(tile: &Tile) {
        let tile @ Tile { rows, columns, .. } = *tile;
        debug_assert!(tile.suits_its_method());
        unsafe {
            match tile.method {
                Method::Rows => match columns.size * size_of::<E>() {
                    32.. => tile.copy_rows::<E, 32>(),
                    16.. => tile.copy_rows::<E, 16>(),
                    8.. => tile.copy_rows::<E, 8>(),
                    4.. => tile.copy_rows::<E, 4>(),
                    _ => tile.elements::<E>(),
                },
                Method::StreamedRows => tile.stream_rows::<V>(),
                Method::Transpose => match (rows, columns) {
                    (Axis { target_stride: 2, .. }, Axis { size: 2, .. }) => tile.interleave::<E, 2>(),
                    (Axis { target_stride: 3, .. }, Axis { size: 3, .. }) => tile.interleave::<E, 3>(),
                    (Axis { target_stride: 4, .. }, Axis { size: 4, .. }) => tile.interleave::<E, 4>(),
                    (Axis { size: 2, .. }, Axis { stride: 2, .. }) => tile.deinterleave::<E, 2>(),
                    (Axis { size: 3, .. }, Axis { stride: 3, .. }) => tile.deinterleave::<E, 3>(),
                    (Axis { size: 4, .. }, Axis { stride: 4, .. }) => tile.deinterleave::<E, 4>(),
                    _ if size_of::<E>() == 4 && rows.size.min(columns.size) >= 8 => tile.transpose::<V>(),
                    _ => tile.elements::<E>(),
                },
                Method::Elements => tile.elements::<E>(),
            }
        }
    }
}

impl Tile {
    fn suits_its_method(&self) -> bool {
        match self.method {
            Method::Rows | Method::StreamedRows => self.columns.stride == 1 && self.columns.target_stride == 1,
            Method::Transpose => self.rows.stride == 1 && self.columns.target_stride == 1,
            Method::Elements => true,
        }
    }

    /// A row's last piece overlaps the one before.
    ///
    /// # Safety
    /// The tile is valid for `Method::Rows`, and a row has at least `PIECE` bytes.
    #[inline(always)]
    unsafe fn copy_rows<E, const PIECE: usize>(self) {
        let last = self.columns.size * size_of::<E>() - PIECE;
        for row in 0..self.rows.size {
            unsafe {
                let from = self.source.add(row * self.rows.stride * size_of::<E>());
                let to = self.target.add(row * self.rows.target_stride * size_of::<E>());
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

    /// # Safety
    /// The tile is valid for `Method::StreamedRows`.
    #[inline(always)]
    unsafe fn stream_rows<V: Vector>(self) {
        let columns = self.columns.size;
        for row in 0..self.rows.size {
            unsafe {
                let from = self.source.cast::<f32>().add(row * self.rows.stride);
                let to = self.target.cast::<f32>().add(row * self.rows.target_stride);
                self.prefetch_row(row + ROWS_AHEAD);
                let head = (to.addr().wrapping_neg() % STREAM_ALIGNMENT / 4).min(columns);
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
        let (start, bytes) = (self.source.wrapping_add(4 * row * self.rows.stride), 4 * self.columns.size);
        (0..bytes.min(1024).div_ceil(64)).for_each(|line| prefetch(start.wrapping_add(64 * line)));
    }

    /// A block at an edge overlaps the one before.
    ///
    /// # Safety
    /// The tile is valid for `Method::Transpose`, its elements have 4 bytes, and both sizes are at least 8.
    #[inline(always)]
    unsafe fn transpose<V: Vector>(self) {
        let (source, target) = (self.source.cast::<f32>(), self.target.cast::<f32>());
        let (Axis { size: rows, target_stride: pitch, .. }, Axis { size: columns, stride, .. }) =
            (self.rows, self.columns);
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
    ///
    /// # Safety
    /// The tile is valid for `Method::Transpose`, and has `N` columns, with no gap between the target's rows.
    #[inline(always)]
    unsafe fn interleave<E: Copy, const N: usize>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        for row in 0..self.rows.size {
            for column in 0..N {
                unsafe { *target.add(row * N + column) = *source.add(column * self.columns.stride + row) };
            }
        }
    }

    /// # Safety
    /// The tile is valid for `Method::Transpose`, and has `N` rows, with no gap between the source's columns.
    #[inline(always)]
    unsafe fn deinterleave<E: Copy, const N: usize>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        for column in 0..self.columns.size {
            for row in 0..N {
                unsafe { *target.add(row * self.rows.target_stride + column) = *source.add(column * N + row) };
            }
        }
    }

    /// # Safety
    /// The tile is valid.
    #[inline(always)]
    unsafe fn elements<E: Copy>(self) {
        let (source, target) = (self.source.cast::<E>(), self.target.cast::<E>());
        // A loop of a few elements is all overhead, so it goes outside.
        let (outer, inner) = if self.columns.size < 8 && self.rows.size > self.columns.size {
            (self.columns, self.rows)
        } else {
            (self.rows, self.columns)
        };
        for line in 0..outer.size {
            unsafe {
                let (from, to) = (source.add(line * outer.stride), target.add(line * outer.target_stride));
                for at in 0..inner.size {
                    *to.add(at * inner.target_stride) = *from.add(at * inner.stride);
                }
            }
        }
    }
}
