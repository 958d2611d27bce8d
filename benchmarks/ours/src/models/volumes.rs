use tensor_core::prelude::*;

#[model]
pub mod unet3d {
    type Half<const IN: usize, const OUT: usize> =
        (Conv3d![IN, OUT, 3, padding = 1, bias = false], InstanceNorm3d![OUT, affine = true], Silu);
    type Level<const IN: usize, const OUT: usize> = (Half<IN, OUT>, Half<OUT, OUT>);

    struct UNet3d<const SMOOTH: bool = false> {
        down: (Level<1, 16>, Level<16, 32>),
        bottom: Level<32, 64>,
        widen: (ConvTranspose3d![32, 16, 2, stride = 2], ConvTranspose3d![64, 32, 2, stride = 2]),
        up: (Level<32, 16>, Level<64, 32>),
        head: Conv3d<16, 1, 1>,
    }

    impl UNet3d {
        fn level(&self, depth: usize, x: Tensor) -> Tensor {
            if depth == 2 {
                return self.bottom(x);
            }
            let skip = self.down[depth](x);
            let halved = if SMOOTH { skip.avg_pool3d(2) } else { skip.max_pool3d(2) };
            self.up[depth](cat([skip, self.widen[depth](self.level(depth + 1, halved))], 1))
        }

        fn forward(&self, x: Tensor) -> Tensor {
            self.head(self.level(0, x))
        }
    }
}
