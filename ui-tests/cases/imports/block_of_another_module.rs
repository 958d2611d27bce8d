use tensor_core::prelude::*;

#[model]
mod blocks {
    struct Layer;

    fn run(layer: &Layer, x: Tensor) -> Tensor {
        x
    }
}

#[model]
mod net {
    use crate::blocks::run;

    pub struct Layer;

    impl Layer {
        pub fn forward(&self, x: Tensor![4]) -> Tensor![4] {
            run(self, x)
        }
    }
}

fn main() {}
