//! Trains a GAN with a gradient penalty to draw points on a ring, and plots them.

use anyhow::Result;
use std::f32::consts::TAU;
use tensor_core::prelude::*;

const STEPS: usize = 4000;
const LEARNING_RATE: f32 = 2e-3;

#[model]
mod net {
    pub const BATCH: usize = 128;
    const NOISE: usize = 8;
    const WIDTH: usize = 48;
    const PENALTY: f32 = 0.05;

    pub struct Generator {
        layers: (Linear<NOISE, WIDTH>, Relu, Linear<WIDTH, WIDTH>, Relu, Linear<WIDTH, 2>),
    }

    impl Generator {
        pub fn draw(&self) -> Tensor![1000, 2] {
            self.layers(randn([1000, NOISE]))
        }
    }

    pub struct Critic {
        layers: (Linear<2, WIDTH>, Relu, Linear<WIDTH, WIDTH>, Relu, Linear<WIDTH, 1>),
    }

    pub fn train(
        generator: &mut Generator,
        generator_opt: &mut Adam<Generator>,
        critic: &mut Critic,
        critic_opt: &mut Adam<Critic>,
        real: Tensor![BATCH, 2],
    ) {
        let fake = generator.layers(randn([BATCH, NOISE]));
        let real_scores = critic.layers(real);
        // The R1 penalty of Mescheder, Geiger and Nowozin (2018) keeps the critic flat at the data, so the two settle.
        let penalty = grad(real_scores.sum(), real).square().sum(1).mean();
        let critic_loss = softplus(-real_scores).mean() + softplus(critic.layers(fake)).mean() + PENALTY * penalty;
        critic_opt.step(critic, critic_loss.backward());
        // This reads the critic as its step has left it.
        generator_opt.step(generator, softplus(-critic.layers(fake)).mean().backward());
    }
}

fn main() -> Result<()> {
    let mut plot = [[' '; 61]; 25];
    for [x, y] in learnt_points()? {
        let (row, column) = ((12.5 - 9.0 * y) as usize, (30.5 + 18.0 * x) as usize);
        plot[row.min(24)][column.min(60)] = '*';
    }
    plot.iter().for_each(|row| println!("{}", String::from_iter(row).trim_end()));
    Ok(())
}

fn learnt_points() -> Result<Vec<[f32; 2]>> {
    let (cpu, mut rng) = (Cpu::new(), fastrand::Rng::with_seed(42));
    let (mut generator, mut critic) = (net::Generator::init(&cpu, 1)?, net::Critic::init(&cpu, 2)?);
    let (mut generator_opt, mut critic_opt) = (Adam::new(&generator)?, Adam::new(&critic)?);
    // Each one's target keeps moving, so a long memory of gradients would mislead it.
    (generator_opt.betas, critic_opt.betas) = ((0.5, 0.99), (0.5, 0.99));
    let mut ws = Workspace::new(&cpu)?;
    for step in 0..STEPS {
        let lr = LEARNING_RATE * schedule::cosine(step, STEPS, 0.0);
        (generator_opt.lr, critic_opt.lr) = (lr, lr);
        let real: [_; net::BATCH] = std::array::from_fn(|_| ring_point(&mut rng));
        net::train(&mut ws, &mut generator, &mut generator_opt, &mut critic, &mut critic_opt, real.as_flattened())?;
    }
    Ok(generator.draw(&mut Workspace::new(&cpu)?)?.to_vec()?.as_chunks().0.to_vec())
}

fn ring_point(rng: &mut fastrand::Rng) -> [f32; 2] {
    let (angle, radius) = (TAU * rng.f32(), 0.9 + 0.2 * rng.f32());
    [radius * angle.cos(), radius * angle.sin()]
}

#[test]
fn the_points_lie_on_the_ring_and_cover_it_evenly() -> Result<()> {
    let mut octants = [0; 8];
    for [x, y] in learnt_points()?.into_iter().filter(|[x, y]| (x.hypot(*y) - 1.0).abs() < 0.15) {
        octants[(8.0 * (y.atan2(x) / TAU + 1.0)) as usize % 8] += 1;
    }
    assert!(octants.iter().sum::<usize>() >= 900, "{octants:?}");
    assert!(octants.iter().all(|count| (75..=175).contains(count)), "{octants:?}");
    Ok(())
}
