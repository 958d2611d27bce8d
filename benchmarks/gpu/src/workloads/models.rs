//! The workloads' entry points, each at the size of a GPU and at that of the emulator. `driver/gpu_peers.py` runs
//! their twins in PyTorch.

#[tensor_core::model]
pub mod net {
    use tensor_benchmarks::models::{chain::elementwise_chain, cnn::Cnn, mlp::Mlp};
    use tensor_models::gpt2::{Cache, Gpt};
    use tensor_models::{resnet::ResNet, unet::DoubleConv};

    pub type FullChain = Chain<12_000_000>;
    pub type FullProduct = Product<4096, 4096>;
    pub type FullLaunches = Launches<1000>;
    pub type FullAttention = Attention<8, 12, 1024, 64>;
    pub type FullAttentionGradient = AttentionGradient<4, 12, 1024, 64>;
    pub type Mlp64 = MlpStep<64, 784, 128>;
    pub type Mlp8192 = MlpStep<8192, 784, 128>;
    pub type FullCnn = CnnStep<1024, 28, 32>;
    pub type FullUNet = ShallowUNet<32, 128, 32>;
    pub type ByteGpt = GptStep<256, 128, 256, 128, 4, 4>;
    pub type Gpt2 = GptStep<8, 1024, 50257, 768, 12, 12>;
    pub type ResNet18 = Classifier<256, 224, 64, 1000>;
    pub type MiniLm = Encoder<256, 128, 30522, 384, 12, 6>;
    pub type Gpt2Decoder = Decoder<1024, 50257, 768, 12, 12>;

    pub type Bf16Product = Product<4096, 4096, true>;
    pub type Bf16Attention = Attention<8, 12, 1024, 64, true>;
    pub type Bf16AttentionGradient = AttentionGradient<4, 12, 1024, 64, true>;
    pub type Bf16Mlp64 = MlpStep<64, 784, 128, true>;
    pub type Bf16Mlp8192 = MlpStep<8192, 784, 128, true>;
    pub type Bf16Cnn = CnnStep<1024, 28, 32, true>;
    pub type Bf16UNet = ShallowUNet<32, 128, 32, true>;
    pub type Bf16ByteGpt = GptStep<256, 128, 256, 128, 4, 4, true>;
    pub type Bf16Gpt2 = GptStep<8, 1024, 50257, 768, 12, 12, true>;
    pub type Bf16ResNet18 = Classifier<256, 224, 64, 1000, true>;
    pub type Bf16MiniLm = Encoder<256, 128, 30522, 384, 12, 6, true>;
    pub type Bf16Decoder = Decoder<1024, 50257, 768, 12, 12, true>;

    pub type SmallChain = Chain<5001>;
    pub type SmallProduct = Product<1540, 40>;
    pub type SmallLaunches = Launches<10>;
    pub type SmallAttention = Attention<1, 2, 70, 8>;
    pub type SmallAttentionGradient = AttentionGradient<1, 2, 70, 16>;
    pub type SmallMlp = MlpStep<6, 20, 8>;
    pub type SmallCnn = CnnStep<2, 8, 2>;
    pub type SmallUNet = ShallowUNet<2, 8, 2>;
    pub type SmallGpt = GptStep<2, 6, 11, 8, 2, 1>;
    pub type SmallResNet = Classifier<1, 40, 2, 5>;
    pub type SmallMiniLm = Encoder<2, 6, 11, 8, 2, 1>;
    pub type SmallDecoder = Decoder<24, 11, 8, 2, 2>;

    pub type SmallBf16Product = Product<1540, 40, true>;
    pub type SmallBf16AttentionGradient = AttentionGradient<1, 2, 70, 16, true>;
    pub type SmallBf16Decoder = Decoder<24, 11, 8, 2, 2, true>;

    /// Runs `work`, under autocast if `is_enabled`.
    fn autocast_if(is_enabled: bool, work: _) -> Tensor {
        if is_enabled { in_bf16(work) } else { work() }
    }

