//! The training steps of the networks that have kinks, with SiLU and average pooling instead. The case's folder names one.
//!
//! Rounding flips a few ReLUs, so the originals' gradients can be checked only loosely. These have the same products,
//! convolutions and norms, and no kinks.

use tensor_benchmarks::{Case, Outcome, train};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::{cnn::Cnn, mlp::Mlp, mobilenet::MobileNet, unet3d::UNet3d};
    use tensor_models::unet::UNet;

    pub type Perceptron = Mlp<true>;
    pub type Convolutional = Cnn<true>;
    pub type Segmenter = UNet![16, smooth = true];
    pub type Depthwise = MobileNet<true>;
    pub type Volumetric = UNet3d<true>;

    impl Perceptron {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    impl Convolutional {
        pub fn train(
            &mut self,
            opt: &mut Sgd<Self>,
            x: Tensor![B <= 64, 1, 28, 28],
            y: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    impl Segmenter {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= 4, 3, 128, 128],
            y: Tensor![B, 1, 128, 128],
        ) -> f32 {
            let loss = binary_cross_entropy_with_logits(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    impl Volumetric {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= 2, 1, 32, 48, 48],
            y: Tensor![B, 1, 32, 48, 48],
        ) -> f32 {
            let loss = binary_cross_entropy_with_logits(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }

    impl Depthwise {
        pub fn train(
            &mut self,
            opt: &mut Sgd<Self>,
            x: Tensor![B <= 16, 3, 96, 96],
            y: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.forward(x), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Outcome {
    match Case::from_arguments()?.name() {
        Some("mlp-smooth") => train!(net::Perceptron, Adam),
        Some("cnn-smooth") => train!(net::Convolutional, Sgd, lr = 0.01, momentum = 0.9, weight_decay = 1e-4),
        Some("unet-smooth") => train!(net::Segmenter, Adam),
        Some("unet3d-smooth") => train!(net::Volumetric, Adam),
        Some("mobilenet-smooth") => train!(net::Depthwise, Sgd, lr = 0.01, momentum = 0.9, weight_decay = 1e-4),
        _ => Err("the folder is not named after a twin".into()),
    }
}
