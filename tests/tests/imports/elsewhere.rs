//! Model code in a file of its own.

use tensor_core::prelude::*;

#[model]
pub mod blocks {
    pub struct Residual<const N: usize> {
        up: Linear![N, 2 * N],
        down: Linear![2 * N, N],
    }

    impl<const N: usize> Residual<N> {
        fn forward(&self, x: Tensor) -> Tensor {
            x + self.down(swish(self.up(x)))
        }
    }

    fn swish(x: Tensor) -> Tensor {
        x * x.sigmoid()
    }
}
