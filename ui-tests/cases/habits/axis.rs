use tensor_core::prelude::*;

#[model]
mod net {
    pub fn run(x: Tensor![B <= 8, 4, 6]) -> Tensor![B, 24] {
        x.softmax(axis = -1).flatten(1)
    }
}

fn main() {}
