//! A training step of a convolutional speech recogniser. A text is padded with the blank.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    const WIDTH: usize = 128;

    pub struct Net {
        front: Conv1d![80, WIDTH, 5, stride = 2, padding = 2],
        blocks: [(Conv1d![WIDTH, WIDTH, 5, padding = 2], GroupNorm<8, WIDTH>, Gelu); 4],
        head: Linear<WIDTH, 32>,
    }

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= 16, 80, 400],
            texts: Tensor![B, 50, dtype = u32],
        ) -> f32 {
            let features = self.blocks.fold(self.front(x).gelu(), |x, block| x + block(x));
            let scores = self.head(features.transpose(1, 2)).log_softmax(2).transpose(0, 1);
            let loss = ctc_loss(scores, texts, full([B], scores.size(0)), (texts > 0).sum(1));
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
