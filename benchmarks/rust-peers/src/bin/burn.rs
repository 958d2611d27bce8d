//! burn on Flex, its pure-Rust CPU back end, with SIMD and threads on.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn::optim::{decay::WeightDecayConfig, momentum::MomentumConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{relu, softmax, tanh};
use rust_peers::{BATCH_SIZE, BATCHES, Outcome, Workload};
use std::hint::black_box;

#[derive(Module, Debug)]
struct Dense {
    fc1: Linear,
    fc2: Linear,
    fc3: Linear,
}

impl Dense {
    fn new(widths: [usize; 4], device: &Device) -> Self {
        let [fc1, fc2, fc3] = [0, 1, 2].map(|i| LinearConfig::new(widths[i], widths[i + 1]).init(device));
        Self { fc1, fc2, fc3 }
    }

    fn forward(&self, x: Tensor<2>, activation: fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        self.fc3.forward(activation(self.fc2.forward(activation(self.fc1.forward(x)))))
    }
}

#[derive(Module, Debug)]
struct Cnn {
    conv1: Conv2d,
    conv2: Conv2d,
    pool: MaxPool2d,
    fc1: Linear,
    fc2: Linear,
}

impl Cnn {
    fn new(device: &Device) -> Self {
        let conv = |channels| Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(device);
        Self {
            conv1: conv([1, 32]),
            conv2: conv([32, 64]),
            pool: MaxPool2dConfig::new([2, 2]).init(),
            fc1: LinearConfig::new(3136, 128).init(device),
            fc2: LinearConfig::new(128, 10).init(device),
        }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<2> {
        let x = self.pool.forward(relu(self.conv1.forward(x)));
        let x = self.pool.forward(relu(self.conv2.forward(x)));
        self.fc2.forward(relu(self.fc1.forward(x.flatten::<2>(1, 3))))
    }
}

fn main() -> Outcome {
    rust_peers::run(workload)
}

fn workload(name: &str) -> Option<Workload> {
    match name {
        "policy-infer" => Some(policy(&Device::flex())),
        "mlp-train" => Some(mlp(&Device::flex().autodiff())),
        "cnn-train" => Some(cnn(&Device::flex().autodiff())),
        _ => None,
    }
}

fn policy(device: &Device) -> Workload {
    let model = Dense::new([32, 64, 64, 8], device);
    let x = Tensor::<2>::random([1, 32], Distribution::Normal(0.0, 1.0), device);
    Workload::Inference(Box::new(move || {
        black_box(softmax(model.forward(black_box(x.clone()), tanh), 1));
    }))
}

fn mlp(device: &Device) -> Workload {
    let model = Dense::new([784, 256, 128, 10], device);
    let adam = AdamConfig::new().with_epsilon(1e-8).init();
    training(model, |model, x| model.forward(x, relu), [BATCH_SIZE, 784], adam, 1e-3, device)
}

fn cnn(device: &Device) -> Workload {
    let sgd = SgdConfig::new()
        .with_momentum(Some(MomentumConfig::new().with_momentum(0.9).with_dampening(0.0)))
        .with_weight_decay(Some(WeightDecayConfig::new(1e-4)))
        .init();
    training(Cnn::new(device), Cnn::forward, [BATCH_SIZE, 1, 28, 28], sgd, 0.01, device)
}

fn training<M: Module + 'static, const D: usize>(
    model: M,
    forward: fn(&M, Tensor<D>) -> Tensor<2>,
    shape: [usize; D],
    mut optimizer: ModuleOptimizer,
    learning_rate: f64,
    device: &Device,
) -> Workload {
    let batch = |_| {
        let labels = Tensor::<1, Int>::random([BATCH_SIZE], Distribution::Uniform(0.0, 10.0), device);
        (Tensor::<D>::random(shape, Distribution::Default, device), labels)
    };
    let batches: Vec<_> = (0..BATCHES).map(batch).collect();
    let cross_entropy = CrossEntropyLossConfig::new().init(device);
    // The optimizer takes the model by value, which lets it update the weights in place.
    let mut slot = Some(model);
    Workload::Training(Box::new(move |i| {
        let (model, (x, y)) = (slot.take().unwrap(), batches[i].clone());
        let loss = cross_entropy.forward(forward(&model, x), y);
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        slot = Some(optimizer.step(learning_rate, model, grads));
        loss.into_scalar::<f32>()
    }))
}
