use tensor_core::prelude::*;

#[model]
mod net {
    pub fn run(x: Tensor![B <= 8, 4, 6]) -> Tensor![B, 24] {
        let mut x = x.flatten(1);
        while x.sum() > 1.0 {
            x = x / 2.0;
        }
        x
    }
}

fn main() {}
