//! Several models, optimizers and losses in one entry point.

use crate::{assert_reached, batches, fixtures, started};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices};

#[model]
mod net {
    pub struct Maker {
        #[key = ""]
        layers: (Linear<4, 6>, Gelu, Linear<6, 4>),
    }

    pub struct Critic {
        #[key = ""]
        layers: (Linear<4, 17>, Gelu, Linear<17, 1>),
    }

    pub fn contest(
        maker: &mut Maker,
        critic: &mut Critic,
        maker_opt: &mut Adam<Maker>,
        critic_opt: &mut RmsProp<Critic>,
        real: Tensor![B <= 8, 4],
        noise: Tensor![B, 4],
    ) -> (f32, f32) {
        let fake = maker.layers(noise);
        let critic_loss = softplus(-critic.layers(real)).mean() + softplus(critic.layers(fake)).mean();
        critic_opt.step(critic, critic_loss.backward());
        let maker_loss = softplus(-critic.layers(fake)).mean();
        maker_opt.step(maker, maker_loss.backward().of(maker).clip_norm(0.05));
        (critic_loss, maker_loss)
    }

    pub struct Factor {
        #[init(constant(2))]
        w: Param![],
    }

    pub struct Pair {
        first: Factor,
        #[init(w = constant(3))]
        second: Factor,
    }

    impl Pair {
        pub fn in_parts(&mut self, one: &mut Sgd<Self>, other: &mut Sgd<Self>) -> (f32, f32) {
            let product = self.first.w * self.second.w;
            one.step(self.first, product.backward());
            other.step(self.second.w, product.square().backward());
            (self.first.w, self.second.w)
        }

        pub fn twice(&mut self, opt: &mut Sgd<Self>) -> f32 {
            for _ in 0..2 {
                opt.step(self, self.first.w.square().backward());
            }
            self.first.w
        }

        pub fn taught(&mut self, teacher: &Self, kept: &mut Gradients<Self>) -> (f32, f32) {
            let gradients = (3.0 * self.first.w + 4.0 * self.second.w + 12.0 * teacher.first.w).backward();
            kept.add(gradients);
            (gradients.norm(), gradients.of(teacher).norm())
        }
    }
}

#[test]
fn an_adversarial_step_is_pytorchs() -> Result<()> {
    for target in devices() {
        let (mut maker, mut critic) = (started(target, "maker.start")?, started(target, "critic.start")?);
        let (mut maker_opt, mut critic_opt) = (Adam::new(&maker)?, RmsProp::new(&critic)?);
        (maker_opt.lr, critic_opt.lr) = (0.05, 0.02);
        let (mut ws, mut losses) = (Workspace::new(target)?, Vec::new());
        for (real, noise) in batches().into_iter().zip(batches().into_iter().rev()) {
            ws.poison()?;
            let pair = net::contest(&mut ws, &mut maker, &mut critic, &mut maker_opt, &mut critic_opt, real, noise)?;
            losses.extend([pair.0, pair.1]);
        }
        assert_close(&losses, &fixtures()["adversarial.losses"], 1e-5, "the losses");
        assert_reached(&maker, "maker.end");
        assert_reached(&critic, "critic.end");
    }
    Ok(())
}

#[test]
fn each_part_steps_on_its_own_loss_of_the_old_values() -> Result<()> {
    let target = device();
    let mut model = net::Pair::init(&target, 0)?;
    let (mut one, mut other) = (Sgd::new(&model)?, Sgd::new(&model)?);
    (one.lr, other.lr) = (0.5, 0.25);
    let expected = (2.0 - 0.5 * 3.0, 3.0 - 0.25 * (2.0 * 6.0 * 2.0));
    assert_eq!(model.in_parts(&mut Workspace::new(&target)?, &mut one, &mut other)?, expected);
    Ok(())
}

#[test]
fn a_second_step_sees_the_state_of_the_first() -> Result<()> {
    let target = device();
    let mut model = net::Pair::init(&target, 0)?;
    let mut opt = Sgd::new(&model)?;
    (opt.lr, opt.momentum) = (0.125, 0.5);
    assert_eq!(model.twice(&mut Workspace::new(&target)?, &mut opt)?, 1.5 - 0.125 * (0.5 * 4.0 + 3.0));
    Ok(())
}

#[test]
fn a_model_that_is_only_read_does_not_count_beside_one_in_training() -> Result<()> {
    let target = device();
    let (mut model, teacher) = (net::Pair::init(&target, 0)?, net::Pair::init(&target, 0)?);
    let mut kept = Gradients::new(&model)?;
    assert_eq!(model.taught(&mut Workspace::new(&target)?, &teacher, &mut kept)?, (5.0, 12.0));
    assert_eq!(kept.get("first.w")?, [3.0]);
    Ok(())
}
