//! A classifier of drawn digits, with its weights. The web page and the firmware both use it.
#![no_std]

mod net;

pub use net::net::*;

/// The weights as the kernels read them, which `build.rs` has made from `weights.safetensors`.
pub static IMAGE: &[u8] = tensor_core::include_image!(concat!(env!("OUT_DIR"), "/sketch.image"));
