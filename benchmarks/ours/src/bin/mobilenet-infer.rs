//! A network of depthwise convolutions, on one image.

use tensor_benchmarks::{Outcome, Target, infer};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::mobilenet::MobileNet;

    pub type Net = MobileNet;

    impl Net {
        pub fn infer(&self, x: Tensor![B <= 8, 3, 224, 224]) -> Tensor![B, 100] {
            self.forward(x)
        }
    }
}

fn main() -> Outcome {
    infer!(net::Net, Tensor![1, 3, 224, 224, device = Target])
}
