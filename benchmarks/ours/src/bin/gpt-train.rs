//! A byte-level transformer's training step.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::gpt::Gpt;

    pub type Net = Gpt;

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            ids: Tensor![B <= 8, 128, dtype = u32],
            next: Tensor![B, 128, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(ids).flatten(0, 1), next.flatten());
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, AdamW)
}
