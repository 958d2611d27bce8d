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

/// A transformer from another crate.
#[model]
pub mod gpt {
    use tensor_models::gpt2::Gpt;

    struct Learner<const DEPTH: usize> {
        gpt: Gpt![vocab = 256, context = 64, width = 128, heads = 4, layers = DEPTH, tied = false, embedding_std = 1.0],
    }

    /// It has two blocks.
    pub type Small = Learner<2>;

    impl<const DEPTH: usize> Learner<DEPTH> {
        /// Takes a step, and gives the loss before it.
        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            x: Tensor![B <= 16, 64, dtype = u32],
            y: Tensor![B, 64, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.gpt(x).flatten(0, 1), y.flatten());
            opt.step(self, loss.backward());
            loss
        }
    }
}
