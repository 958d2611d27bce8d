//! A classifier's whole training step: forward, backward and Adam.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::mlp::Mlp;

    pub type Net = Mlp;

    impl Net {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