    #[autocast(bf16)]
    fn in_bf16(work: _) -> Tensor {
        work()
    }

    /// It is bound by memory, and so gives the device's copy rate.
    struct Chain<const LENGTH: usize> {
        #[init(ones)]
        shift: Param![1],
    }

    impl<const LENGTH: usize> Chain<LENGTH> {
        pub fn forward(&self, x: Tensor![2, LENGTH]) -> Tensor![LENGTH] {
            elementwise_chain(x[0], x[1], 0.2, self.shift)
        }
    }

    struct Product<const ROWS: usize, const WIDTH: usize, const BF16: bool = false> {
        layer: Linear![WIDTH, WIDTH, bias = false],
    }

    impl Product {
        pub fn forward(&self, x: Tensor![ROWS, WIDTH]) -> Tensor![ROWS, WIDTH] {
            autocast_if(BF16, || self.layer(x))
        }
    }

    /// Its kernels do next to nothing, and so give the cost of a graph's node.
    struct Launches<const TURNS: usize> {
        #[init(ones)]
        start: Param![1],
    }

    impl<const TURNS: usize> Launches<TURNS> {
        pub fn forward(&self, x: Tensor![TURNS, 1]) -> Tensor![1] {
            scan(|carry, step| (step + 0.5 * carry, ()), self.start, x).0
        }
    }

    struct Attention<
        const BATCH: usize,
        const HEADS: usize,
        const LENGTH: usize,
        const DIM: usize,
        const BF16: bool = false,
    > {
        #[init(ones)]
        gain: Param![1],
    }

    impl Attention {
        pub fn forward(&self, x: Tensor![3, BATCH, HEADS, LENGTH, DIM]) -> Tensor![BATCH, HEADS, LENGTH, DIM] {
            autocast_if(BF16, || scaled_dot_product_attention(x[0], x[1], x[2], is_causal = true)) * self.gain
        }
    }

    struct AttentionGradient<
        const BATCH: usize,
        const HEADS: usize,
        const LENGTH: usize,
        const DIM: usize,
        const BF16: bool = false,
    > {
        #[init(ones)]
        gain: Param![1],
    }

    impl AttentionGradient {
        /// `x` has the queries, the keys, the values and the gradient of the result.
        pub fn forward(&self, x: Tensor![4, BATCH, HEADS, LENGTH, DIM]) -> Tensor![3, BATCH, HEADS, LENGTH, DIM] {
            let [q, k, v] = [x[0], x[1], x[2]];
            let y = autocast_if(BF16, || scaled_dot_product_attention(q, k, v, dropout_p = 0.1, is_causal = true));
            let loss = (y * x[3] * self.gain).sum();
            stack([q, k, v].map(|input| grad(loss, input)), 0)
        }
    }

    struct MlpStep<const BATCH: usize, const INPUTS: usize, const WIDTH: usize, const BF16: bool = false> {
        #[key = ""]
        mlp: Mlp![inputs = INPUTS, width = WIDTH],
    }

