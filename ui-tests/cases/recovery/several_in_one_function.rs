use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        fc: Linear<4, 2>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 4]) -> Tensor![B, 2] {
            let hidden = x.rleu();
            let gate = x.matmul(x).sigmoid();
            self.fc(hidden * gate).sofmax(1)
        }
    }
}

fn main() {}
