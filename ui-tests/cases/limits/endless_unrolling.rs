use tensor_core::prelude::*;

#[model]
mod net {
    pub fn run(x: Tensor![B <= 8, 4, 6]) -> Tensor![B, 24] {
        let mut x = x.flatten(1);
        for _ in 0..1_000_000_000 {
            x = x.sin();
        }
        x
    }
}

fn main() {}
