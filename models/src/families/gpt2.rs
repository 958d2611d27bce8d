/// GPT-2 (Radford and others, 2019), with the keys of its published checkpoints.
///
/// It has the blocks `Gpt2`, `Gpt` and `Cache`.
#[tensor_core::model]
pub mod gpt2 {
    /// The published models know this many tokens.
    pub const VOCAB_SIZE: usize = 50257;
    /// The published models read at most this many tokens.
    pub const CONTEXT_LENGTH: usize = 1024;

    /// The defaults are those of GPT-2 small.
    ///
    /// - `CONV1D` stores the layers' weights as `[IN, OUT]`, as the published files do. Otherwise they are `Linear`s.
    /// - `APPROXIMATE` is the argument of `gelu`.
    /// - `TIED` scores the tokens with their embeddings. Otherwise the model has an `lm_head`.
    /// - `DROPOUT` applies to the output of each residual branch.
    #[ignore_keys("h.*.attn.bias")]
    pub struct Gpt2<
        const VOCAB: usize = VOCAB_SIZE,
        const CONTEXT: usize = CONTEXT_LENGTH,
        const WIDTH: usize = 768,
        const HEADS: usize = 12,
        const LAYERS: usize = 12,
        const CONV1D: bool = true,
        const APPROXIMATE: &str = "tanh",
        const TIED: bool = true,
        const DROPOUT: f32 = 0.0,
        const EMBEDDING_STD: f32 = 0.02,
    > {
        #[init(weight = normal(std = EMBEDDING_STD))]
        #[fewest_bits(8)]
        wte: Embedding<VOCAB, WIDTH>,
        #[init(weight = normal(std = EMBEDDING_STD))]
        #[fewest_bits(8)]
        wpe: Embedding<CONTEXT, WIDTH>,
        h: [Block<WIDTH, HEADS, CONV1D, APPROXIMATE, DROPOUT>; LAYERS],
        ln_f: LayerNorm<WIDTH>,
        #[when(!TIED)]
        lm_head: Linear![WIDTH, VOCAB, bias = false],
    }

    /// The same network for training from scratch, with `Linear` layers and the exact GELU.
    pub type Gpt<
        const VOCAB: usize,
        const CONTEXT: usize,
        const WIDTH: usize,
        const HEADS: usize,
        const LAYERS: usize,
        const TIED: bool = true,
        const DROPOUT: f32 = 0.0,
        const EMBEDDING_STD: f32 = 0.02,
    > = Gpt2<VOCAB, CONTEXT, WIDTH, HEADS, LAYERS, false, "none", TIED, DROPOUT, EMBEDDING_STD>;

    /// The keys and values of a text in each slot. It is apart from the model, so that the weights can be shared.
    pub struct Cache<
        const CONTEXT: usize = CONTEXT_LENGTH,
        const WIDTH: usize = 768,
        const HEADS: usize = 12,
        const LAYERS: usize = 12,
        const SLOTS: usize = 1,
        const DTYPE: DType = f32,
    > {
        layers: [KvCache![HEADS, CONTEXT, WIDTH / HEADS, SLOTS, DTYPE]; LAYERS],
    }

    impl Gpt2 {
        /// Scores the token after each of `ids`: from `[B, T]` to `[B, T, VOCAB]`.
        fn forward(&self, ids: Tensor) -> Tensor {
            self.logits(self.features(ids))
        }

        /// Gives the last block's output, before the final norm: from `[B, T]` to `[B, T, WIDTH]`.
        fn features(&self, ids: Tensor) -> Tensor {
            let attend = |q, k, v| scaled_dot_product_attention(q, k, v, is_causal = true);
            self.h(self.wte(ids) + self.wpe(arange(ids.size(-1))), attend)
        }

        /// Applies the final norm and the head: from `[.., WIDTH]` to `[.., VOCAB]`.
        fn logits(&self, features: Tensor) -> Tensor {
            let x = self.ln_f(features);
            if TIED { linear(x, self.wte.weight) } else { self.lm_head(x) }
        }

        /// Appends each of `ids` to the cached text in its slot, and gives its features: from `[T]` to `[T, WIDTH]`.
        fn append(&self, cache: &mut Cache, ids: Tensor, #[default(None)] slots: _) -> Tensor {
            let first = cache.layers[0];
            let positions =
                if slots == None { arange(ids.size(0)) + first.len().amax() } else { first.positions(slots) };
            let mut x = self.wte(ids) + self.wpe(positions);
            for i in 0..LAYERS {
                x = self.h[i](x, |q, k, v| cache.layers[i].attend(q, k, v, slots = slots));
            }
            x
        }

        /// Appends `ids` to the one cached text, and scores the token after them: from `[T]` to `[VOCAB]`.
        fn decode(&self, cache: &mut Cache, ids: Tensor) -> Tensor {
            self.logits(self.append(cache, ids)[-1])
        }
    }

    struct Block<
        const WIDTH: usize,
        const HEADS: usize,
        const CONV1D: bool,
        const APPROXIMATE: &str,
        const DROPOUT: f32,
    > {
        ln_1: LayerNorm<WIDTH>,
        #[key = "attn.c_attn"]
        qkv: Projection![WIDTH, 3 * WIDTH, CONV1D],
        #[key = "attn.c_proj"]
        attention_output: Projection<WIDTH, WIDTH, CONV1D>,
        ln_2: LayerNorm<WIDTH>,
        #[key = "mlp.c_fc"]
        up: Projection![WIDTH, 4 * WIDTH, CONV1D],
        #[key = "mlp.c_proj"]
        down: Projection![4 * WIDTH, WIDTH, CONV1D],
    }

    impl Block {
        /// `attend` takes queries, keys and values of `[.., HEADS, T, WIDTH / HEADS]`.
        fn forward(&self, x: Tensor, attend: _) -> Tensor {
            let split_heads = |t| t.unflatten(-1, [HEADS, -1]).transpose(-3, -2);
            let [q, k, v] = self.qkv(self.ln_1(x)).chunk(3, -1).map(split_heads);
            let x = x + self.attention_output(attend(q, k, v).transpose(-3, -2).flatten(-2)).dropout(DROPOUT);
            x + self.down(self.up(self.ln_2(x)).gelu(APPROXIMATE)).dropout(DROPOUT)
        }
    }

    struct Projection<const IN: usize, const OUT: usize, const CONV1D: bool> {
        #[when(CONV1D)]
        #[init(normal(std = 0.02))]
        #[summed_dim(0)]
        weight: Param![IN, OUT],
        #[when(CONV1D)]
        bias: Param![OUT],
        #[when(!CONV1D)]
        #[key = ""]
        layer: Linear<IN, OUT>,
    }

    impl Projection {
        fn forward(&self, x: Tensor) -> Tensor {
            if CONV1D { x.matmul(self.weight) + self.bias } else { self.layer(x) }
        }
    }
}
