//! A small GPT whose tokens are bytes.

use tensor_core::model;

#[model]
pub mod net {
    pub const BATCH: usize = 8;
    pub const CONTEXT: usize = 64;
    const VOCAB: usize = 256;
    const WIDTH: usize = 96;
    const HEADS: usize = 3;
    const LAYERS: usize = 2;
    const MAX_GRADIENT_NORM: f32 = 1.0;

    struct Block {
        attention_norm: LayerNorm<WIDTH>,
        qkv: Linear![WIDTH, 3 * WIDTH],
        mix: Linear<WIDTH, WIDTH>,
        feed_forward: (LayerNorm<WIDTH>, Linear![WIDTH, 4 * WIDTH], Gelu, Linear![4 * WIDTH, WIDTH]),
    }

    impl Block {
        fn forward(&self, x: Tensor) -> Tensor {
            let split_heads = |t| t.unflatten(-1, [HEADS, -1]).transpose(1, 2);
            let [q, k, v] = self.qkv(self.attention_norm(x)).chunk(3, -1).map(split_heads);
            let heads = scaled_dot_product_attention(q, k, v, is_causal = true);
            let x = x + self.mix(heads.transpose(1, 2).flatten(2)).dropout(0.1);
            x + self.feed_forward(x).dropout(0.1)
        }
    }

    pub struct Gpt {
        #[init(weight = normal(std = 0.1))]
        bytes: Embedding<VOCAB, WIDTH>,
        #[init(weight = normal(std = 0.1))]
        positions: Embedding<CONTEXT, WIDTH>,
        blocks: [Block; LAYERS],
        head: (LayerNorm<WIDTH>, Linear![WIDTH, VOCAB, bias = false]),
    }

    impl Gpt {
        fn features(&self, text: Tensor) -> Tensor {
            self.blocks(self.bytes(text) + self.positions(arange(text.size(1))))
        }

        /// The mean loss of predicting each byte from those before it.
        pub fn loss(&self, windows: Tensor![B <= BATCH, CONTEXT + 1, dtype = u8]) -> f32 {
            let scores = self.head(self.features(windows[[.., ..CONTEXT]]));
            cross_entropy(scores.flatten(0, 1), windows[[.., 1..]].flatten() as u32)
        }

        pub fn train(&mut self, opt: &mut AdamW<Self>, windows: Tensor![BATCH, CONTEXT + 1, dtype = u8]) -> f32 {
            let loss = self.loss(windows);
            opt.step(self, loss.backward().clip_norm(MAX_GRADIENT_NORM));
            loss
        }

        /// Draws the byte that follows `text`.
        pub fn next(&self, text: Tensor![T <= CONTEXT, dtype = u8], temperature: f32) -> u32 {
            let scores = self.head(self.features(text.unsqueeze(0))[[0, -1]]);
            (scores / temperature).softmax(-1).multinomial(1)[0]
        }
    }
}
