//! Models in public modules, with every kind of item that the macro prints.

use tensor_core::prelude::*;

/// A batch that stays on the host.
pub type Images = Tensor![B <= 64, 1, 28, 28];

/// A perceptron.
#[model]
pub mod mlp {
    /// How many there are.
    pub const CLASSES: usize = 10;

    /// It has three layers.
    pub struct Mlp {
        fc1: Linear<784, 256>,
        fc2: Linear<256, 128>,
        fc3: Linear<128, CLASSES>,
    }

    impl Mlp {
        /// Gives the logits.
        pub fn forward(&self, x: Tensor![B <= 64, 784]) -> Tensor![B, CLASSES] {
            self.fc3(self.fc2(self.fc1(x).relu()).relu())
        }

        /// Takes a step, and gives the loss before it.
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

/// A convolutional network with its own optimizer.
#[model]
pub mod cnn {
    use crate::mlp::CLASSES;

    /// Divides each step by the size of all gradients so far.
    #[optimizer]
    #[requires(lr >= 0.0)]
    pub struct Adagrad {
        /// The learning rate.
        #[default(1e-3)]
        pub lr: f32,
        sum: State,
    }

    impl Adagrad {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            self.sum.assign(self.sum + grad * grad);
            param - self.lr * grad / (self.sum.sqrt() + 1e-6)
        }
    }

    /// It has two convolutions.
    pub struct Cnn {
        conv1: Conv2d![1, 32, 3, padding = 1],
        conv2: Conv2d![32, 64, 3, padding = 1],
        fc1: Linear![64 * 7 * 7, 128],
        fc2: Linear<128, CLASSES>,
    }

    impl Cnn {
        /// Takes a step, and gives the loss before it.
        pub fn train(
            &mut self,
            opt: &mut Adagrad<Self>,
            x: Tensor![B <= 64, 1, 28, 28],
            y: Tensor![B, dtype = u32],
        ) -> f32 {
            let x = self.conv1(x).relu().max_pool2d(2);
            let x = self.conv2(x).relu().max_pool2d(2);
            let loss = cross_entropy(self.fc2(self.fc1(x.flatten(1)).relu()), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

/// A transformer.
#[model]
pub mod gpt {
    const WIDTH: usize = 128;

    struct Block {
        ln1: LayerNorm<WIDTH>,
        qkv: Linear![WIDTH, 3 * WIDTH],
        proj: Linear<WIDTH, WIDTH>,
        ln2: LayerNorm<WIDTH>,
        fc1: Linear![WIDTH, 4 * WIDTH],
        fc2: Linear![4 * WIDTH, WIDTH],
    }

    impl Block {
        fn forward(&self, x: Tensor) -> Tensor {
            let [q, k, v] = self.qkv(self.ln1(x)).chunk(3, -1).map(|x| x.unflatten(-1, [4, -1]).transpose(1, 2));
            let heads = scaled_dot_product_attention(q, k, v, is_causal = true);
            let x = x + self.proj(heads.transpose(1, 2).flatten(2));
            x + self.fc2(self.fc1(self.ln2(x)).gelu())
        }
    }

    struct Gpt<const DEPTH: usize> {
        tokens: Embedding<256, WIDTH>,
        blocks: [Block; DEPTH],
        head: Linear![WIDTH, 256, bias = false],
    }

    /// It has two blocks.
    pub type Small = Gpt<2>;

    impl<const DEPTH: usize> Gpt<DEPTH> {
        /// Takes a step, and gives the loss before it.
        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            x: Tensor![B <= 16, 64, dtype = u32],
            y: Tensor![B, 64, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.head(self.blocks(self.tokens(x))).flatten(0, 1), y.flatten());
            opt.step(self, loss.backward());
            loss
        }
    }
}
