use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        first: Liner<4, 4>,
        second: Linear<5, 2>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B <= 8, 4]) -> Tensor![B, 2] {
            self.first(x) + self.second(x)
        }
    }
}

fn main() {}
