pub fn linear(input: Tensor, weight: Tensor, #[default(None)] bias: _) -> Tensor {
    assert!(weight.dim() == 1 || weight.dim() == 2, "a linear weight is [out, in], not {}", weight.shape());
    if input.dim() == 0 || !is_proved(input.size(-1) == weight.size(-1)) {
        let hint = if input.dim() > 2 && is_proved(input[0].numel() == weight.size(-1)) {
            "; `flatten(1)` gives that"
        } else {
            ""
        };
        assert!(
            false,
            "a linear layer with weight {} takes inputs of shape [.., {}], but this one is {}{hint:words}",
            weight.shape(),
            weight.size(-1),
            input.shape()
        );
    }
    let product = input.matmul(weight.t());
    if bias == None { product } else { product + bias.expand(product.shape()) }
}

pub struct Linear<const IN_FEATURES: usize, const OUT_FEATURES: usize, const BIAS: bool = true> {
    #[packed]
    #[init(kaiming_uniform(a = sqrt(5.0)))]
    weight: Param![OUT_FEATURES, IN_FEATURES],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(IN_FEATURES), rsqrt(IN_FEATURES)))]
    bias: Param![OUT_FEATURES],
}

impl Linear {
    fn forward(&self, input: Tensor) -> Tensor {
        linear(input, self.weight, if BIAS { self.bias } else { None })
    }
}

// Low-rank adaptation (Hu and others, 2021), with the names and first values of the peft library. A rank of 0 leaves a
// plain `Linear`.
pub struct LoraLinear<
    const IN_FEATURES: usize,
    const OUT_FEATURES: usize,
    const R: usize = 8,
    const LORA_ALPHA: f32 = 8.0,
    const LORA_DROPOUT: f32 = 0.0,
    const BIAS: bool = true,
> {
    #[key = ""]
    #[frozen(R > 0)]
    base: Linear![IN_FEATURES, OUT_FEATURES, BIAS],
    #[when(R > 0)]
    #[trained]
    #[key = "lora_A"]
    lora_a: Linear![IN_FEATURES, R, bias = false],
    #[when(R > 0)]
    #[trained]
    #[key = "lora_B"]
    #[init(weight = zeros)]
    lora_b: Linear![R, OUT_FEATURES, bias = false],
}

impl LoraLinear {
    fn forward(&self, input: Tensor) -> Tensor {
        if R == 0 {
            return self.base(input);
        }
        self.base(input) + self.lora_b(self.lora_a(input.dropout(LORA_DROPOUT)) * (LORA_ALPHA / R))
    }
}

pub struct Relu;

impl Relu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.relu()
    }
}

pub struct Gelu<const APPROXIMATE: &str = "none">;

impl Gelu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.gelu(APPROXIMATE)
    }
}

pub struct Silu;

impl Silu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.silu()
    }
}

pub struct Sigmoid;

impl Sigmoid {
    fn forward(&self, input: Tensor) -> Tensor {
        input.sigmoid()
    }
}

pub struct Tanh;

impl Tanh {
    fn forward(&self, input: Tensor) -> Tensor {
        input.tanh()
    }
}

pub struct LeakyRelu<const NEGATIVE_SLOPE: f32 = 0.01>;

impl LeakyRelu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.leaky_relu(NEGATIVE_SLOPE)
    }
}

pub struct Elu<const ALPHA: f32 = 1.0>;

impl Elu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.elu(ALPHA)
    }
}

pub struct Softplus<const BETA: f32 = 1.0, const THRESHOLD: f32 = 20.0>;

impl Softplus {
    fn forward(&self, input: Tensor) -> Tensor {
        input.softplus(BETA, THRESHOLD)
    }
}

pub struct Hardsigmoid;

impl Hardsigmoid {
    fn forward(&self, input: Tensor) -> Tensor {
        input.hardsigmoid()
    }
}

pub struct Hardswish;

impl Hardswish {
    fn forward(&self, input: Tensor) -> Tensor {
        input.hardswish()
    }
}

pub struct Softmax<const DIM: isize>;

impl Softmax {
    fn forward(&self, input: Tensor) -> Tensor {
        input.softmax(DIM)
    }
}

pub struct LogSoftmax<const DIM: isize>;

impl LogSoftmax {
    fn forward(&self, input: Tensor) -> Tensor {
        input.log_softmax(DIM)
    }
}

pub struct Prelu<const NUM_PARAMETERS: usize = 1, const INIT: f32 = 0.25> {
    #[init(constant(INIT))]
    weight: Param![NUM_PARAMETERS],
}

impl Prelu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.prelu(self.weight)
    }
}

pub struct Flatten<const START_DIM: isize = 1, const END_DIM: isize = -1>;

impl Flatten {
    fn forward(&self, input: Tensor) -> Tensor {
        input.flatten(START_DIM, END_DIM)
    }
}

pub struct Unflatten<const DIM: isize, const UNFLATTENED_SIZE: _>;

impl Unflatten {
    fn forward(&self, input: Tensor) -> Tensor {
        input.unflatten(DIM, UNFLATTENED_SIZE)
    }
}

pub struct PixelShuffle<const UPSCALE_FACTOR: usize>;

impl PixelShuffle {
    fn forward(&self, input: Tensor) -> Tensor {
        input.pixel_shuffle(UPSCALE_FACTOR)
    }
}

pub struct Dropout<const P: f32 = 0.5>;

impl Dropout {
    fn forward(&self, input: Tensor) -> Tensor {
        input.dropout(P)
    }
}

pub struct Identity;

impl Identity {
    fn forward(&self, input: Tensor) -> Tensor {
        input
    }
}
