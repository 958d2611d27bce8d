//! A byte-level LSTM that scores one text.

use tensor_benchmarks::{Outcome, Target, infer};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::lstm::Lstm;

    pub type Net = Lstm;

    impl Net {
        pub fn infer(&self, ids: Tensor![B <= 8, T <= 256, dtype = u32]) -> Tensor![B, T, 256] {
            self.forward(ids)
        }
    }
}

fn main() -> Outcome {
    infer!(net::Net, Tensor![1, 128, dtype = u32, device = Target])
}
