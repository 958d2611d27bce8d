//! A training step of a U-Net on volumes.

use tensor_benchmarks::{Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    type Half<const IN: usize, const OUT: usize> =
        (Conv3d![IN, OUT, 3, padding = 1, bias = false], InstanceNorm3d![OUT, affine = true], Silu);
    type Level<const IN: usize, const OUT: usize> = (Half<IN, OUT>, Half<OUT, OUT>);

    pub struct Net {
        down: (Level<1, 16>, Level<16, 32>),
        bottom: Level<32, 64>,
        widen: (ConvTranspose3d![32, 16, 2, stride = 2], ConvTranspose3d![64, 32, 2, stride = 2]),
        up: (Level<32, 16>, Level<64, 32>),
        head: Conv3d<16, 1, 1>,
    }

    impl Net {
        fn level(&self, depth: usize, x: Tensor) -> Tensor {
            if depth == 2 {
                return self.bottom(x);
            }
            let skip = self.down[depth](x);
            self.up[depth](cat([skip, self.widen[depth](self.level(depth + 1, skip.max_pool3d(2)))], 1))
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= 2, 1, 32, 48, 48],
            masks: Tensor![B, 1, 32, 48, 48],
        ) -> f32 {
            let loss = binary_cross_entropy_with_logits(self.head(self.level(0, x)), masks);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    train!(net::Net, Adam)
}
