//! The products of a linear layer, as `[rows, inputs, outputs]`.

use tensor_benchmarks::{Outcome, sweep};
use tensor_core::prelude::*;

fn main() -> Outcome {
    sweep!(
        Product,
        [1024, 1024, 1024],
        [64, 784, 256],
        [128, 384, 1536],
        [1024, 128, 512],
        [250, 333, 301],
        [513, 511, 257],
        [67, 67, 67],
        [1, 1000, 1001],
        [7, 769, 1531],
        [4099, 19, 35],
        [33, 4099, 17],
        [1000, 513, 3],
    )
}
