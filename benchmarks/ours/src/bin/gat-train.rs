//! A training step of a graph attention network that labels edges.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    const NODES: usize = 10_000;
    const HEADS: usize = 4;
    const WIDTH: usize = 64;

    struct Attention {
        project: Linear![WIDTH, WIDTH, bias = false],
        source: Param![HEADS, WIDTH / HEADS],
        target: Param![HEADS, WIDTH / HEADS],
    }

    impl Attention {
        fn forward(&self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor {
            let h = self.project(x).unflatten(1, [HEADS, -1]);
            let scores = ((h * self.source).sum(2)[sources] + (h * self.target).sum(2)[targets]).leaky_relu(0.2);
            let (empty, index) = (zeros([NODES, HEADS]), targets.unsqueeze(1).expand(scores.shape()));
            let weights = (scores - empty.scatter_reduce(0, index, scores.detach(), "amax", false)[targets]).exp();
            let shares = weights / empty.index_add(0, targets, weights)[targets];
            zeros_like(h).index_add(0, targets, h[sources] * shares.unsqueeze(2)).flatten(1).elu()
        }
    }

    pub struct Net {
        features: Buffer![NODES, WIDTH],
        layers: [Attention; 2],
    }

    impl Net {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            edges: Tensor![E <= 100_000, 2, dtype = u32],
            y: Tensor![E],
        ) -> f32 {
            let [sources, targets] = edges.unbind(1);
            let h = self.layers(self.features, sources, targets);
            let loss = binary_cross_entropy_with_logits((h[sources] * h[targets]).sum(1), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
