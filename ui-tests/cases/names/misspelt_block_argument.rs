use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        fc: Linear![4, 2, bais = false],
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 4]) -> Tensor![B, 2] {
            self.fc(x)
        }
    }
}

fn main() {}
