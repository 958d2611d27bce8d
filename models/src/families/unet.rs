/// The U-Net (Ronneberger, Fischer and Brox, 2015), with batch norm and padded convolutions.
///
/// It has the block `UNet`.
#[tensor_core::model]
pub mod unet {
    /// The outermost level has `WIDTH` channels. Each of the `DEPTH` levels below it, from 1 to 4, has twice as many
    /// on an image of half the size. `SMOOTH` puts SiLU and average pooling in place of ReLU and max pooling.
    pub struct UNet<
        const WIDTH: usize = 64,
        const DEPTH: usize = 4,
        const CHANNELS: usize = 3,
        const CLASSES: usize = 1,
        const SMOOTH: bool = false,
    > {
        enc1: DoubleConv<CHANNELS, WIDTH, SMOOTH>,
        #[when(DEPTH >= 2)]
        enc2: DoubleConv![WIDTH, 2 * WIDTH, SMOOTH],
        #[when(DEPTH >= 3)]
        enc3: DoubleConv![2 * WIDTH, 4 * WIDTH, SMOOTH],
        #[when(DEPTH >= 4)]
        enc4: DoubleConv![4 * WIDTH, 8 * WIDTH, SMOOTH],
        middle: DoubleConv![channels(WIDTH, DEPTH), channels(WIDTH, DEPTH + 1), SMOOTH],
        #[when(DEPTH >= 4)]
        dec4: Up![8 * WIDTH, SMOOTH],
        #[when(DEPTH >= 3)]
        dec3: Up![4 * WIDTH, SMOOTH],
        #[when(DEPTH >= 2)]
        dec2: Up![2 * WIDTH, SMOOTH],
        dec1: Up<WIDTH, SMOOTH>,
        head: Conv2d<WIDTH, CLASSES, 1>,
    }

    impl UNet {
        /// Gives each pixel's logits: from `[B, CHANNELS, H, W]` to `[B, CLASSES, H, W]`. The height and width are
        /// multiples of 2 to the power of `DEPTH`.
        fn forward(&self, images: Tensor) -> Tensor {
            self.head(self.features(images))
        }

        /// Gives what the head reads, which is `[B, WIDTH, H, W]`.
        fn features(&self, images: Tensor) -> Tensor {
            assert!(1 <= DEPTH && DEPTH <= 4, "a U-Net's depth is from 1 to 4, not {DEPTH}");
            self.descend(images, 1)
        }

        /// Runs `level` and all the levels below it.
        fn descend(&self, x: Tensor, level: usize) -> Tensor {
            if level > DEPTH {
                return self.middle(x);
            }
            let (encoder, decoder) = if level == 1 {
                (self.enc1, self.dec1)
            } else if level == 2 {
                (self.enc2, self.dec2)
            } else if level == 3 {
                (self.enc3, self.dec3)
            } else {
                (self.enc4, self.dec4)
            };
            let skip = encoder(x);
            let pooled = if SMOOTH { skip.avg_pool2d(2) } else { skip.max_pool2d(2) };
            decoder(self.descend(pooled, level + 1), skip)
        }
    }

    /// The outermost level is number 1.
    fn channels(width: usize, level: usize) -> usize {
        (1..level).fold(width, |count, _| 2 * count)
    }

    struct DoubleConv<const IN: usize, const OUT: usize, const SMOOTH: bool = false> {
        conv1: Conv2d![IN, OUT, 3, padding = 1, bias = false],
        bn1: BatchNorm2d<OUT>,
        conv2: Conv2d![OUT, OUT, 3, padding = 1, bias = false],
        bn2: BatchNorm2d<OUT>,
    }

    impl DoubleConv {
        fn forward(&self, x: Tensor) -> Tensor {
            let activate = |x| if SMOOTH { x.silu() } else { x.relu() };
            activate(self.bn2(self.conv2(activate(self.bn1(self.conv1(x))))))
        }
    }

    struct Up<const OUT: usize, const SMOOTH: bool> {
        up: ConvTranspose2d![2 * OUT, OUT, 2, stride = 2],
        conv: DoubleConv![2 * OUT, OUT, SMOOTH],
    }

    impl Up {
        fn forward(&self, x: Tensor, skip: Tensor) -> Tensor {
            self.conv(cat([skip, self.up(x)], 1))
        }
    }
}
