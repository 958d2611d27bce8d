use tensor_core::prelude::*;

#[model]
mod net {
    fn deep(x: Tensor) -> Tensor {
        abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(abs(deep(x)))))))))))))))))
    }

    pub fn run(x: Tensor![4]) -> Tensor![4] {
        deep(x)
    }
}

fn main() {}
