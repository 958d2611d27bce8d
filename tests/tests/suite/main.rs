//! The host API and the language, in one binary so that it links once.

mod arguments;
mod bf16;
mod build_cost;
mod checkpoints;
mod compatibility;
mod compiler;
mod convolutional;
mod debugging;
mod effects;
mod generated;
mod hazards;
mod hoisting;
mod host;
mod integers;
mod language;
mod layers;
mod numerics;
mod optimizers;
mod plans;
mod printing;
mod profiles;
mod quantized;
mod randomness;
mod resuming;
#[cfg(unix)]
mod saving;
mod sequential;
mod serving;
mod spellings;
mod streams;
mod tensors;

/// The kind and message of a call that must fail.
#[track_caller]
fn failure<T: std::fmt::Debug>(result: tensor_core::Result<T>) -> String {
    let error = result.unwrap_err();
    format!("{:?}: {error}", error.kind())
}
