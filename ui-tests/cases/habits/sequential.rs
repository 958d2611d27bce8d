use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        layers: Sequential<(Linear<4, 2>, Relu)>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 4]) -> Tensor![B, 2] {
            self.layers(x)
        }
    }
}

fn main() {}
