//! A tensor compiler inside `cargo build`.
//!
//! Declare a model in a [`#[model]`](model) module. While your crate builds, its shapes are checked,
//! its gradients derived, its operations fused and its temporaries planned. At run time there are
//! only the parameters and one [`Workspace`], owned and borrowed as ordinary values.
//!
//! ```
//! use tensor_core::prelude::*;
//!
//! #[model]
//! mod net {
//!     pub struct Mlp {
//!         fc1: Linear<2, 16>,
//!         fc2: Linear<16, 2>,
//!     }
//!
//!     impl Mlp {
//!         pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 4, 2], y: Tensor![B, dtype = u32]) -> f32 {
//!             let loss = cross_entropy(self.fc2(self.fc1(x).relu()), y);
//!             opt.step(self, loss.backward());
//!             loss
//!         }
//!     }
//! }
//!
//! # fn main() -> tensor_core::Result<()> {
//! let cpu = Cpu::new();
//! let mut model = net::Mlp::init(&cpu, 42)?;
//! let mut opt = Adam::new(&model)?;
//! opt.lr = 0.05;
//! let mut ws = Workspace::new(&cpu)?;
//! let (x, xor) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
//! let mut loss = f32::INFINITY;
//! for _ in 0..200 {
//!     loss = model.train(&mut ws, &mut opt, &x, &xor)?;
//! }
//! assert!(loss < 0.01);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]
#![cfg_attr(target_os = "none", no_std)]
#![cfg_attr(not(any(unix, windows)), allow(dead_code, unused_imports, reason = "files and profiles use these"))]

#[macro_use]
extern crate alloc;

// The library's optimizers expand to the same paths as a user's do.
extern crate self as tensor_core;

mod argument;
#[cfg(not(target_os = "none"))]
pub mod checkpoint;
/// With no files, nothing is saved.
#[cfg(target_os = "none")]
mod checkpoint {
    pub trait Saved {}

    impl<T> Saved for T {}
}
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(not(target_os = "none"))]
pub mod data;
mod device;
#[cfg(not(target_os = "none"))]
pub mod distributed;
mod element;
#[doc(hidden)]
mod entry;
mod error;
#[cfg(not(target_os = "none"))]
mod executor;
#[cfg(not(target_os = "none"))]
mod file;
mod gradients;
mod intermediate;
mod model;
mod optimizer;
#[cfg(not(target_os = "none"))]
mod plan;
#[cfg(any(unix, windows))]
mod profile;
mod random;
pub mod schedule;
pub mod shape;
#[doc(hidden)]
mod slot;
mod tensor;
mod text;
#[cfg(feature = "train")]
pub mod train;
mod workspace;

pub use argument::{Input, Output};
pub use cpu::{Cpu, NoHeap, Ram};
#[cfg(feature = "cuda")]
pub use cuda::{Cuda, Pinned};
pub use device::{Device, Host, HostReadable, Location};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
#[cfg(not(target_os = "none"))]
pub use executor::{Executor, Lease};
pub use gradients::Gradients;
pub use intermediate::Intermediate;
#[cfg(not(target_os = "none"))]
pub use model::Trained;
pub use model::{InPlace, Model};
pub use optimizer::Optimizer;
#[cfg(not(target_os = "none"))]
pub use plan::{Kernel, Plan};
#[cfg(any(unix, windows))]
pub use profile::{KernelProfile, Profile};
pub use tensor::{AsView, Parts, Strided, Tensor, View, concat, stack};
pub use tensor_macros::{Tensor, model};
pub use workspace::{Entry, Workspace};

tensor_macros::library_optimizers!();

/// Everything that a typical program names.
pub mod prelude {
    #[cfg(feature = "cuda")]
    pub use crate::Cuda;
    #[cfg(not(target_os = "none"))]
    pub use crate::Executor;
    // The unnamed copies keep the methods in scope beside a user's own `Model` or `Device`.
    pub use crate::{
        Adam, AdamW, Cpu, Device, Device as _, Gradients, Model, Model as _, RmsProp, Sgd, Tensor, View, Workspace,
        schedule,
    };
    pub use tensor_macros::model;
}

/// This module serves generated code and this project's tests. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::argument::Source;
    #[cfg(not(target_os = "none"))]
    pub use crate::checkpoint::{contents::Contents, part::Saved, section::Section};
    pub use crate::device::{Backend, Buffer, Memory};
    pub use crate::element::{from_word, to_word};
    pub use crate::entry::Compiled;
    pub use crate::model::stored::{ModelInfo, Store, Stored};
    pub use crate::optimizer::{Group, OptimizerInfo, OptimizerState, SettingInfo, StateInfo};
    pub use crate::slot::{Init, Slot, SlotRole};
    pub use crate::workspace::binding::bind;
    pub use alloc::vec::Vec;
    pub use tensor_abi::{DType, Lines, Quantization};
    pub use tensor_kernels::Isa;
    pub use tensor_macros::resume_model;

    pub mod generated {
        pub use crate::entry::description::{Description, Work};
        pub use crate::entry::inspection::{CheckInfo, Inspection, IntermediateInfo};
        pub use crate::entry::{Compiled, DimInfo, EntryInfo, Extent, Requirement, TensorInfo};
        #[cfg(not(target_os = "none"))]
        pub use crate::plan::kernel_text;
        pub use tensor_kernels::cuda;
        pub use tensor_kernels::generated::*;
    }
}
