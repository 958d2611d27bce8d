//! A training step of a U-Net on volumes.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::unet3d::UNet3d;

    pub type Net = UNet3d;

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= 2, 1, 32, 48, 48],
            masks: Tensor![B, 1, 32, 48, 48],
        ) -> f32 {
            let loss = binary_cross_entropy_with_logits(self.forward(x), masks);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
