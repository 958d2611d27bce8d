use tensor_core::prelude::*;

#[model]
pub mod chain {
    /// Seven elementwise operations, which fuse into one kernel that is bound by memory.
    fn elementwise_chain(x: Tensor, y: Tensor, slope: f32, shift: _) -> Tensor {
        (x * 0.5 + y).leaky_relu(slope) * (x - 1.0).sigmoid() + shift
    }
}
