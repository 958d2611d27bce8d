//! A training step of a click predictor, which changes only the rows of its table that it has looked up.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    const FIELDS: usize = 8;
    const WIDTH: usize = 32;

    pub struct Net {
        table: EmbeddingBag![1_000_000, WIDTH, sparse = true],
        top: (Linear![FIELDS * WIDTH, 128], Silu, Linear<128, 64>, Silu, Linear<64, 1>),
    }

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Sgd<Self>,
            ids: Tensor![B <= 1024, FIELDS, 4, dtype = u32],
            clicks: Tensor![B, 1],
        ) -> f32 {
            let loss =
                binary_cross_entropy_with_logits(self.top(self.table(ids.flatten(0, 1)).reshape([B, -1])), clicks);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Sgd, lr = 10.0)
}
