//! Copies between two strided arrangements of the same elements, a cache-sized tile at a time.

#[cfg(test)]
mod tests;
mod tile;

use crate::dispatch::{Dispatch, Isa};
use crate::simd::{MAX_LANES, STREAM_ALIGNMENT};
use crate::{Pool, Share};
use tensor_abi::MAX_RANK;
use tile::{Axis, Method, Tile, TileShape};

const ROWS: usize = MAX_RANK - 2;
const COLUMNS: usize = MAX_RANK - 1;

/// Sizes and strides count elements. Unused leading dimensions have size 1.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    /// This is 1, 2 or 4.
    pub element_bytes: usize,
    pub sizes: [usize; MAX_RANK],
    pub strides: [usize; MAX_RANK],
    pub target_strides: [usize; MAX_RANK],
}

impl Gather {
    /// A smaller copy is over before other threads have woken.
    pub const SHARED_BYTES: usize = 1 << 19;

    /// The copy of `count` adjacent elements to as many.
    pub fn adjacent(element_bytes: usize, count: usize) -> Gather {
        let mut sizes = [1; MAX_RANK];
        sizes[COLUMNS] = count;
        Gather { element_bytes, sizes, strides: [1; MAX_RANK], target_strides: [1; MAX_RANK] }
    }

    /// The same copy, which must not be empty, in as few dimensions as possible.
    #[must_use]
    pub fn merged(&self) -> Gather {
        let (mut merged, mut last) = (Gather::adjacent(self.element_bytes, 1), MAX_RANK);
        for axis in (0..MAX_RANK).rev().filter(|&axis| self.sizes[axis] != 1) {
            let (size, stride, target_stride) = (self.sizes[axis], self.strides[axis], self.target_strides[axis]);
            if last < MAX_RANK
                && stride == merged.strides[last] * merged.sizes[last]
                && target_stride == merged.target_strides[last] * merged.sizes[last]
            {
                merged.sizes[last] *= size;
            } else {
                last -= 1;
                (merged.sizes[last], merged.strides[last], merged.target_strides[last]) = (size, stride, target_stride);
            }
        }
        merged
    }

    pub fn elements(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.elements() * self.element_bytes
    }

    /// Whether, once merged, it is one `memcpy`.
    pub fn is_adjacent(&self) -> bool {
        self.sizes[..COLUMNS] == [1; COLUMNS] && self.strides[COLUMNS] == 1 && self.target_strides[COLUMNS] == 1
    }

    /// Touches only the elements themselves, never the gaps between them.
    ///
    /// # Safety
    /// There is at least one element. Each is aligned, readable from `source` and writable from `target`, where no
    /// two share a place, and none shares one with the source.
    pub unsafe fn run(&self, source: *const u8, target: *mut u8, isa: Isa, pool: Option<&Pool>) {
        debug_assert!(matches!(self.element_bytes, 1 | 2 | 4), "no element has {} bytes", self.element_bytes);
        debug_assert!(self.elements() > 0 && !source.is_null() && !target.is_null(), "a gather has nothing to copy");
        if self.is_adjacent() {
            return unsafe { source.copy_to_nonoverlapping(target, self.bytes()) };
        }
        debug_assert!((source.addr() | target.addr()).is_multiple_of(self.element_bytes), "a gather is misaligned");
        let tiling = Tiling::new(*self, source, target, isa);
        // SAFETY: the shares have different tiles.
        let work = |share| unsafe { tiling.copy_share(share) };
        match pool.filter(|_| self.bytes() >= Self::SHARED_BYTES) {
            Some(pool) => pool.divide(&work),
            None => work(Share { index: 0, count: 1 }),
        }
    }
}

/// A target that the caches cannot hold need not be read into them, but an ordinary store at a row's ragged end does so.
fn is_worth_streaming(gather: &Gather, target: *mut u8) -> bool {
    let columns = gather.sizes[COLUMNS];
    let has_even_ends = columns.is_multiple_of(MAX_LANES)
        && target.addr().is_multiple_of(STREAM_ALIGNMENT)
        && gather.target_strides[ROWS] == columns;
    gather.element_bytes == 4 && gather.bytes() >= 1 << 24 && (has_even_ends || columns >= 1024)
}

/// A copy as matrices of its last two dimensions, each cut into tiles.
struct Tiling {
    gather: Gather,
    method: Method,
    /// A tile's extent in each dimension.
    steps: [usize; MAX_RANK],
    source: *const u8,
    target: *mut u8,
    isa: Isa,
}

// SAFETY: the pointers are used only by `copy_share`, under its contract.
unsafe impl Sync for Tiling {}

impl Tiling {
    fn new(mut gather: Gather, source: *const u8, target: *mut u8, isa: Isa) -> Tiling {
        let adjacent_in_source = (0..MAX_RANK).rfind(|&axis| gather.strides[axis] == 1 && gather.sizes[axis] > 1);
        let method = match (adjacent_in_source, gather.target_strides[COLUMNS]) {
            (Some(COLUMNS), 1) if is_worth_streaming(&gather, target) => Method::StreamedRows,
            (Some(COLUMNS), 1) => Method::Rows,
            (Some(axis), 1) => {
                for numbers in [&mut gather.sizes, &mut gather.strides, &mut gather.target_strides] {
                    numbers[axis..=ROWS].rotate_left(1);
                }
                Method::Transpose
            }
            _ => Method::Elements,
        };
        let mut steps = [1; MAX_RANK];
        TileShape { rows: steps[ROWS], columns: steps[COLUMNS] } =
            method.tile(gather.sizes[ROWS], gather.sizes[COLUMNS]);
        Tiling { gather, method, steps, source, target, isa }
    }

    /// # Safety
    /// As for `Gather::run`, and no other thread has the same `share`.
    unsafe fn copy_share(&self, share: Share) {
        debug_assert!(share.index < share.count);
        let Gather { element_bytes, sizes, strides, target_strides } = self.gather;
        let routine: &Dispatch<Tile> = match element_bytes {
            1 => const { &Dispatch::of::<tile::Of<u8>>() },
            2 => const { &Dispatch::of::<tile::Of<u16>>() },
            _ => const { &Dispatch::of::<tile::Of<f32>>() },
        };
        let counts: [usize; MAX_RANK] = core::array::from_fn(|axis| sizes[axis].div_ceil(self.steps[axis]));
        let tiles: usize = counts.iter().product();
        let length = tiles.div_ceil(share.count);
        let first = length * share.index;

        let (mut corner, mut rest) = ([0; MAX_RANK], first);
        for axis in (0..MAX_RANK).rev() {
            (corner[axis], rest) = (rest % counts[axis] * self.steps[axis], rest / counts[axis]);
        }
        for _ in first..tiles.min(first + length) {
            let offset = |strides: &[usize; MAX_RANK]| {
                element_bytes * corner.iter().zip(strides).map(|(position, stride)| position * stride).sum::<usize>()
            };
            let along = |axis: usize| Axis {
                size: self.steps[axis].min(sizes[axis] - corner[axis]),
                stride: strides[axis],
                target_stride: target_strides[axis],
            };
            let tile = Tile {
                method: self.method,
                source: self.source.wrapping_add(offset(&strides)),
                target: self.target.wrapping_add(offset(&target_strides)),
                rows: along(ROWS),
                columns: along(COLUMNS),
            };
            unsafe { routine.run(self.isa, &tile) };
            for axis in (0..MAX_RANK).rev() {
                corner[axis] += self.steps[axis];
                if corner[axis] < sizes[axis] {
                    break;
                }
                corner[axis] = 0;
            }
        }
    }
}
