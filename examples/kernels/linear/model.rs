//! The bias, the activation and the residual are the product's epilogue.

#[tensor_core::model]
pub mod net {
    pub struct Block {
        layer: Linear<128, 128>,
    }

    impl Block {
        pub fn forward(&self, x: Tensor![B <= 64, 128]) -> Tensor![B, 128] {
            let h = self.layer(x).relu();
            x + h
        }
    }
}
