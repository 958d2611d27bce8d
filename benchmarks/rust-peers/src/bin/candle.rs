//! candle on its default CPU kernels, without MKL.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::{AdamW, Conv2dConfig, Linear, Optimizer, ParamsAdamW, VarBuilder, VarMap};
use candle_nn::{conv2d, linear, loss::cross_entropy, ops::softmax_last_dim};
use rust_peers::{BATCH_SIZE, BATCHES, Outcome, Workload};
use std::hint::black_box;

const CPU: &Device = &Device::Cpu;

fn main() -> Outcome {
    rust_peers::run(workload)
}

fn workload(name: &str) -> Option<Workload> {
    let workload = match name {
        "policy-infer" => policy(),
        "mlp-train" => mlp(),
        "cnn-train" => cnn(),
        _ => return None,
    };
    Some(workload.unwrap())
}

fn policy() -> Result<Workload> {
    // Plain tensors, not variables, so that no graph is recorded.
    let layer = |i: usize, o: usize| -> Result<Linear> {
        let bound = (i as f32).sqrt().recip();
        Ok(Linear::new(Tensor::rand(-bound, bound, (o, i), CPU)?, Some(Tensor::rand(-bound, bound, o, CPU)?)))
    };
    let (fc1, fc2, fc3) = (layer(32, 64)?, layer(64, 64)?, layer(64, 8)?);
    let model = move |x: &Tensor| softmax_last_dim(&x.apply(&fc1)?.tanh()?.apply(&fc2)?.tanh()?.apply(&fc3)?);
    let x = Tensor::randn(0f32, 1.0, (1, 32), CPU)?;
    Ok(Workload::Inference(Box::new(move || {
        black_box(model(black_box(&x)).unwrap());
    })))
}

fn mlp() -> Result<Workload> {
    let vars = VarMap::new();
    let root = VarBuilder::from_varmap(&vars, DType::F32, CPU);
    let fc1 = linear(784, 256, root.pp("fc1"))?;
    let fc2 = linear(256, 128, root.pp("fc2"))?;
    let fc3 = linear(128, 10, root.pp("fc3"))?;
    let model = move |x: &Tensor| x.apply(&fc1)?.relu()?.apply(&fc2)?.relu()?.apply(&fc3);
    // AdamW without decay is Adam.
    let mut adam = AdamW::new(vars.all_vars(), ParamsAdamW { weight_decay: 0.0, ..Default::default() })?;
    training(model, &[BATCH_SIZE, 784], move |grads| adam.step(grads))
}

fn cnn() -> Result<Workload> {
    let vars = VarMap::new();
    let root = VarBuilder::from_varmap(&vars, DType::F32, CPU);
    let padded = Conv2dConfig { padding: 1, ..Default::default() };
    let conv1 = conv2d(1, 32, 3, padded, root.pp("conv1"))?;
    let conv2 = conv2d(32, 64, 3, padded, root.pp("conv2"))?;
    let fc1 = linear(3136, 128, root.pp("fc1"))?;
    let fc2 = linear(128, 10, root.pp("fc2"))?;
    let model = move |x: &Tensor| {
        let x = x.apply(&conv1)?.relu()?.max_pool2d(2)?;
        let x = x.apply(&conv2)?.relu()?.max_pool2d(2)?;
        x.flatten_from(1)?.apply(&fc1)?.relu()?.apply(&fc2)
    };
    training(model, &[BATCH_SIZE, 1, 28, 28], momentum_sgd(vars.all_vars())?)
}

/// SGD with learning rate 0.01, momentum 0.9 and weight decay 1e-4; candle's own has neither of the last two.
fn momentum_sgd(vars: Vec<Var>) -> Result<impl FnMut(&GradStore) -> Result<()>> {
    let mut velocities = vars.iter().map(|var| var.zeros_like()).collect::<Result<Vec<_>>>()?;
    Ok(move |grads: &GradStore| {
        for (var, velocity) in vars.iter().zip(&mut velocities) {
            let (weight, grad) = (var.detach(), grads.get(var).unwrap().detach());
            *velocity = ((&*velocity * 0.9)? + (grad + (&weight * 1e-4)?)?)?;
            var.set(&(weight - (&*velocity * 0.01)?)?)?;
        }
        Ok(())
    })
}

fn training(
    model: impl Module + 'static,
    shape: &[usize],
    mut update: impl FnMut(&GradStore) -> Result<()> + 'static,
) -> Result<Workload> {
    let batch = |_| {
        let labels = Tensor::rand(0f32, 10.0, BATCH_SIZE, CPU)?.to_dtype(DType::U32)?;
        Ok((Tensor::rand(0f32, 1.0, shape, CPU)?, labels))
    };
    let batches = (0..BATCHES).map(batch).collect::<Result<Vec<_>>>()?;
    let mut step = move |i: usize| {
        let (x, y) = &batches[i];
        let loss = cross_entropy(&model.forward(x)?, y)?;
        update(&loss.backward()?)?;
        loss.to_scalar::<f32>()
    };
    Ok(Workload::Training(Box::new(move |i| step(i).unwrap())))
}
