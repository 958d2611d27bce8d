use tensor_core::prelude::*;

#[model]
mod net {
    pub fn run(y: Tensor![8, dtype = i64]) -> u32 {
        y.sum()
    }
}

fn main() {}
