//! The sizes of the algorithm and of its blocks.

use crate::gemm::microkernel;
use crate::simd::Vector;
use tensor_abi::{PANEL, WINOGRAD_TILE};

/// The side of a tile of outputs.
pub const SIDE: usize = WINOGRAD_TILE;
pub const POINTS: usize = 36;
pub const KERNEL_AREA: usize = 9;
const _: () = assert!(SIDE == 4, "the transforms are written for F(4×4, 3×3)");

/// The most columns that are multiplied at once.
pub const MAX_WIDTH: usize = 2 * PANEL;

/// The columns that are multiplied at once.
#[inline(always)]
pub fn strip<V: Vector>() -> usize {
    MAX_WIDTH.min(microkernel::strip_panels::<V>(microkernel::MAX_ROWS) * PANEL)
}

pub mod forward {
    /// The most floats in a transformed block of the image.
    pub const IMAGE_FLOATS: usize = 1 << 19;
    /// The most tiles in a block, which it has if the weights are transformed again for each.
    pub const MAX_TILES: usize = 60;
    /// Transformed weights up to this size are kept from one block to the next.
    pub const KEPT_FLOATS: usize = 5 << 16;
    /// The most channels that are summed at once.
    pub const KC: usize = 64;
    /// The tiles whose sums `fused` has in registers together.
    pub const FUSED_TILES: usize = 4;
    /// The channels that `recompute` sums at once.
    pub const RECOMPUTED_KC: usize = 32;
}

/// The most tiles, channels and columns in a block of the weight's gradient.
pub mod gradient {
    pub const MAX_TILES: usize = 48;
    pub const MAX_CHANNELS: usize = 64;
    pub const MAX_COLUMNS: usize = 256;
}
