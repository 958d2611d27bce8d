use tensor_core::prelude::*;

#[model]
pub mod mobilenet {
    const CLASSES: usize = 100;

    struct Unit<
        const IN: usize,
        const OUT: usize,
        const KERNEL: usize,
        const STRIDE: usize = 1,
        const GROUPS: usize = 1,
    > {
        conv: Conv2d![IN, OUT, KERNEL, stride = STRIDE, padding = KERNEL / 2, groups = GROUPS, bias = false],
        bn: BatchNorm2d<OUT>,
    }

    impl Unit {
        fn forward(&self, x: Tensor) -> Tensor {
            self.bn(self.conv(x))
        }
    }

    fn relu6(x: Tensor) -> Tensor {
        x.clamp(0.0, 6.0)
    }

    /// MobileNetV2's inverted residual block.
    struct Inverted<const IN: usize, const OUT: usize, const STRIDE: usize = 1, const GROWTH: usize = 6> {
        #[when(GROWTH != 1)]
        widen: Unit![IN, GROWTH * IN, 1],
        depthwise: Unit![GROWTH * IN, GROWTH * IN, 3, stride = STRIDE, groups = GROWTH * IN],
        project: Unit![GROWTH * IN, OUT, 1],
    }

    impl Inverted {
        fn forward(&self, x: Tensor) -> Tensor {
            let wide = if GROWTH != 1 { relu6(self.widen(x)) } else { x };
            let y = self.project(relu6(self.depthwise(wide)));
            if STRIDE == 1 && IN == OUT { x + y } else { y }
        }
    }

    struct MobileNet {
        stem: Unit![3, 32, 3, stride = 2],
        blocks: (
            Inverted![32, 16, growth = 1],
            Inverted![16, 24, stride = 2],
            Inverted<24, 24>,
            Inverted![24, 32, stride = 2],
            Inverted<32, 32>,
            Inverted![32, 64, stride = 2],
            Inverted<64, 64>,
            Inverted![64, 160, stride = 2],
        ),
        last: Unit<160, 640, 1>,
        head: Linear<640, CLASSES>,
    }

    impl MobileNet {
        fn forward(&self, x: Tensor) -> Tensor {
            let x = self.blocks(relu6(self.stem(x)));
            self.head(relu6(self.last(x)).mean([2, 3]))
        }
    }
}
