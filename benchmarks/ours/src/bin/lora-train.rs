//! A training step of DistilBERT's adapters and head. It has no dropout, so that its gradients can be checked.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::distilbert::SequenceClassifier;

    pub type Net = SequenceClassifier![4, rank = 8, drops = false];

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            ids: Tensor![B <= 8, 64, dtype = u32],
            y: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(ids, ids != 0), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, AdamW)
}
