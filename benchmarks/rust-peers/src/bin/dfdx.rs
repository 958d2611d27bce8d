//! dfdx with its allocation cache on. Its convolutions need nightly Rust, so there is no `cnn-train`.

use dfdx::data::OneHotEncode;
use dfdx::optim::Adam;
use dfdx::prelude::*;
use rust_peers::{BATCH_SIZE, BATCHES, Outcome, Workload};
use std::hint::black_box;

type Policy = ((Linear<32, 64>, Tanh), (Linear<64, 64>, Tanh), (Linear<64, 8>, Softmax));
type Mlp = ((Linear<784, 256>, ReLU), (Linear<256, 128>, ReLU), Linear<128, 10>);

fn main() -> Outcome {
    rust_peers::run(workload)
}

fn workload(name: &str) -> Option<Workload> {
    let device = Cpu::default();
    device.enable_cache();
    match name {
        "policy-infer" => Some(policy(&device)),
        "mlp-train" => Some(mlp(&device)),
        _ => None,
    }
}

fn policy(device: &Cpu) -> Workload {
    let model = device.build_module::<Policy, f32>();
    let x: Tensor<Rank2<1, 32>, f32, _> = device.sample_normal();
    Workload::Inference(Box::new(move || {
        black_box(model.forward(black_box(x.clone())));
    }))
}

fn mlp(device: &Cpu) -> Workload {
    let batch = |_| {
        let x: Tensor<Rank2<BATCH_SIZE, 784>, f32, _> = device.sample_uniform();
        // dfdx's cross entropy takes probabilities, not class indices.
        let labels: [usize; BATCH_SIZE] = std::array::from_fn(|_| (device.random_u64() % 10) as usize);
        let y: Tensor<Rank2<BATCH_SIZE, 10>, f32, _> = device.one_hot_encode(Const::<10>, labels);
        (x, y)
    };
    let batches: Vec<_> = (0..BATCHES).map(batch).collect();
    let mut model = device.build_module::<Mlp, f32>();
    let mut optimizer = Adam::new(&model, AdamConfig::default());
    let mut spare = Some(model.alloc_grads());
    Workload::Training(Box::new(move |i| {
        let (x, y) = batches[i].clone();
        let logits = model.forward_mut(x.traced(spare.take().unwrap()));
        let loss = cross_entropy_with_logits_loss(logits, y);
        let value = loss.array();
        let mut grads = loss.backward();
        optimizer.update(&mut model, &grads).unwrap();
        model.zero_grads(&mut grads);
        spare = Some(grads);
        value
    }))
}
