//! The CUDA C that generated kernels are compiled with. It includes no headers, so NVRTC alone suffices.

/// What precedes each program's source.
pub const TEMPLATES: &str = concat!(
    include_str!("basics.cuh"),
    include_str!("reduce.cuh"),
    include_str!("product.cuh"),
    include_str!("attention.cuh")
);

/// A kernel named `gather` that copies a strided view. It follows `TEMPLATES`.
pub const GATHER: &str = include_str!("gather.cuh");

/// The threads of every block.
pub const THREADS: u32 = 256;

/// A plan, as CUDA runs it.
pub struct Program {
    pub source: &'static str,
    /// They are named `kernel0`, `kernel1` and so on.
    pub kernels: usize,
    pub launches: &'static [Launch],
}

/// A kernel's parameters are the address of the call's frame, and `places` by value.
pub struct Launch {
    /// Its position in the plan.
    pub step: usize,
    pub kernel: usize,
    pub blocks: u32,
    /// Each operand's buffer, byte offset and greatest size in bytes.
    pub places: &'static [[u64; 3]],
}
