//! Layers against their twins in `torch.nn`: their keys, their results and their inputs' gradients.

use crate::failure;
use std::collections::BTreeMap;
use tensor_compiler::graph::Role;
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, floats_in, graph, pytorch, widened};

/// A case's `state_dict`, and its results followed by their gradients.
fn twin(case: &str) -> (BTreeMap<String, Vec<f32>>, Vec<f32>) {
    let all = floats_in(include_bytes!("../../fixtures/layers.safetensors"));
    let own = all
        .iter()
        .filter_map(|(key, values)| Some((key.strip_prefix(case)?.strip_prefix('.')?.into(), values.clone())));
    (own.collect(), all[case].clone())
}

/// Interpreted, so that a case costs no build time. The operations that layers are made of are compiled elsewhere.
#[test]
fn each_layer_matches_its_twin() {
    for line in include_str!("../../fixtures/layers.txt").lines().filter(|line| line.contains(" ~ ")) {
        let [case, layer, inputs, results, ..] = line.split(" ~ ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (state, expected) = twin(case);
        let names: Vec<&str> = inputs.split_whitespace().filter_map(|word| word.strip_suffix(':')).collect();
        let (parameters, leaves, length) = (inputs.replace(": [", ": Tensor!["), names.join(", "), expected.len());
        let source = format!(
            "mod case {{
                pub struct Net {{ layer: {layer} }}
                impl Net {{
                    pub fn run(&mut self, sizes: Tensor![B <= 2, T <= 5], {parameters}) -> Tensor![{length}] {{
                        let layer = self.layer;
                        let output = cat({results}.map(|result| result.flatten()));
                        let loss = [{leaves}].fold(output.sin().sum(), |loss, leaf| loss + leaf.floor().sum());
                        let all = cat([output].chain([{leaves}].map(|leaf| grad(loss, leaf).flatten())));
                        all.pad([0, {length} - all.numel()])
                    }}
                }}
            }}"
        );
        let graph = graph(&source, "Net::run");
        let stored = graph.storages.iter().filter(|storage| storage.role == Role::State);
        let mut keys: Vec<&str> = stored.map(|storage| storage.name.trim_start_matches("self.")).collect();
        keys.sort_unstable();
        assert_eq!(keys, state.keys().collect::<Vec<_>>(), "the keys of {case}");

        let mut given: Tensors = state.iter().map(|(key, values)| (format!("self.{key}"), widened(values))).collect();
        for storage in &graph.storages {
            let length = storage.shape.iter().map(|size| size.bound() as usize).product();
            if let Some(position) = names.iter().position(|name| *name == storage.name) {
                given.insert(storage.name.clone(), widened(&pytorch(&format!("smooth.{}", position + 1))[..length]));
            } else if storage.role != Role::State {
                given.insert(storage.name.clone(), vec![0.0; length]);
            }
        }
        let results = interpret(&graph, &[2, 5], &given);
        let (_, got) = results.iter().find(|(name, _)| name.starts_with("result")).expect("it has a result");
        assert_close(got, &expected, 2e-5, case);
    }
}

#[model]
mod net {
    /// The case `decoder`.
    pub struct Decoder {
        layer: TransformerDecoderLayer![12, 2, 7, 0.0, batch_first = true],
    }

    impl Decoder {
        pub fn run(&self, x: Tensor![B <= 3, 5, 12], y: Tensor![B, 3, 12]) -> Tensor![B, 5, 12] {
            self.layer(x, y, memory_key_padding_mask = eye(B, 3) > 0, tgt_is_causal = true)
        }
    }

    pub struct Reader(Gru<1, 1>);

    impl Reader {
        pub fn read(&self, x: Tensor![T <= 3, 1, 1], lengths: Tensor![1, dtype = u32]) -> (f32, f32) {
            let h = self.0(x, lengths = lengths).1.sum();
            (h, grad(h, x).sum())
        }
    }

    pub fn ignoring(x: Tensor![2, 2], y: Tensor![2, dtype = u32]) -> f32 {
        cross_entropy(x, y, ignore_index = -100)
    }

    pub fn of_chances(x: Tensor![1], y: Tensor![1]) -> f32 {
        binary_cross_entropy(x, y)
    }
}

/// Its second attention reads thirds of a weight that end inside a panel.
#[test]
fn a_compiled_decoder_layer_matches_its_twin() -> Result<()> {
    let (state, expected) = twin("decoder");
    for device in devices() {
        let (mut model, mut ws) = (net::Decoder::init(device, 0)?, Workspace::new(device)?);
        assert_eq!(model.get("layer.self_attn.out_proj.bias")?, [0.0; 12]);
        state.iter().try_for_each(|(key, values)| model.set(key, values))?;
        let output = model.run(&mut ws, &pytorch("smooth.1")[..120], &pytorch("smooth.2")[..72])?.to_vec()?;
        assert_close(&output, &expected[..120], 2e-5, "the output");
    }
    Ok(())
}

#[test]
fn padding_is_never_read_and_lengths_are_checked() -> Result<()> {
    let device = device();
    let (model, mut ws) = (net::Reader::init(&device, 0)?, Workspace::new(&device)?);
    assert_eq!(model.read(&mut ws, &[1.0, 2.0, f32::NAN], &[2])?, model.read(&mut ws, &[1.0, 2.0], &[2])?);
    for length in [0, 3] {
        let error = failure(model.read(&mut ws, &[1.0, 2.0], &[length]));
        assert!(error.contains("each of `lengths` must be from 1 to the input's length"), "{error}");
    }
    Ok(())
}

#[test]
fn a_negative_ignore_index_matches_a_label_that_wrapped_around() -> Result<()> {
    let loss = net::ignoring(&mut Workspace::new(&device())?, &[0.0, 0.0, 9.0, 1.0], &[1, -100i64 as u32])?;
    assert_close(&[loss], &[std::f32::consts::LN_2], 1e-6, "the loss");
    Ok(())
}

#[test]
fn binary_cross_entropy_takes_only_probabilities() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    assert_eq!(net::of_chances(&mut ws, &[0.0], &[1.0])?, 100.0);
    for (x, y) in [(1.5, 1.0), (0.5, -1.0), (f32::NAN, 0.0)] {
        assert!(failure(net::of_chances(&mut ws, &[x], &[y])).contains("must be from 0 to 1"));
    }
    Ok(())
}
