use tensor_core::prelude::*;

mod sizes {
    pub const WIDTH: usize = 2;
}

#[model]
mod net {
    use crate::sizes::*;

    pub struct Mlp {
        fc: Linear<WIDTH, 2>,
    }
}

fn main() -> tensor_core::Result<()> {
    net::Mlp::init(&Cpu::new(), sizes::WIDTH as u64)?;
    Ok(())
}
