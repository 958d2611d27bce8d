use tensor_core::prelude::*;

#[model]
mod net {
    struct Attention<const D: usize, const HEADS: usize> {
        qkv: Linear![D, 3 * D],
        out: Linear<D, D>,
    }

    impl<const D: usize, const HEADS: usize> Attention<D, HEADS> {
        fn forward(&self, x: Tensor![B, T, D]) -> Tensor {
            let [q, k, v] = self.qkv(x).chunk(3, -1).map(|part| part.unflatten(-1, [HEADS, -1]).transpose(1, 2));
            self.out(scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        }
    }

    pub struct Net {
        layers: [Attention<10, 3>; 2],
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, T <= 16, 10]) -> Tensor![B, T, 10] {
            self.layers(x)
        }

        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 8, T <= 16, 10]) {
            opt.step(self, mse_loss(self.forward(x), x).backward());
        }
    }
}

fn main() {}
