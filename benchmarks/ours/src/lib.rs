//! What the programs share. `benchmarks/run` writes their cases, and calls each as `PROGRAM FOLDER [SECONDS]`.

mod case;
mod mains;
pub mod models;
pub mod sweep;

pub use case::Case;
use tensor_core::prelude::*;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[cfg(feature = "cuda")]
pub type Target = Cuda;
#[cfg(not(feature = "cuda"))]
pub type Target = Cpu;

pub fn device() -> tensor_core::Result<Target> {
    #[cfg(feature = "cuda")]
    return Cuda::new(0);
    #[cfg(not(feature = "cuda"))]
    Ok(Cpu::new())
}
