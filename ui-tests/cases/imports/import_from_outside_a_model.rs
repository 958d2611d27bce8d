use tensor_core::prelude::*;

const WIDTH: usize = 4;

#[model]
mod net {
    use crate::WIDTH;

    pub struct Mlp {
        fc: Linear<WIDTH, 2>,
    }

    impl Mlp {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![WIDTH]) {
            opt.step(self, self.fc(x).sum().backward());
        }
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let mut model = net::Mlp::init(&cpu, 0)?;
    let mut opt = Adam::new(&model)?;
    opt.lr = 0.1;
    model.train(&mut Workspace::new(&cpu)?, &mut opt, &[0.0; WIDTH])
}
