//! The training step of a U-Net with batch norm.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::unet::UNet;

    pub type Small = UNet<16>;

    impl Small {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            images: Tensor![B <= 4, 3, 128, 128],
            masks: Tensor![B, 1, 128, 128],
        ) -> f32 {
            let loss = binary_cross_entropy_with_logits(self.forward(images), masks);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Small, Adam)
}
