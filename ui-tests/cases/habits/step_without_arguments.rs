use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        fc: Linear<4, 2>,
    }

    impl Net {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 8, 4], y: Tensor![B, 2]) {
            let gradients = mse_loss(self.fc(x), y).backward();
            opt.step();
        }
    }
}

fn main() {}
