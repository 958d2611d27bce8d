/// BERT's encoder (Devlin and others, 2018), with the keys of the transformers library's `BertModel`.
///
/// It has the blocks `Bert`, `BertBase` and `MiniLmL6`, and the function `mean_pool`.
#[tensor_core::model]
pub mod bert {
    /// The default sizes are those of BERT base. It has no pooler and no dropout. With `GAMMA_BETA`, a norm's tensors
    /// have the keys `gamma` and `beta`, as in Google's own checkpoints. With a `PADDING` token, positions count on from
    /// its id, as RoBERTa's do.
    #[ignore_keys("pooler.*", "cls.*", "embeddings.position_ids")]
    pub struct Bert<
        const VOCAB: usize = 30522,
        const CONTEXT: usize = 512,
        const WIDTH: usize = 768,
        const HEADS: usize = 12,
        const LAYERS: usize = 12,
        const INTERMEDIATE: usize = { 4 * WIDTH },
        const GAMMA_BETA: bool = false,
        const EPS: f32 = 1e-12,
        const TYPES: usize = 2,
        const PADDING: _ = None,
    > {
        embeddings: Embeddings<VOCAB, CONTEXT, WIDTH, TYPES, PADDING, GAMMA_BETA, EPS>,
        #[key = "encoder.layer"]
        layers: [Layer<WIDTH, HEADS, INTERMEDIATE, GAMMA_BETA, EPS>; LAYERS],
    }

    type BertBase = Bert![gamma_beta = true];
    type MiniLmL6 = Bert![width = 384, layers = 6];

    impl Bert {
        /// Gives each token's features: from `[B, T]` to `[B, T, WIDTH]`. `mask` is false at the padding.
        /// `token_types` is 1 in the second text of a pair, and without it every token has the type 0.
        fn forward(&self, ids: Tensor, mask: Tensor, #[default(None)] token_types: _) -> Tensor {
            self.layers(self.embeddings(ids, token_types), mask)
        }

        /// Gives each text a vector of length 1, as sentence-transformers does: from `[B, T]` to `[B, WIDTH]`.
        fn sentence_embedding(&self, ids: Tensor, mask: Tensor) -> Tensor {
            normalize(mean_pool(self.forward(ids, mask), mask), dim = -1)
        }
    }

    /// Averages `[B, T, WIDTH]` over the tokens at which `mask` is true.
    fn mean_pool(features: Tensor, mask: Tensor) -> Tensor {
        let weight = mask.unsqueeze(-1) as f32;
        (features * weight).sum(1) / weight.sum(1)
    }

    struct Embeddings<
        const VOCAB: usize,
        const CONTEXT: usize,
        const WIDTH: usize,
        const TYPES: usize,
        const PADDING: _,
        const GAMMA_BETA: bool,
        const EPS: f32,
    > {
        word_embeddings: Embedding<VOCAB, WIDTH>,
        position_embeddings: Embedding<CONTEXT, WIDTH>,
        token_type_embeddings: Embedding<TYPES, WIDTH>,
        #[key = "LayerNorm"]
        norm: Norm<WIDTH, GAMMA_BETA, EPS>,
    }

    impl Embeddings {
        fn forward(&self, ids: Tensor, token_types: _) -> Tensor {
            let places = if PADDING == None {
                arange(ids.size(1))
            } else {
                (ids != PADDING).cumsum(1) * (ids != PADDING) + PADDING
            };
            let positions = self.position_embeddings(places);
            let (x, types) = (self.word_embeddings(ids) + positions, self.token_type_embeddings);
            self.norm(x + if token_types == None { types.weight[0] } else { types(token_types) })
        }
    }

    struct Layer<
        const WIDTH: usize,
        const HEADS: usize,
        const INTERMEDIATE: usize,
        const GAMMA_BETA: bool,
        const EPS: f32,
    > {
        #[key = "attention.self.query"]
        query: Linear<WIDTH, WIDTH>,
        #[key = "attention.self.key"]
        key: Linear<WIDTH, WIDTH>,
        #[key = "attention.self.value"]
        value: Linear<WIDTH, WIDTH>,
        #[key = "attention.output"]
        attention_output: Output<WIDTH, WIDTH, GAMMA_BETA, EPS>,
        #[key = "intermediate.dense"]
        intermediate: Linear<WIDTH, INTERMEDIATE>,
        output: Output<INTERMEDIATE, WIDTH, GAMMA_BETA, EPS>,
    }

    impl Layer {
        fn forward(&self, x: Tensor, mask: Tensor) -> Tensor {
            let split_heads = |t| t.unflatten(-1, [HEADS, -1]).transpose(1, 2);
            let [q, k, v] = [self.query(x), self.key(x), self.value(x)].map(split_heads);
            let heads = scaled_dot_product_attention(q, k, v, attn_mask = mask[[.., None, None]]);
            let x = self.attention_output(heads.transpose(1, 2).flatten(2), x);
            self.output(self.intermediate(x).gelu(), x)
        }
    }

    struct Output<const IN: usize, const WIDTH: usize, const GAMMA_BETA: bool, const EPS: f32> {
        dense: Linear<IN, WIDTH>,
        #[key = "LayerNorm"]
        norm: Norm<WIDTH, GAMMA_BETA, EPS>,
    }

    impl Output {
        fn forward(&self, x: Tensor, residual: Tensor) -> Tensor {
            self.norm(self.dense(x) + residual)
        }
    }

    struct Norm<const WIDTH: usize, const GAMMA_BETA: bool, const EPS: f32> {
        #[key(if GAMMA_BETA { "gamma" } else { "weight" })]
        #[init(ones)]
        weight: Param![WIDTH],
        #[key(if GAMMA_BETA { "beta" } else { "bias" })]
        bias: Param![WIDTH],
    }

    impl Norm {
        fn forward(&self, x: Tensor) -> Tensor {
            layer_norm(x, [WIDTH], self.weight, self.bias, eps = EPS)
        }
    }
}
