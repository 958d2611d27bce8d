use tensor_core::prelude::*;

#[model]
pub mod gpt2 {
    pub const VOCAB: usize = 50257;
    const CONTEXT: usize = 1024;
    const D: usize = 768;
    const HEADS: usize = 12;
    const LAYERS: usize = 12;

    /// A linear layer whose checkpoint stores the weight as `[IN, OUT]`.
    struct Projection<const IN: usize, const OUT: usize> {
        #[init(normal(std = 0.02))]
        weight: Param![IN, OUT],
        #[init(zeros)]
        bias: Param![OUT],
    }

    impl<const IN: usize, const OUT: usize> Projection<IN, OUT> {
        fn forward(&self, x: Tensor) -> Tensor {
            x.matmul(self.weight) + self.bias
        }
    }

    struct Block {
        ln_1: LayerNorm<D>,
        #[key = "attn.c_attn"]
        qkv: Projection![D, 3 * D],
        #[key = "attn.c_proj"]
        mix: Projection<D, D>,
        ln_2: LayerNorm<D>,
        #[key = "mlp.c_fc"]
        widen: Projection![D, 4 * D],
        #[key = "mlp.c_proj"]
        narrow: Projection![4 * D, D],
    }

    impl Block {
        fn forward(&self, x: Tensor, cache: &mut KvCache) -> Tensor {
            let [q, k, v] = self.qkv(self.ln_1(x)).chunk(3, -1).map(|t| t.unflatten(-1, [HEADS, -1]).transpose(0, 1));
            let x = x + self.mix(cache.attend(q, k, v).transpose(0, 1).flatten(1));
            x + self.narrow(self.widen(self.ln_2(x)).gelu(approximate = "tanh"))
        }
    }

    struct Cache {
        layers: [KvCache![HEADS, CONTEXT, D / HEADS]; LAYERS],
    }

    #[ignore_keys("h.*.attn.bias")]
    struct Gpt2<const BF16: bool> {
        #[bf16(BF16)]
        wte: Embedding<VOCAB, D>,
        #[bf16(BF16)]
        wpe: Embedding<CONTEXT, D>,
        #[bf16(BF16)]
        h: [Block; LAYERS],
        ln_f: LayerNorm<D>,
    }

    impl<const BF16: bool> Gpt2<BF16> {
        /// Appends `ids` to the cached text and scores the token after it.
        fn score(&self, cache: &mut Cache, ids: Tensor) -> Tensor {
            let mut x = self.wte(ids) + self.wpe(arange(ids.size(0)) + cache.layers[0].len());
            for i in 0..LAYERS {
                x = self.h[i](x, cache.layers[i]);
            }
            linear(self.ln_f(x[-1]), self.wte.weight)
        }
    }
}
