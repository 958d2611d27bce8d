use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        layers: (Linear<4, 8>, Relu, Linear<16, 2>),
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 4]) -> Tensor![B, 2] {
            self.layers(x)
        }
    }
}

fn main() {}
