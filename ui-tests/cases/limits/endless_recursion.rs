use tensor_core::prelude::*;

#[model]
mod net {
    fn halve(x: Tensor) -> Tensor {
        halve(x.relu() / 2.0)
    }

    pub fn run(x: Tensor![4]) -> Tensor![4] {
        halve(x)
    }
}

fn main() {}
