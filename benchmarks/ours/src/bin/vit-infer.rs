//! A vision transformer with the sizes of ViT-B/16, on two images.

use tensor_benchmarks::{Outcome, Target, infer};
use tensor_core::prelude::*;

#[model]
mod net {
    const WIDTH: usize = 768;

    struct Attention {
        c_attn: Linear![WIDTH, 3 * WIDTH],
        c_proj: Linear<WIDTH, WIDTH>,
    }

    struct Mlp {
        c_fc: Linear![WIDTH, 4 * WIDTH],
        c_proj: Linear![4 * WIDTH, WIDTH],
    }

    struct Block {
        ln_1: LayerNorm<WIDTH>,
        attn: Attention,
        ln_2: LayerNorm<WIDTH>,
        mlp: Mlp,
    }

    impl Block {
        fn forward(&self, x: Tensor) -> Tensor {
            let parts = self.attn.c_attn(self.ln_1(x)).chunk(3, -1);
            let [q, k, v] = parts.map(|part| part.unflatten(-1, [12, -1]).transpose(1, 2));
            let x = x + self.attn.c_proj(scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2));
            x + self.mlp.c_proj(self.mlp.c_fc(self.ln_2(x)).gelu())
        }
    }

    pub struct Net {
        patches: Conv2d![3, WIDTH, 16, stride = 16],
        #[init(normal(std = 0.02))]
        class_token: Param![1, 1, WIDTH],
        #[init(normal(std = 0.02))]
        positions: Param![197, WIDTH],
        blocks: [Block; 12],
        norm: LayerNorm<WIDTH>,
        head: Linear<WIDTH, 1000>,
    }

    impl Net {
        pub fn infer(&self, x: Tensor![B <= 8, 3, 224, 224]) -> Tensor![B, 1000] {
            let patches = self.patches(x).flatten(2).transpose(1, 2);
            let mut x = cat([self.class_token.expand([B, 1, WIDTH]), patches], 1) + self.positions;
            for block in self.blocks {
                x = block(x);
            }
            self.head(self.norm(x)[[.., 0]])
        }
    }
}

fn main() -> Outcome {
    infer!(net::Net, Tensor![2, 3, 224, 224, device = Target])
}
