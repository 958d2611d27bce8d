use tensor_core::prelude::*;

#[model]
mod blocks {
    fn gram(x: Tensor) -> Tensor {
        x.matmul(x)
    }

    pub struct Head<const N: usize> {
        fc: Linear<4, N>,
    }

    impl<const N: usize> Head<N> {
        pub fn forward(&self, x: Tensor![N]) -> Tensor![N] {
            self.fc(x)
        }
    }
}

#[model]
mod net {
    use crate::blocks::{Head, gram};

    pub type Narrow = Head<3>;

    pub fn wide(x: Tensor![3, 5]) -> Tensor![3, 3] {
        gram(x)
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    net::Narrow::init(&cpu, 0)?.forward(&mut Workspace::new(&cpu)?, &[0.0; 3])?;
    Ok(())
}
