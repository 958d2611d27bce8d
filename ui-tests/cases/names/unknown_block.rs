use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Mlp {
        fc1: Linear<784, 128>,
        fc2: Liner<128, 10>,
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 784]) -> Tensor![B, 10] {
            self.fc2(self.fc1(x))
        }
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    net::Mlp::init(&cpu, 0)?.forward(&mut Workspace::new(&cpu)?, &[0.0; 784])?;
    Ok(())
}
