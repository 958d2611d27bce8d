use tensor_core::prelude::*;

#[model]
mod small {
    const WIDTH: usize = 2;
}

#[model]
mod large {
    const WIDTH: usize = 200;
}

#[model]
mod net {
    use crate::large::*;
    use crate::small::*;

    pub struct Mlp {
        fc: Linear<WIDTH, 2>,
    }
}

fn main() {}
