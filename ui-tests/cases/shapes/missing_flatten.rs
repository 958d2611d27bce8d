use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        conv: Conv2d<1, 4, 3>,
        fc: Linear<144, 2>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 1, 8, 8]) -> Tensor![B, 2] {
            self.fc(self.conv(x).relu())
        }
    }
}

fn main() {}
