//! Matmul (GEMM). Results leave in cache-sized blocks through an epilogue, which stores them.
//!
//! `table` chooses a routine for the machine and the operands. The blocked routine serves matmuls, convolutions (by
//! implicit im2col) and their gradients: operands whose layout the microkernel cannot read are packed, a block at a
//! time. Winograd's routine takes the convolutions that it does more quickly, `bf16` the matmuls that may round, and
//! `quantized` has matmuls of its own. Each result is summed in an order that depends on the sizes alone, so threads
//! never change a bit.

#[cfg(any(target_arch = "x86_64", test))]
mod bf16;
mod blocked;
mod blocks;
mod epilogue;
mod im2col;
mod low;
mod matmul;
mod microkernel;
mod operands;
mod pack;
mod panels;
mod partition;
mod prefetch;
mod quantized;
mod small;
mod streamed;
mod table;
mod task;
#[cfg(test)]
mod tests;
mod thin;
mod winograd;

use crate::call::Call;
use crate::features::Features;
use crate::ranges::larger;
pub use epilogue::{Block, Epilogue};
pub use im2col::{Im2col, WindowAxis};
pub(crate) use low::{Ahead, LowMatmul, MAX_ROWS as LOW_ROWS, PANELS as LOW_PANELS};
pub use matmul::{Batch, Batches, Matmul, MatmulBounds};
pub(crate) use microkernel::{MAX_ROWS, Panels, Target};
pub use operands::{Lhs, Matrix, Rhs, Stride};
pub(crate) use panels::{PanelMatmul, Strided};
pub use prefetch::PrefetchQueue;
pub use quantized::{FilterMatmul, GroupedMatmul, RoundGroups, quantized_scratch_bytes};
use task::Task;

impl Matmul {
    /// Computes this thread's share, in code that is compiled once, in this crate.
    ///
    /// # Safety
    /// - No size is zero, and `batches` accepts each of `0..self.batches`.
    /// - With a batch's offsets, both operands are readable in all their rows or columns, over the batch's part of k.
    /// - The scratch of `call` has `matmul_scratch_bytes`, for bounds that this matmul is within.
    /// - The epilogue accepts any block of the result.
    // Where a program's size counts, the choice of routine is inlined, so that only the chosen ones are linked.
    #[cfg_attr(any(unix, windows), inline(never))]
    #[cfg_attr(not(any(unix, windows)), inline(always))]
    pub unsafe fn run(&self, call: &Call, batches: Batches, epilogue: &'static Epilogue) {
        debug_assert!(self.batches > 0 && self.m > 0 && self.k > 0 && self.n > 0, "a matmul is empty");
        debug_assert!(self.lhs.is_valid() && self.rhs.is_valid(), "an operand is null, misaligned or has no window");
        let blocks = table::blocks(matches!(self.lhs, Lhs::Matrix(_)), call.isa.features());
        let task = Task { matmul: *self, call: *call, batches, epilogue, blocks, part: None };
        unsafe { table::select(self, call.isa.features())(&task) }
    }
}

/// The scratch that one thread needs for matmuls within any of these bounds, whichever microkernel runs them.
pub const fn matmul_scratch_bytes(mut matmuls: &[MatmulBounds]) -> usize {
    let mut most = 0;
    while let [bounds, rest @ ..] = matmuls {
        let transformed = if crate::IS_EMBEDDED { 0 } else { winograd::scratch_bytes(*bounds) };
        most = larger(most, table::blocks(bounds.kernel_area == 0, Features::ALL).scratch_bytes(*bounds) + transformed);
        #[cfg(any(target_arch = "x86_64", test))]
        {
            most = larger(most, bf16::scratch_bytes(*bounds));
        }
        matmuls = rest;
    }
    most
}
