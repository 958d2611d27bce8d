//! What generated code runs on: vectors, elementary functions, matmul, attention, sorting, threads and CUDA templates.
//!
//! This crate knows nothing of graphs or models, and has no stable interface.

#[cfg(any(target_arch = "x86_64", test))]
mod amx;
mod attention;
mod call;
pub mod cuda;
mod cutoff;
mod denormals;
mod dispatch;
mod features;
pub mod foreign;
mod gather;
mod gemm;
pub mod generated;
mod lanes;
pub mod math;
pub mod outlined;
mod pool;
mod program;
mod quantize;
mod ranges;
mod scratch;
mod simd;
mod sort;
mod stealing;
mod stopwatch;

pub use dispatch::Isa;
pub use gather::Gather;
pub use pool::{Member, Pool, Share};
pub use program::{Frame, Program};
pub use quantize::quantize;
pub use stopwatch::Stopwatch;
