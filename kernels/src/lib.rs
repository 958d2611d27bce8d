//! What generated code runs on: vectors, elementary functions, matmul, attention, sorting, threads and CUDA templates.
//!
//! This crate knows nothing of graphs or models, and has no stable interface.

#![cfg_attr(target_os = "none", no_std)]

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
#[cfg(any(unix, windows))]
mod pool;
#[cfg(not(any(unix, windows)))]
#[path = "pool/solitary.rs"]
mod pool;
mod program;
mod quantize;
mod ranges;
mod scratch;
mod simd;
mod sort;
mod stealing;
#[cfg(any(unix, windows))]
mod stopwatch;

pub use dispatch::Isa;
pub use gather::Gather;
pub use pool::{Member, Pool};
pub use program::{Frame, Program};
pub use quantize::quantize;
pub use ranges::{Share, set_bits};
#[cfg(any(unix, windows))]
pub use stopwatch::Stopwatch;

/// Whether the target has threads and a clock.
const HAS_THREADS: bool = cfg!(any(unix, windows));
/// A microcontroller has no cache to block for, and little room for scratch or code.
const IS_EMBEDDED: bool = cfg!(target_os = "none");
