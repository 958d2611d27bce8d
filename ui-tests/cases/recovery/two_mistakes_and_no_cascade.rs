use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Mlp {
        fc: Linear<4, 2>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 8, 5]) -> Tensor![B, 2] {
            self.fc(x)
        }

        pub fn loss(&self, x: Tensor![B <= 8, 5]) -> f32 {
            self.forward(x).sum()
        }

        pub fn gram(&self, x: Tensor![3, 5]) -> Tensor![3, 3] {
            x.matmul(x)
        }
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let model = net::Mlp::init(&cpu, 0)?;
    model.forward(&mut Workspace::new(&cpu)?, &[0.0; 5])?.to_vec()?;
    model.loss(&mut Workspace::new(&cpu)?, &[0.0; 5])?;
    Ok(())
}
