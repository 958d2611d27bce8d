//! The smallest GPT-2 (Radford and others, 2019) with its published keys, and two ways to choose a token.

use tensor_core::model;

#[model]
pub mod net {
    pub const VOCAB: usize = 50257;
    pub const CONTEXT: usize = 1024;
    pub const MAX_TOP_K: usize = 64;
    const WIDTH: usize = 768;
    const HEADS: usize = 12;
    const LAYERS: usize = 12;

    /// A linear layer whose checkpoint stores the weight as `[IN, OUT]`.
    struct Projection<const IN: usize, const OUT: usize> {
        weight: Param![IN, OUT],
        bias: Param![OUT],
    }

    impl<const IN: usize, const OUT: usize> Projection<IN, OUT> {
        fn forward(&self, x: Tensor) -> Tensor {
            x.matmul(self.weight) + self.bias
        }
    }

    struct Block {
        ln_1: LayerNorm<WIDTH>,
        #[key = "attn.c_attn"]
        qkv: Projection![WIDTH, 3 * WIDTH],
        #[key = "attn.c_proj"]
        mix: Projection<WIDTH, WIDTH>,
        ln_2: LayerNorm<WIDTH>,
        #[key = "mlp.c_fc"]
        widen: Projection![WIDTH, 4 * WIDTH],
        #[key = "mlp.c_proj"]
        narrow: Projection![4 * WIDTH, WIDTH],
    }

    impl Block {
        fn forward(&self, x: Tensor, cache: &mut KvCache) -> Tensor {
            let [q, k, v] = self.qkv(self.ln_1(x)).chunk(3, -1).map(|t| t.unflatten(-1, [HEADS, -1]).transpose(0, 1));
            let x = x + self.mix(cache.attend(q, k, v).transpose(0, 1).flatten(1));
            x + self.narrow(self.widen(self.ln_2(x)).gelu(approximate = "tanh"))
        }
    }

    /// The keys and values of one text. It is apart from the model, so that several texts can share the weights.
    pub struct Cache {
        layers: [KvCache![HEADS, CONTEXT, WIDTH / HEADS]; LAYERS],
    }

    #[ignore_keys("h.*.attn.bias")]
    pub struct Gpt2 {
        wte: Embedding<VOCAB, WIDTH>,
        wpe: Embedding<CONTEXT, WIDTH>,
        h: [Block; LAYERS],
        ln_f: LayerNorm<WIDTH>,
    }

    impl Gpt2 {
        /// Appends `ids` to the cached text, and scores each token that could follow.
        pub fn scores(&self, cache: &mut Cache, ids: Tensor![T <= CONTEXT, dtype = u32]) -> Tensor![VOCAB] {
            let mut x = self.wte(ids) + self.wpe(arange(T) + cache.layers[0].len());
            for i in 0..LAYERS {
                x = self.h[i](x, cache.layers[i]);
            }
            linear(self.ln_f(x[-1]), self.wte.weight)
        }
    }

    pub fn likeliest(scores: Tensor![VOCAB]) -> u32 {
        scores.argmax(-1)
    }

    /// Draws one of the `top_k` likeliest tokens.
    pub fn sample(scores: Tensor![VOCAB], temperature: f32, top_k: u32) -> u32 {
        // A shape is fixed when the crate builds, so this takes the most that may be asked for and masks the rest.
        let (best, ids) = scores.topk(MAX_TOP_K);
        let weights = ((best - best[0]) / temperature).exp().masked_fill(arange(MAX_TOP_K) >= top_k, 0.0);
        ids.gather(0, weights.multinomial(1))[0]
    }
}
