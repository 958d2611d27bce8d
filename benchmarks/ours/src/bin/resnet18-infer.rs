//! ResNet-18 from the published checkpoint timm/resnet18.a1_in1k.

use tensor_benchmarks::{Outcome, Target, infer};
use tensor_core::prelude::*;

#[model]
mod net {
    struct Basic<const IN: usize, const OUT: usize, const STRIDE: usize = 1> {
        conv1: Conv2d![IN, OUT, 3, stride = STRIDE, padding = 1, bias = false],
        bn1: BatchNorm2d<OUT>,
        conv2: Conv2d![OUT, OUT, 3, padding = 1, bias = false],
        bn2: BatchNorm2d<OUT>,
        #[when(STRIDE != 1)]
        downsample: (Conv2d![IN, OUT, 1, stride = STRIDE, bias = false], BatchNorm2d<OUT>),
    }

    impl<const IN: usize, const OUT: usize, const STRIDE: usize> Basic<IN, OUT, STRIDE> {
        fn forward(&self, x: Tensor) -> Tensor {
            let y = self.bn1(self.conv1(x)).relu();
            let shortcut = if STRIDE != 1 { self.downsample(x) } else { x };
            (self.bn2(self.conv2(y)) + shortcut).relu()
        }
    }

    pub struct ResNet18 {
        conv1: Conv2d![3, 64, 7, stride = 2, padding = 3, bias = false],
        bn1: BatchNorm2d<64>,
        layer1: [Basic<64, 64>; 2],
        layer2: (Basic![64, 128, stride = 2], Basic<128, 128>),
        layer3: (Basic![128, 256, stride = 2], Basic<256, 256>),
        layer4: (Basic![256, 512, stride = 2], Basic<512, 512>),
        fc: Linear<512, 1000>,
    }

    impl ResNet18 {
        pub fn infer(&self, x: Tensor![B <= 8, 3, 224, 224]) -> Tensor![B, 1000] {
            let x = self.bn1(self.conv1(x)).relu().max_pool2d(3, stride = 2, padding = 1);
            let x = self.layer4(self.layer3(self.layer2(self.layer1(x))));
            self.fc(x.mean([2, 3]))
        }
    }
}

fn main() -> Outcome {
    infer!(net::ResNet18, Tensor![1, 3, 224, 224, device = Target])
}
