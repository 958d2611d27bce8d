//! A convolution is a product over windows of the image. In evaluation, batch norm is part of its epilogue.

#[tensor_core::model]
pub mod net {
    pub struct Block {
        conv: Conv2d![3, 16, 3, padding = 1, bias = false],
        norm: BatchNorm2d<16>,
    }

    impl Block {
        pub fn forward(&self, x: Tensor![B <= 8, 3, 32, 32]) -> Tensor![B, 16, 16, 16] {
            let planes = self.conv(x);
            let planes = self.norm(planes).relu();
            planes.max_pool2d(2)
        }
    }
}
