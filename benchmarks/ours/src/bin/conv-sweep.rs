//! Padded convolutions of square images, as `[batch, size, inputs, outputs, kernel, stride, groups]`.

use tensor_benchmarks::{Outcome, sweep};
use tensor_core::prelude::*;

fn main() -> Outcome {
    sweep!(
        Convolution,
        [4, 56, 64, 64, 3, 1, 1],
        [3, 37, 19, 45, 3, 1, 1],
        [1, 7, 515, 257, 3, 1, 1],
        [5, 45, 33, 67, 3, 2, 1],
        [8, 65, 3, 13, 3, 1, 1],
        [3, 29, 131, 77, 1, 1, 1],
        [4, 27, 96, 200, 1, 2, 1],
        [3, 31, 21, 50, 5, 1, 1],
        [2, 61, 10, 27, 5, 3, 1],
        [2, 113, 3, 61, 7, 2, 1],
        [4, 57, 72, 72, 3, 1, 72],
        [4, 29, 101, 101, 5, 2, 101],
        [8, 28, 128, 128, 3, 1, 32],
        [4, 96, 64, 3, 3, 1, 1],
    )
}
