//! The host API and the language, in one binary so that it links once.

mod arguments;
mod augmentation;
mod bf16;
mod build_cost;
mod checkpoints;
mod compatibility;
mod compiler;
mod convolutional;
mod debugging;
mod effects;
mod extending;
mod finetuning;
mod generated;
mod hazards;
mod hoisting;
mod host;
mod images;
mod integers;
mod kit;
mod language;
mod layers;
mod llama;
mod numerics;
mod onnx;
mod optimizers;
mod parts;
mod plans;
mod printing;
mod profiles;
mod quantized;
mod randomness;
mod resuming;
mod sampling;
#[cfg(unix)]
mod saving;
mod sequential;
mod serving;
mod slots;
mod spellings;
mod streaming;
mod streams;
mod tables;
mod tensors;
mod text;

/// The kind and message of a call that must fail.
#[track_caller]
fn failure<T: std::fmt::Debug>(result: tensor_core::Result<T>) -> String {
    let error = result.unwrap_err();
    format!("{:?}: {error}", error.kind())
}
