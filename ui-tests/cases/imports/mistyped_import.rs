use net::{Mlp, double};
use tensor_core::prelude::*;

#[model]
mod blocks {
    pub struct Layer<const N: usize> {
        fc: Linear<N, N>,
    }
}

#[model]
mod net {
    use crate::blocks::Layr;

    pub const WIDTH: usize = 4;

    pub struct Mlp {
        layer: Layr<WIDTH>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![WIDTH]) -> Tensor![WIDTH] {
            self.layer.fc(x)
        }
    }

    pub fn double(x: f32) -> f32 {
        2.0 * x
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut ws: Workspace<net::MlpForward> = Workspace::new(&cpu)?;
    Mlp::init(&cpu, 0)?.forward(&mut ws, &[0.0; net::WIDTH])?;
    double(&mut Workspace::new(&cpu)?, 1.0)?;
    Ok(())
}
