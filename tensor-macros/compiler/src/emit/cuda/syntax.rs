//! What the parts of the CUDA emitter share.

use crate::emit::indented;

pub(super) const THREADS: i64 = tensor_abi::cuda::THREADS as i64;
pub(super) const WARP: i64 = tensor_abi::cuda::WARP as i64;

/// A kernel's statements, and what it needs to run.
pub(super) struct Body {
    pub code: String,
    pub blocks: i64,
    pub shared_bytes: i64,
}

/// `header`, and `inside` between braces.
pub(crate) fn braced(header: &str, inside: &str) -> String {
    format!("{header} {{\n{}}}\n", indented(inside))
}
