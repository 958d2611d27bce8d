//! The CUDA C that generated kernels are compiled with. It includes no headers, so NVRTC alone suffices.

mod program;

pub use program::{Iteration, Launch, Length, Loop, Program};
pub use tensor_abi::cuda::Place;

/// What precedes each program's source, after `tensor_abi::cuda::CONSTANTS`.
pub const TEMPLATES: &str = concat!(
    include_str!("instructions.cuh"),
    include_str!("basics.cuh"),
    include_str!("tile.cuh"),
    include_str!("reduce.cuh"),
    include_str!("scatter.cuh"),
    include_str!("matmul_operand.cuh"),
    include_str!("matmul_sums.cuh"),
    include_str!("matmul.cuh"),
    include_str!("matmul_thin.cuh"),
    include_str!("matmul_quantized.cuh"),
    include_str!("attention_operands.cuh"),
    include_str!("attention_products.cuh"),
    include_str!("attention.cuh"),
    include_str!("attention_split.cuh"),
    include_str!("attention_cached.cuh"),
    include_str!("sort.cuh"),
    include_str!("cutoff.cuh")
);

/// A kernel named `gather` that copies a strided view. It follows `TEMPLATES`.
pub const GATHER: &str = include_str!("gather.cuh");
