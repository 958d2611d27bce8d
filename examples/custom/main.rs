//! Fits a wave with a layer and an optimizer that the library does not have. Both are fused as its own are.

use anyhow::Result;
use tensor_core::prelude::*;

const STEPS: usize = 2000;
const LEARNING_RATE: f32 = 1e-2;

#[model]
mod net {
    pub const POINTS: usize = 128;
    const WIDTH: usize = 32;

    /// The activation of Ziyin, Hartwig and Ueda (2020), which learns a frequency for each feature.
    struct Snake<const FEATURES: usize> {
        #[init(zeros)]
        log_frequency: Param![FEATURES],
    }

    impl<const FEATURES: usize> Snake<FEATURES> {
        fn forward(&self, x: Tensor) -> Tensor {
            let frequency = self.log_frequency.exp();
            x + (frequency * x).sin().square() / frequency
        }
    }

    /// The optimizer of Chen and others (2023), which moves every weight by the same distance.
    #[optimizer]
    #[requires(lr >= 0.0, betas.0 >= 0.0 && betas.0 < 1.0, betas.1 >= 0.0 && betas.1 < 1.0)]
    pub struct Lion {
        /// That distance.
        #[default(1e-4)]
        pub lr: f32,
        /// How much of the running average goes into the direction, and how much of it is kept.
        #[default((0.9, 0.99))]
        pub betas: (f32, f32),
        exp_avg: State,
    }

    impl Lion {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            let direction = grad.lerp(self.exp_avg, self.betas.0).sign();
            self.exp_avg.assign(grad.lerp(self.exp_avg, self.betas.1));
            param - self.lr * direction
        }
    }

    pub struct Curve {
        widen: Linear<1, WIDTH>,
        snake: Snake<WIDTH>,
        narrow: Linear<WIDTH, 1>,
    }

    impl Curve {
        pub fn train(&mut self, opt: &mut Lion<Self>, x: Tensor![POINTS, 1], y: Tensor![POINTS, 1]) -> f32 {
            let loss = mse_loss(self.narrow(self.snake(self.widen(x))), y);
            opt.step(self, loss.backward());
            loss
        }
    }
}

fn main() -> Result<()> {
    let (_, losses) = fit()?;
    losses.iter().enumerate().step_by(STEPS / 10).for_each(|(step, loss)| println!("step {step:4}: loss {loss:.6}"));
    Ok(())
}

/// The model, and its loss at each step.
fn fit() -> Result<(net::Curve, Vec<f32>)> {
    let x: [f32; net::POINTS] = std::array::from_fn(|index| 6.0 * index as f32 / net::POINTS as f32 - 3.0);
    let y = x.map(|x| (3.0 * x).sin() + 0.5 * x);

    let cpu = Cpu::new();
    let mut model = net::Curve::init(&cpu, 42)?;
    let (mut opt, mut ws, mut losses) = (net::Lion::new(&model)?, Workspace::new(&cpu)?, Vec::new());
    for step in 0..STEPS {
        opt.lr = LEARNING_RATE * schedule::cosine(step, STEPS, 0.0);
        losses.push(model.train(&mut ws, &mut opt, &x, &y)?);
    }
    Ok((model, losses))
}

#[test]
fn the_wave_is_fitted_and_the_frequencies_are_trained() -> Result<()> {
    let (model, losses) = fit()?;
    let (first, last) = (losses[0], losses[STEPS - 1]);
    assert!(first > 0.1 && last < 1e-3, "from {first} to {last}");
    assert!(model.get("snake.log_frequency")?.iter().any(|value| value.abs() > 0.1));
    Ok(())
}
