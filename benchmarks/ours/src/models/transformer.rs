use tensor_core::prelude::*;

#[model]
pub mod gpt {
    const VOCAB: usize = 256;
    const CONTEXT: usize = 128;
    const D: usize = 128;
    const HEADS: usize = 4;

    struct Block {
        ln1: LayerNorm<D>,
        qkv: Linear![D, 3 * D],
        proj: Linear<D, D>,
        ln2: LayerNorm<D>,
        fc1: Linear![D, 4 * D],
        fc2: Linear![4 * D, D],
    }

    fn split_heads(x: Tensor) -> Tensor {
        x.unflatten(-1, [HEADS, -1]).transpose(1, 2)
    }

    impl Block {
        fn forward(&self, x: Tensor) -> Tensor {
            let [q, k, v] = self.qkv(self.ln1(x)).chunk(3, -1).map(split_heads);
            let heads = scaled_dot_product_attention(q, k, v, is_causal = true);
            let x = x + self.proj(heads.transpose(1, 2).flatten(2));
            x + self.fc2(self.fc1(self.ln2(x)).gelu())
        }
    }

    struct Gpt {
        tokens: Embedding<VOCAB, D>,
        positions: Embedding<CONTEXT, D>,
        blocks: [Block; 4],
        norm: LayerNorm<D>,
        head: Linear![D, VOCAB, bias = false],
    }

    impl Gpt {
        fn forward(&self, ids: Tensor) -> Tensor {
            let mut x = self.tokens(ids) + self.positions(arange(ids.size(1)));
            for block in self.blocks {
                x = block(x);
            }
            self.head(self.norm(x))
        }
    }
}
