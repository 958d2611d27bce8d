use tensor_core::prelude::*;

#[model]
mod net {
    #[rustfmt::skip]
    pub fn run(x: Tensor![B <= 8, 4, 6]) -> Tensor![B, 24] {
        (x ** 2).flatten(1)
    }
}

fn main() {}
