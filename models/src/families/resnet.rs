/// ResNet (He, Zhang, Ren and Sun, 2015), with the keys of timm and torchvision.
///
/// It has the blocks `ResNet`, `ResNet18`, `ResNet34` and `ResNet50`, and the function `standardize`.
#[tensor_core::model]
pub mod resnet {
    /// The published models were trained on images of this height and width.
    pub const SIDE: usize = 224;

    /// `DEPTHS` counts the blocks of the four stages. With no classes it has no head, and `forward` gives the features.
    pub struct ResNet<
        const DEPTHS: _,
        const CLASSES: usize = 1000,
        const BOTTLENECK: bool = false,
        const WIDTH: usize = 64,
        const EXPANDED: usize = { if BOTTLENECK { 4 * WIDTH } else { WIDTH } },
    > {
        conv1: Conv2d![3, WIDTH, 7, stride = 2, padding = 3, bias = false],
        bn1: BatchNorm2d<WIDTH>,
        layer1: Stage![WIDTH, EXPANDED, 1, BOTTLENECK, DEPTHS[0]],
        layer2: Stage![EXPANDED, 2 * EXPANDED, 2, BOTTLENECK, DEPTHS[1]],
        layer3: Stage![2 * EXPANDED, 4 * EXPANDED, 2, BOTTLENECK, DEPTHS[2]],
        layer4: Stage![4 * EXPANDED, 8 * EXPANDED, 2, BOTTLENECK, DEPTHS[3]],
        #[when(CLASSES > 0)]
        fc: Linear![8 * EXPANDED, CLASSES],
    }

    pub type ResNet18<const CLASSES: usize = 1000> = ResNet![[2, 2, 2, 2], CLASSES];
    pub type ResNet34<const CLASSES: usize = 1000> = ResNet![[3, 4, 6, 3], CLASSES];
    pub type ResNet50<const CLASSES: usize = 1000> = ResNet![[3, 4, 6, 3], CLASSES, bottleneck = true];

    impl ResNet {
        /// Scores each class: from `[B, 3, H, W]` to `[B, CLASSES]`.
        fn forward(&self, images: Tensor) -> Tensor {
            let features = self.features(images);
            if CLASSES > 0 { self.fc(features) } else { features }
        }

        /// Gives the mean of the last stage's output over the image, which is `[B, 8 * EXPANDED]`.
        fn features(&self, images: Tensor) -> Tensor {
            let x = self.bn1(self.conv1(images)).relu().max_pool2d(3, stride = 2, padding = 1);
            self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean([2, 3])
        }
    }

    /// Turns pixels of 0 to 255 into what the published models read, by the mean and standard deviation of each of
    /// ImageNet's channels.
    fn standardize(pixels: Tensor) -> Tensor {
        let channel = arange(3).reshape([3, 1, 1]);
        let each = |red, green, blue| if_else(channel == 0, red, if_else(channel == 1, green, blue));
        (pixels as f32 / 255.0 - each(0.485, 0.456, 0.406)) / each(0.229, 0.224, 0.225)
    }

    /// A stage cannot be an array, because its first block differs from the others. So it names its blocks itself.
    const BLOCK_KEYS: [&str; 23] = [
        "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16", "17", "18", "19",
        "20", "21", "22",
    ];

    /// The blocks of a stage from `INDEX` on.
    struct Stage<
        const IN: usize,
        const OUT: usize,
        const STRIDE: usize,
        const BOTTLENECK: bool,
        const DEPTH: usize,
        const INDEX: usize = 0,
    > {
        #[key(BLOCK_KEYS[INDEX])]
        first: Block<IN, OUT, STRIDE, BOTTLENECK>,
        #[when(INDEX + 1 < DEPTH)]
        #[key = ""]
        rest: Stage![OUT, OUT, 1, BOTTLENECK, DEPTH, INDEX + 1],
    }

    impl Stage {
        fn forward(&self, x: Tensor) -> Tensor {
            assert!(DEPTH > 0, "each stage of a ResNet needs at least one block");
            if INDEX + 1 < DEPTH { self.rest(self.first(x)) } else { self.first(x) }
        }
    }

    /// A convolution that keeps the image's size, but for its stride.
    type Conv<const IN: usize, const OUT: usize, const KERNEL: usize, const STRIDE: usize = 1> =
        Conv2d![IN, OUT, KERNEL, stride = STRIDE, padding = KERNEL / 2, bias = false];

    /// A bottleneck has its stride in the second convolution, as in timm and torchvision.
    struct Block<
        const IN: usize,
        const OUT: usize,
        const STRIDE: usize,
        const BOTTLENECK: bool,
        const INNER: usize = { if BOTTLENECK { OUT / 4 } else { OUT } },
        const PROJECTS: bool = { STRIDE != 1 || IN != OUT },
    > {
        conv1: Conv![IN, INNER, if BOTTLENECK { 1 } else { 3 }, if BOTTLENECK { 1 } else { STRIDE }],
        bn1: BatchNorm2d<INNER>,
        conv2: Conv![INNER, INNER, 3, if BOTTLENECK { STRIDE } else { 1 }],
        bn2: BatchNorm2d<INNER>,
        #[when(BOTTLENECK)]
        conv3: Conv<INNER, OUT, 1>,
        #[when(BOTTLENECK)]
        bn3: BatchNorm2d<OUT>,
        #[when(PROJECTS)]
        downsample: (Conv<IN, OUT, 1, STRIDE>, BatchNorm2d<OUT>),
    }

    impl Block {
        fn forward(&self, x: Tensor) -> Tensor {
            let y = self.bn1(self.conv1(x)).relu();
            let shortcut = if PROJECTS { self.downsample(x) } else { x };
            let y = self.bn2(self.conv2(y));
            let y = if BOTTLENECK { self.bn3(self.conv3(y.relu())) } else { y };
            (y + shortcut).relu()
        }
    }
}
