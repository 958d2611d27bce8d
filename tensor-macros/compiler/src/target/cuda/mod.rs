//! NVIDIA's GPUs: about a hundred multiprocessors to fill, where a launch costs microseconds.
//!
//! These numbers follow from the templates' shapes and from an H100's data sheet. None has been tuned on a GPU.

mod loops;
pub mod matmul;

use super::{Autocast, ChannelsLast, Fusion, SplitReduction, SplitScatter, Target};
use crate::graph::DType;
use crate::kernel::{Kernel, Tiling};
use tensor_abi::Backend;

pub const CUDA: Target = Target {
    backend: Backend::Cuda,
    lhs_types: &[DType::F32, DType::Bf16],
    rhs_types: &[DType::F32, DType::Bf16],
    quantized_lhs: DType::Bf16,
    autocast: Some(Autocast { fewest_rows: 17, fewest_terms: 16, fewest_stored: 1 << 20 }),
    channels_last: Some(ChannelsLast { pack_bytes: PACK_BYTES, pads_from_pixels: 1 << 14 }),
    narrow_convolutions: None,
    row_alignment: Some(SECTOR_BYTES),
    // A tile passes through shared memory, from any layout.
    packs_loop_weights_above: None,
    transposed_store_terms: None,
    split_k: matmul::split_k,
    split_along_rows: SplitReduction { longest_whole: 65536, few_results: 16, longest_of_few: 16384, piece: 4096 },
    split_across_rows: SplitReduction { longest_whole: 1024, few_results: 0, longest_of_few: 0, piece: 256 },
    split_scatter: Some(SplitScatter { piece: 1024, most_partials: 1 << 21 }),
    serial_iteration: None,
    tables: None,
    fusion: Fusion {
        most_exprs: 256,
        // Each stream holds a pointer in registers.
        most_streams: 32,
        most_sweeps: 4,
        // Below this a kernel has at most a few blocks, and takes less time than its launch.
        horizontal_points: 1024,
        horizontal_kernels: 16,
    },
    tile,
};

const THREADS: i64 = tensor_abi::cuda::THREADS as i64;
const WARP: i64 = tensor_abi::cuda::WARP as i64;
/// An H100 has so many.
pub(crate) const MULTIPROCESSORS: i64 = 132;
/// The widest access of one thread.
const PACK_BYTES: i64 = 16;
/// Global memory moves in sectors.
const SECTOR_BYTES: i64 = 32;

fn tile(kernel: &Kernel) -> Option<Tiling> {
    Some(match kernel {
        Kernel::Loops(nest) => Tiling::Teams(loops::teams(nest)),
        Kernel::Scatter(nest) => loops::scatter(nest),
        Kernel::Matmul(operands, epilogue) => Tiling::Blocks(matmul::tiling(operands, epilogue)),
        Kernel::Opaque(_) => return None,
    })
}
