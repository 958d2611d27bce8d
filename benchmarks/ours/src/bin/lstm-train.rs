//! A byte-level LSTM's training step.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::lstm::Lstm;

    pub type Net = Lstm;

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            ids: Tensor![B <= 32, 64, dtype = u32],
            next: Tensor![B, 64, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(ids).flatten(0, 1), next.flatten());
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
