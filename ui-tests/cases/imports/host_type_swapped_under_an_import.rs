use tensor_core::prelude::*;

#[model]
mod models {
    pub struct Large {
        weight: Param![1000],
    }

    pub struct Tiny {
        weight: Param![1],
    }
}

mod swapped {
    pub use crate::models::*;
    pub type Large<D> = Tiny<D>;
}

#[model]
mod net {
    use crate::swapped::Large;

    pub fn total(model: &Large) -> f32 {
        model.weight.sum()
    }
}

fn main() {}
