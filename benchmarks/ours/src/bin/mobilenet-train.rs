//! The training step of a network of depthwise convolutions.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::mobilenet::MobileNet;

    pub type Net = MobileNet;

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Sgd<Self>,
            x: Tensor![B <= 16, 3, 96, 96],
            y: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Sgd, lr = 0.01, momentum = 0.9, weight_decay = 1e-4)
}
