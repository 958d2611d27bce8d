use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Mlp {
        fc1: Linear<784, 128>,
        fc2: Linear<128, 10>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 784]) -> Tensor![B, 10] {
            self.fc2(self.fc1(x).relu().unflatten(-1, [3, -1]).flatten(1))
        }
    }
}

fn main() {}
