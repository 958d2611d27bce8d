//! Well-known networks as blocks that a `#[model]` module can import.
//!
//! They are generic in their sizes and have no entry points, so this crate compiles no kernels. Declare a `pub type`
//! for an instance, and give it the entry points that your program needs.
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// `#[model]` needs an inline module, so each of these files holds one.
mod families {
    pub mod bert;
    pub mod distilbert;
    pub mod gpt2;
    pub mod llama;
    pub mod resnet;
    pub mod text;
    pub mod unet;
}

pub use families::{
    bert::bert, distilbert::distilbert, gpt2::gpt2, llama::llama, resnet::resnet, text::text, unet::unet,
};