    impl MlpStep {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![BATCH, INPUTS],
            y: Tensor![BATCH, dtype = u32],
        ) -> f32 {
            let loss = autocast_if(BF16, || cross_entropy(self.mlp(x), y));
            opt.step(self, loss.backward());
            loss
        }
    }

    struct CnnStep<const BATCH: usize, const SIDE: usize, const WIDTH: usize, const BF16: bool = false> {
        #[key = ""]
        cnn: Cnn![side = SIDE, width = WIDTH],
    }

    impl CnnStep {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![BATCH, 1, SIDE, SIDE],
            y: Tensor![BATCH, dtype = u32],
        ) -> f32 {
            let loss = autocast_if(BF16, || cross_entropy(self.cnn(x), y));
            opt.step(self, loss.backward());
            loss
        }
    }

    type NormedConv<const IN: usize, const OUT: usize> =
        (Conv2d![IN, OUT, 3, padding = 1, bias = false], BatchNorm2d<OUT>, Relu);

    /// It has one level, and after that single convolutions where a U-Net has pairs.
    struct ShallowUNet<const BATCH: usize, const SIDE: usize, const WIDTH: usize, const BF16: bool = false> {
        down: DoubleConv<3, WIDTH>,
        bottom: (MaxPool2d![2], NormedConv![WIDTH, 2 * WIDTH], ConvTranspose2d![2 * WIDTH, WIDTH, 2, stride = 2]),
        up: (NormedConv![2 * WIDTH, WIDTH], Conv2d<WIDTH, 1, 1>),
    }

    impl ShallowUNet {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![BATCH, 3, SIDE, SIDE],
            y: Tensor![BATCH, 1, SIDE, SIDE],
        ) -> f32 {
            let loss = autocast_if(BF16, || {
                let skip = self.down(x);
                mse_loss(self.up(cat([skip, self.bottom(skip)], 1)), y)
            });
            opt.step(self, loss.backward());
            loss
        }
    }

    /// ResNet-18 under a head that has no bias.
    struct Classifier<
        const BATCH: usize,
        const SIDE: usize,
        const WIDTH: usize,
        const CLASSES: usize,
        const BF16: bool = false,
    > {
        #[key = ""]
        backbone: ResNet![[2, 2, 2, 2], classes = 0, width = WIDTH],
        fc: Linear![8 * WIDTH, CLASSES, bias = false],
    }

    impl Classifier {
        pub fn forward(&self, x: Tensor![BATCH, 3, SIDE, SIDE]) -> Tensor![BATCH, CLASSES] {
            autocast_if(BF16, || self.fc(self.backbone(x)))
        }
    }

    struct GptStep<
        const BATCH: usize,
        const LENGTH: usize,
        const VOCABULARY: usize,
        const WIDTH: usize,
        const HEADS: usize,
        const LAYERS: usize,
        const BF16: bool = false,
    > {
        #[key = ""]
        gpt: Gpt<VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS>,
    }

    impl GptStep {
        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            x: Tensor![BATCH, LENGTH, dtype = u32],
            y: Tensor![BATCH, LENGTH, dtype = u32],
        ) -> f32 {
            let loss = autocast_if(BF16, || cross_entropy(self.gpt(x).flatten(0, 1), y.flatten()));
            opt.step(self, loss.backward());
            loss
        }
    }

    /// It has a GPT's layers, in which each token sees all the others.
    struct Encoder<
        const BATCH: usize,
        const LENGTH: usize,
        const VOCABULARY: usize,
        const WIDTH: usize,
        const HEADS: usize,
        const LAYERS: usize,
        const BF16: bool = false,
    > {
        #[key = ""]
        gpt: Gpt<VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS>,
    }

    impl Encoder {
        pub fn forward(&self, x: Tensor![BATCH, LENGTH, dtype = u32]) -> Tensor![BATCH, WIDTH] {
            let attend = |q, k, v| scaled_dot_product_attention(q, k, v);
            let embedded = self.gpt.wte(x) + self.gpt.wpe(arange(LENGTH));
            autocast_if(BF16, || self.gpt.ln_f(self.gpt.h(embedded, attend)).mean(1))
        }
    }

    struct Decoder<
        const LENGTH: usize,
        const VOCABULARY: usize,
        const WIDTH: usize,
        const HEADS: usize,
        const LAYERS: usize,
        const BF16: bool = false,
    > {
        #[key = ""]
        #[bf16(BF16)]
        gpt: Gpt<VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS>,
        cache: Cache<LENGTH, WIDTH, HEADS, LAYERS>,
    }

    impl Decoder {
        pub fn scores(&mut self, ids: Tensor![T <= LENGTH, dtype = u32]) -> Tensor![VOCABULARY] {
            autocast_if(BF16, || self.gpt.decode(self.cache, ids))
        }
    }
}
