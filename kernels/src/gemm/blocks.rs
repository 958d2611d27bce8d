//! The sizes of the blocked routine's cache blocks, and the scratch that they take.

use super::im2col::{MAX_PIXELS, Packed};
use super::matmul::MatmulBounds;
use super::microkernel::MAX_STRIP;
use super::{low, pack, thin};
use crate::IS_EMBEDDED;
use crate::ranges::{larger, smaller};
use crate::scratch::{Region, Scratch};
use tensor_abi::PANEL;

/// With a short k, much of the time goes into writing results, and long rows of those are cheaper. So such a matmul takes
/// several strips of the right operand at once, of up to so many floats in all.
pub const SHALLOW_FLOATS: usize = if IS_EMBEDDED { 0 } else { 8192 };

/// The blocked routine's limits on a block of MC rows, KC steps of k and NC columns. MC and NC follow from the products, so
/// a short k gets more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockSizes {
    /// A panel of this length stays in the first-level cache. KC also decides the order of a sum, and so its bits.
    pub kc: usize,
    /// The floats in a block of the left operand, which stays in the second-level cache.
    pub mc_by_kc: usize,
    /// The floats of partial sums that wait for the next block of k.
    pub mc_by_nc: usize,
}

/// The blocked routine's scratch.
#[derive(Clone, Copy)]
pub struct Buffers {
    /// A matrix uses only the floats, and its tables are empty.
    pub lhs: Packed,
    pub rhs: Region,
    pub sums: Region,
}

/// The elements in each region of `Buffers`.
struct Lengths {
    lhs: usize,
    pixels: usize,
    features: usize,
    rhs: usize,
    sums: usize,
}

impl BlockSizes {
    /// Whether the blocked routine can run any matmul in such blocks.
    pub const fn are_valid(&self) -> bool {
        self.kc > 0
            && self.kc.is_multiple_of(PANEL)
            && self.kc <= MAX_PIXELS
            && self.mc_by_kc >= PANEL * self.kc
            && self.mc_by_nc >= MAX_PIXELS * MAX_STRIP * PANEL
            && (IS_EMBEDDED || self.mc_by_nc >= low::MAX_ROWS * thin::MAX_COLUMNS)
    }

    /// What `take_buffers` uses. It never falls when a bound or a block size rises.
    pub const fn scratch_bytes(&self, bounds: MatmulBounds) -> usize {
        let Lengths { lhs, pixels, features, rhs, sums } = self.lengths(bounds);
        Scratch::bytes_for::<f32>(lhs)
            + Scratch::bytes_for::<u32>(pixels)
            + Scratch::bytes_for::<u32>(features)
            + Scratch::bytes_for::<f32>(rhs)
            + Scratch::bytes_for::<f32>(sums)
    }

    #[inline(always)]
    pub fn take_buffers(&self, bounds: MatmulBounds, scratch: &mut Scratch) -> Buffers {
        let Lengths { lhs, pixels, features, rhs, sums } = self.lengths(bounds);
        Buffers {
            lhs: Packed { floats: scratch.take(lhs), pixels: scratch.take(pixels), features: scratch.take(features) },
            rhs: scratch.take(rhs),
            sums: scratch.take(sums),
        }
    }

    #[inline(always)]
    const fn lengths(&self, MatmulBounds { m, k, n, kernel_area, .. }: MatmulBounds) -> Lengths {
        let (m, kc, n) = (m.next_multiple_of(PANEL), smaller(k, self.kc), n.next_multiple_of(MAX_STRIP * PANEL));
        let rhs = larger(kc * MAX_STRIP * PANEL, smaller(kc * n, SHALLOW_FLOATS));
        let sums = smaller(m * n, self.mc_by_nc);
        if kernel_area == 0 {
            return Lengths { lhs: smaller(m * kc, self.mc_by_kc) + pack::OVERRUN, pixels: 0, features: 0, rhs, sums };
        }
        // However large the kernel is, the pixels of a tile fit.
        Lengths { lhs: self.mc_by_kc + 2 * PANEL * kernel_area, pixels: MAX_PIXELS, features: self.kc, rhs, sums }
    }
}
