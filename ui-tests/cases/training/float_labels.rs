use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Mlp {
        fc1: Linear<784, 128>,
        fc2: Linear<128, 10>,
    }

    impl Mlp {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 784], y: Tensor![B]) -> f32 {
            let loss = cross_entropy(self.fc2(self.fc1(x)), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() {}
