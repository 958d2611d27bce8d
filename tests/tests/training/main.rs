//! Whole training loops, against PyTorch's numbers from `fixtures/training.py` or values derived by hand.

mod blending;
mod gradients;
mod mistakes;
mod optimizers;
mod several;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, floats_in};

#[model]
mod shared {
    pub struct Net {
        body: Linear<4, 18>,
        // It lies between trained parameters, so their positions differ from their slots'.
        #[transient]
        unsaved: Buffer![3],
        head: Linear<18, 3>,
        extra: Linear<18, 3>,
    }

    impl Net {
        fn loss(&self, x: Tensor, #[default(false)] with_extra: bool) -> Tensor {
            let hidden = self.body(x).tanh();
            let y = if with_extra { self.head(hidden) + self.extra(hidden) } else { self.head(hidden) };
            (y - 1.0).square().mean()
        }
    }
}

fn fixtures() -> &'static BTreeMap<String, Vec<f32>> {
    static ALL: LazyLock<BTreeMap<String, Vec<f32>>> =
        LazyLock::new(|| floats_in(include_bytes!("../../fixtures/training.safetensors")));
    &ALL
}

/// The weights and biases that the fixtures have under `prefix`, by their keys in a model.
fn tensors(prefix: &str) -> Vec<(&'static str, &'static [f32])> {
    let start = format!("{prefix}.");
    let found = fixtures().iter().filter_map(|(key, values)| Some((key.strip_prefix(&start)?, &values[..])));
    let is_parameter = |key: &str| key.split_once('.').is_some_and(|(_, name)| ["weight", "bias"].contains(&name));
    let found: Vec<_> = found.filter(|(key, _)| is_parameter(key)).collect();
    assert!(!found.is_empty(), "there are no fixtures under {prefix}");
    found
}

fn batches() -> Vec<&'static [f32]> {
    fixtures()["batches"].chunks(20).collect()
}

fn started<M: Model>(device: &M::Device, prefix: &str) -> Result<M> {
    let mut model = M::init(device, 0)?;
    tensors(prefix).into_iter().try_for_each(|(key, values)| model.set(key, values))?;
    Ok(model)
}

#[track_caller]
fn assert_reached(model: &impl Model, prefix: &str) {
    for (key, values) in tensors(prefix) {
        assert_close(&model.get(key).unwrap(), values, 2e-5, key);
    }
}

/// The kind and message of a call that must fail.
#[track_caller]
fn failure<T: std::fmt::Debug>(result: Result<T>) -> String {
    let error = result.unwrap_err();
    format!("{:?}: {error}", error.kind())
}
