//! A control policy at batch 1, where a framework's overhead is the whole cost.

use std::hint::black_box;
use tensor_benchmarks::{Case, Outcome, Target, device};
use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Policy {
        fc1: Linear<32, 64>,
        fc2: Linear<64, 64>,
        fc3: Linear<64, 8>,
    }

    impl Policy {
        pub fn act(&self, x: Tensor![1, 32]) -> Tensor![1, 8] {
            self.fc3(self.fc2(self.fc1(x).tanh()).tanh()).softmax(-1)
        }
    }
}

fn main() -> Outcome {
    let (case, device) = (Case::from_arguments()?, device()?);
    let model = net::Policy::load(&device, case.weights())?;
    let mut ws = Workspace::new(&device)?;
    let x: Tensor![1, 32, device = Target] = Tensor::from_slice(&device, &case.read::<f32>("x0")?)?;

    let mut action = [0.0f32; 8];
    model.act_into(&mut ws, &x, &mut action[..])?;
    case.write("output", &action)?;
    case.time(|| model.act_into(&mut ws, black_box(&x), black_box(&mut action[..])))
}
