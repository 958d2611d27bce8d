//! Faults that other frameworks have shipped, each with a small input and PyTorch's answer.

mod autocast;
mod autodiff;
mod draws;
mod infinities;
mod memory;
mod numerics;
mod positions;
mod recomputation;
mod sums;
mod windows;
mod winograd;

use tensor_core::{Device, Result, View, shape::Shape};
use tensor_tests::assert_close;

/// The tail of a vector loop alone, its body alone, and both.
const LENGTHS: [usize; 3] = [3, 64, 67];

/// `pattern` over and over, from its element `first`.
fn repeated(pattern: &[f32], first: usize, length: usize) -> Vec<f32> {
    pattern.iter().copied().cycle().skip(first).take(length).collect()
}

#[track_caller]
fn check<S: Shape, D: Device>(got: View<S, f32, D>, expected: &[f32], what: &str) -> Result<()> {
    assert_close(&got.to_vec()?, expected, 1e-6, what);
    Ok(())
}
