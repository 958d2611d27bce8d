//! The U-Net of Ronneberger, Fischer and Brox (2015), with batch norm and padded convolutions.

#[tensor_core::model]
pub mod net {
    /// The height and width that images are resized to: a multiple of 8.
    pub const SIDE: usize = 64;
    pub const BATCH: usize = 4;
    /// The channels of the outermost level.
    const C: usize = 16;

    struct DoubleConv<const IN: usize, const OUT: usize> {
        conv1: Conv2d![IN, OUT, 3, padding = 1, bias = false],
        bn1: BatchNorm2d<OUT>,
        conv2: Conv2d![OUT, OUT, 3, padding = 1, bias = false],
        bn2: BatchNorm2d<OUT>,
    }

    impl<const IN: usize, const OUT: usize> DoubleConv<IN, OUT> {
        fn forward(&self, x: Tensor) -> Tensor {
            let x = self.bn1(self.conv1(x)).relu();
            self.bn2(self.conv2(x)).relu()
        }
    }

    struct Up<const OUT: usize> {
        up: ConvTranspose2d![2 * OUT, OUT, 2, stride = 2],
        conv: DoubleConv![2 * OUT, OUT],
    }

    impl<const OUT: usize> Up<OUT> {
        fn forward(&self, x: Tensor, skip: Tensor) -> Tensor {
            self.conv(cat([skip, self.up(x)], 1))
        }
    }

    pub struct UNet {
        enc1: DoubleConv<3, C>,
        enc2: DoubleConv![C, 2 * C],
        enc3: DoubleConv![2 * C, 4 * C],
        middle: DoubleConv![4 * C, 8 * C],
        dec3: Up![4 * C],
        dec2: Up![2 * C],
        dec1: Up<C>,
        head: Conv2d<C, 1, 1>,
    }

    impl UNet {
        fn logits(&self, images: Tensor) -> Tensor {
            let s1 = self.enc1(images as f32 / 255.0 - 0.5);
            let s2 = self.enc2(s1.max_pool2d(2));
            let s3 = self.enc3(s2.max_pool2d(2));
            let x = self.middle(s3.max_pool2d(2));
            self.head(self.dec1(self.dec2(self.dec3(x, s3), s2), s1))
        }

        /// The first half of a step. The ranks average `gradients` before the second.
        pub fn backward(
            &mut self,
            gradients: &mut Gradients<Self>,
            images: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
            masks: Tensor![B, 1, SIDE, SIDE, dtype = u8],
        ) -> f32 {
            let (logits, masks) = (self.logits(images), masks as f32);
            let loss = binary_cross_entropy_with_logits(logits, masks) + dice_loss(logits.sigmoid(), masks);
            gradients.zero();
            gradients.add(loss.backward());
            loss
        }

        pub fn update(&mut self, opt: &mut AdamW<Self>, gradients: &Gradients<Self>) {
            opt.step(self, gradients);
        }

        /// Masks of 0 and 1.
        pub fn predict(
            &self,
            images: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
        ) -> Tensor![B, 1, SIDE, SIDE, dtype = u8] {
            self.logits(images).gt(0.0) as u8
        }
    }

    /// Over one rank's whole batch. The ones keep it defined when there is no foreground.
    fn dice_loss(probabilities: Tensor, masks: Tensor) -> Tensor {
        1.0 - (2.0 * (probabilities * masks).sum() + 1.0) / ((probabilities + masks).sum() + 1.0)
    }
}
