//! What `gpu.rs` runs.

pub use net::FLOATS;
use tensor_core::prelude::*;

#[model]
pub mod net {
    pub const FLOATS: usize = 12_000_000;

    pub struct Mlp {
        layers: (Linear<784, 256>, Relu, Linear<256, 128>, Relu, Linear<128, 10>),
    }

    impl Mlp {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.layers(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    pub fn chain(x: Tensor![FLOATS], y: Tensor![FLOATS], slope: f32) -> Tensor![FLOATS] {
        (x * 0.5 + y).leaky_relu(slope) * (x - 1.0).sigmoid() + 3.0
    }
}

pub fn random(length: usize) -> Vec<f32> {
    (0..length).map(|_| fastrand::f32()).collect()
}

/// For `Mlp`. Fresh ones keep the gradients from vanishing, as they do on one memorised batch.
pub fn batches() -> Vec<(Vec<f32>, Vec<u32>)> {
    (0..64).map(|_| (random(64 * 784), (0..64).map(|_| fastrand::u32(..10)).collect())).collect()
}
