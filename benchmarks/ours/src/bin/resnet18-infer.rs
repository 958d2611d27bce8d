//! ResNet-18 from the published checkpoint timm/resnet18.a1_in1k.

use tensor_benchmarks::{Outcome, Target, infer};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::resnet::ResNet18;

    pub type Net = ResNet18;

    impl Net {
        pub fn infer(&self, x: Tensor![B <= 8, 3, 224, 224]) -> Tensor![B, 1000] {
            self.forward(x)
        }
    }
}

fn main() -> Outcome {
    infer!(net::Net, Tensor![1, 3, 224, 224, device = Target])
}
