use tensor_core::prelude::*;

#[model]
pub mod unet {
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

    struct UNet<const C: usize> {
        enc1: DoubleConv<3, C>,
        enc2: DoubleConv![C, 2 * C],
        enc3: DoubleConv![2 * C, 4 * C],
        enc4: DoubleConv![4 * C, 8 * C],
        middle: DoubleConv![8 * C, 16 * C],
        dec4: Up![8 * C],
        dec3: Up![4 * C],
        dec2: Up![2 * C],
        dec1: Up<C>,
        head: Conv2d<C, 1, 1>,
    }

    impl<const C: usize> UNet<C> {
        fn forward(&self, x: Tensor) -> Tensor {
            let s1 = self.enc1(x);
            let s2 = self.enc2(s1.max_pool2d(2));
            let s3 = self.enc3(s2.max_pool2d(2));
            let s4 = self.enc4(s3.max_pool2d(2));
            let x = self.middle(s4.max_pool2d(2));
            let x = self.dec3(self.dec4(x, s4), s3);
            self.head(self.dec1(self.dec2(x, s2), s1))
        }

        fn loss(&self, images: Tensor, masks: Tensor) -> Tensor {
            binary_cross_entropy_with_logits(self.forward(images), masks)
        }
    }
}
