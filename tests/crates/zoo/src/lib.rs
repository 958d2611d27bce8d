//! Model code that the tests import.
#![deny(warnings, missing_docs, unused)]
#![forbid(unsafe_code)]

use tensor_core::prelude::*;

pub use layers::*;
pub use nets::*;
pub use tensor_tests_basics::optim::Summing as Optimizer;

/// Blocks.
#[model]
pub mod layers {
    pub use tensor_tests_basics::blocks::Scale;

    const GAIN: f32 = 10.0;

    fn boost(x: Tensor) -> Tensor {
        x + GAIN
    }

    /// `6 * x + 10`.
    pub struct Shifted<const N: usize> {
        #[key = "inner.scale"]
        scale: Scale<N>,
    }

    impl Shifted {
        fn forward(&self, x: Tensor) -> Tensor {
            boost(self.scale(x))
        }
    }
}

/// Blocks with entry points.
#[model]
pub mod nets {
    use crate::layers::Scale;
    use tensor_tests_basics::optim::Summing;

    const BATCH: usize = 4;
    const IGNORED: &str = "pooler.*";

    /// `6 * x`.
    pub struct Teacher {
        scale: Scale<2>,
    }

    /// A matrix product, which may round.
    pub struct Dense {
        fc: Linear![17, 17, bias = false],
    }

    /// `Dense`, to be served.
    #[bf16]
    pub type SmallDense = Dense;

    impl Dense {
        /// Applies it.
        #[autocast(bf16)]
        pub fn forward(&self, x: Tensor![17, 17]) -> Tensor![17, 17] {
            self.fc(x)
        }

        /// Moves it toward zero.
        pub fn shrink(&mut self, opt: &mut Sgd<Self>) {
            opt.step(self, self.fc.weight.square().sum().backward());
        }
    }

    /// `w * x`.
    #[ignore_keys(IGNORED)]
    pub struct Student<const N: usize> {
        #[init(ones)]
        weight: Param![N],
    }

    impl<const N: usize> Student<N> {
        /// Applies it.
        pub fn forward(&self, x: Tensor![B <= BATCH, N]) -> Tensor![B, N] {
            x * self.weight
        }

        /// Moves it toward `teacher`.
        pub fn distil(&mut self, opt: &mut Summing<Self>, teacher: &Teacher, x: Tensor![N]) -> f32 {
            let loss = (x * self.weight - teacher.scale(x)).abs().sum();
            opt.step(self, loss.backward());
            loss
        }
    }
}
