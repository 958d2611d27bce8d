//! Model code that the tests reach only through another crate.
#![deny(warnings, missing_docs, unused)]
#![forbid(unsafe_code)]

use tensor_core::prelude::*;

/// Blocks.
#[model]
pub mod blocks {
    const GAIN: f32 = 3.0;

    fn boost(x: Tensor) -> Tensor {
        x * GAIN
    }

    /// `3 * weight * x`.
    pub struct Scale<const N: usize> {
        #[init(constant(2.0))]
        weight: Param![N],
    }

    impl Scale {
        fn forward(&self, x: Tensor) -> Tensor {
            boost(x * self.weight)
        }
    }
}

/// Optimizers.
#[model]
pub mod optim {
    const SIGN: f32 = -1.0;

    /// Steps by the sum of all gradients so far.
    #[optimizer]
    pub struct Summing {
        /// The rate.
        #[default(0.5)]
        pub lr: f32,
        total: State,
    }

    impl Summing {
        fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
            self.total.assign(self.total + grad);
            param + SIGN * self.lr * self.total
        }
    }
}
