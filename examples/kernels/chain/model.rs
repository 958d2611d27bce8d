//! Elementwise operations become one loop, with nothing stored between them.

#[tensor_core::model]
pub mod net {
    pub fn chain(x: Tensor![N <= 10_000], y: Tensor![N], slope: f32) -> Tensor![N] {
        let mixed = (x * 0.5 + y).leaky_relu(slope);
        mixed * x.sigmoid() + 3.0
    }
}
