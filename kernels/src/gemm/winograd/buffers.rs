//! The scratch of Winograd's routines. It follows the blocked routine's, which the gradient calls for inexact sums.

use super::planes::Planes;
use super::sizes::{KERNEL_AREA, MAX_WIDTH, POINTS, SIDE, forward, gradient};
use crate::gemm::matmul::MatmulBounds;
use crate::gemm::task::Task;
use crate::ranges::{larger, smaller};
use crate::scratch::{Scratch, regions};
use tensor_abi::PANEL;

regions! {
    /// The scratch of a convolution.
    ForwardBuffers {
        image,
        weights,
        products,
        outputs,
        /// Weights that cannot be read in place are packed here.
        packed_weights,
    }
}

regions! {
    /// The scratch of a weight's gradient.
    GradientBuffers {
        image,
        /// The transformed gradients of the outputs.
        gradients,
        products,
        /// The sums over the blocks of tiles so far.
        sums,
        /// The size of the products in those sums.
        scales,
    }
}

/// What a thread needs beyond the blocked routine's scratch, for matmuls within these bounds.
pub const fn scratch_bytes(bounds: MatmulBounds) -> usize {
    if bounds.kernel_area != KERNEL_AREA {
        return 0;
    }
    larger(ForwardBuffers::lengths(bounds).bytes(), GradientBuffers::lengths(bounds).bytes())
}

/// The scratch that the blocked routine leaves.
#[inline(always)]
fn free_scratch(task: &Task) -> Scratch {
    let mut scratch = task.call.scratch;
    task.blocks.take_buffers(task.matmul.bounds(), &mut scratch);
    scratch
}

impl ForwardBuffers {
    #[inline(always)]
    pub fn of(task: &Task) -> Self {
        ForwardBuffers::lengths(task.matmul.bounds()).take(free_scratch(task))
    }
}

impl GradientBuffers {
    #[inline(always)]
    pub fn of(task: &Task) -> Self {
        GradientBuffers::lengths(task.matmul.bounds()).take(free_scratch(task))
    }
}

impl ForwardBuffers<usize> {
    const fn lengths(MatmulBounds { m: pixels, k, n, .. }: MatmulBounds) -> Self {
        let (tiles, channels) =
            (smaller(pixels.next_multiple_of(forward::FUSED_TILES), forward::MAX_TILES), k / KERNEL_AREA);
        let (pitch, kc) = (channels.next_multiple_of(PANEL), smaller(channels, forward::KC));
        ForwardBuffers {
            image: smaller(Planes::floats(tiles, pitch), forward::IMAGE_FLOATS + POINTS * PANEL),
            weights: smaller(n.div_ceil(PANEL) * Planes::floats(channels, MAX_WIDTH), forward::KEPT_FLOATS),
            products: Planes::floats(tiles, MAX_WIDTH),
            outputs: SIDE * SIDE * tiles * MAX_WIDTH,
            packed_weights: KERNEL_AREA * larger(kc * PANEL, smaller(channels, forward::RECOMPUTED_KC) * MAX_WIDTH),
        }
    }
}

impl GradientBuffers<usize> {
    const fn lengths(MatmulBounds { m, k: pixels, n, .. }: MatmulBounds) -> Self {
        let tiles = smaller(4 * pixels, gradient::MAX_TILES);
        let channels = smaller((m / KERNEL_AREA).next_multiple_of(PANEL), gradient::MAX_CHANNELS);
        let columns = smaller(n.next_multiple_of(MAX_WIDTH), gradient::MAX_COLUMNS);
        GradientBuffers {
            image: Planes::floats(tiles, channels),
            gradients: Planes::floats(tiles, MAX_WIDTH),
            products: Planes::floats(channels, MAX_WIDTH),
            sums: channels * KERNEL_AREA * columns,
            scales: channels * columns,
        }
    }
}
