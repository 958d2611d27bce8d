//! What several examples share.

#[cfg(feature = "serve")]
pub mod http;
pub mod hub;
#[cfg(feature = "text")]
pub mod minilm;
pub mod mnist;
#[cfg(feature = "images")]
pub mod pretrained;
