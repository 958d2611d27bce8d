//! The step of `unet-train` on one thread of each rank. A lone rank takes the ordinary, fused step.

use tensor_benchmarks::{Case, Outcome};
use tensor_core::distributed::ProcessGroup;
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::unet::UNet;

    pub const BATCH: usize = 4;
    pub const SIDE: usize = 128;
    pub type Small = UNet<16>;

    impl Small {
        fn loss(&self, images: Tensor, masks: Tensor) -> Tensor {
            binary_cross_entropy_with_logits(self.forward(images), masks)
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![B <= BATCH, 3, SIDE, SIDE],
            y: Tensor![B, 1, SIDE, SIDE],
        ) {
            opt.step(self, self.loss(x, y).backward());
        }

        pub fn backward(
            &mut self,
            gradients: &mut Gradients<Self>,
            x: Tensor![B <= BATCH, 3, SIDE, SIDE],
            y: Tensor![B, 1, SIDE, SIDE],
        ) {
            gradients.zero();
            gradients.add(self.loss(x, y).backward());
        }

        pub fn update(&mut self, opt: &mut Adam<Self>, gradients: &Gradients<Self>) {
            opt.step(self, gradients);
        }
    }
}

fn main() -> Outcome {
    let (case, group, cpu) = (Case::from_arguments()?, ProcessGroup::init()?, Cpu::with_threads(1));
    let pixels = 0..net::BATCH * net::SIDE * net::SIDE;
    let x: Vec<f32> = pixels.clone().flat_map(|_| [(); 3].map(|()| fastrand::f32())).collect();
    let y: Vec<f32> = pixels.map(|_| fastrand::bool().into()).collect();
    let mut model = net::Small::init(&cpu, 0)?;
    let mut opt = Adam::new(&model)?;
    if group.world_size() == 1 {
        let mut ws = Workspace::new(&cpu)?;
        return case.time(|| model.train(&mut ws, &mut opt, &x, &y));
    }

    let (mut gradients, mut ws, mut updating) = (Gradients::new(&model)?, Workspace::new(&cpu)?, Workspace::new(&cpu)?);
    // Takes a step if any rank wants one, so that rank 0's clock decides for all.
    let mut step = |is_wanted: bool| {
        let mut votes = [is_wanted.into()];
        group.all_reduce(&mut votes)?;
        if votes != [0.0] {
            model.backward(&mut ws, &mut gradients, &x, &y)?;
            group.average_gradients(&mut gradients, net::BATCH)?;
            model.update(&mut updating, &mut opt, &gradients)?;
        }
        Ok(votes != [0.0])
    };
    if group.rank() == 0 {
        case.time(|| step(true).map(drop))?;
    }
    while step(false)? {}
    Ok(())
}
