//! BERT with mean pooling, at the size and with the keys of all-MiniLM-L6-v2.

use tensor_core::model;

#[model]
pub mod net {
    pub const BATCH: usize = 16;
    /// Where sentence-transformers cuts a text for this model.
    pub const MAX_TOKENS: usize = 256;
    pub const WIDTH: usize = 384;
    const HEADS: usize = 12;

    type Norm = LayerNorm![WIDTH, eps = 1e-12];

    struct Embeddings {
        word_embeddings: Embedding<30522, WIDTH>,
        position_embeddings: Embedding<512, WIDTH>,
        token_type_embeddings: Embedding<2, WIDTH>,
        #[key = "LayerNorm"]
        norm: Norm,
    }

    impl Embeddings {
        fn forward(&self, ids: Tensor) -> Tensor {
            let positions = self.position_embeddings(arange(ids.size(1)));
            // Only the second text of a pair has the other token type.
            self.norm(self.word_embeddings(ids) + positions + self.token_type_embeddings.weight[0])
        }
    }

    struct Output<const IN: usize> {
        dense: Linear<IN, WIDTH>,
        #[key = "LayerNorm"]
        norm: Norm,
    }

    impl<const IN: usize> Output<IN> {
        fn forward(&self, x: Tensor, residual: Tensor) -> Tensor {
            self.norm(self.dense(x) + residual)
        }
    }

    struct Layer {
        #[key = "attention.self.query"]
        query: Linear<WIDTH, WIDTH>,
        #[key = "attention.self.key"]
        key: Linear<WIDTH, WIDTH>,
        #[key = "attention.self.value"]
        value: Linear<WIDTH, WIDTH>,
        #[key = "attention.output"]
        mix: Output<WIDTH>,
        #[key = "intermediate.dense"]
        widen: Linear![WIDTH, 4 * WIDTH],
        output: Output![4 * WIDTH],
    }

    impl Layer {
        fn forward(&self, x: Tensor, mask: Tensor) -> Tensor {
            let split_heads = |t| t.unflatten(-1, [HEADS, -1]).transpose(1, 2);
            let [q, k, v] = [self.query(x), self.key(x), self.value(x)].map(split_heads);
            let heads = scaled_dot_product_attention(q, k, v, attn_mask = mask[[.., None, None]]);
            let x = self.mix(heads.transpose(1, 2).flatten(2), x);
            self.output(self.widen(x).gelu(), x)
        }
    }

    #[ignore_keys("pooler.*", "embeddings.position_ids")]
    pub struct MiniLm {
        embeddings: Embeddings,
        #[key = "encoder.layer"]
        layers: [Layer; 6],
    }

    impl MiniLm {
        /// A vector of length 1 for each text. `mask` is false at the padding.
        pub fn embed(
            &self,
            ids: Tensor![B <= BATCH, T <= MAX_TOKENS, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
        ) -> Tensor![B, WIDTH] {
            let mut x = self.embeddings(ids);
            for layer in self.layers {
                x = layer(x, mask);
            }
            let weight = mask.unsqueeze(-1) as f32;
            normalize((x * weight).sum(1) / weight.sum(1), dim = -1)
        }
    }
}
