// The rarer activations. The usual ones are in `elementwise.rs`.

pub fn hardtanh(input: Tensor, #[default(-1.0)] min_val: f32, #[default(1.0)] max_val: f32) -> Tensor {
    require(min_val <= max_val, "`min_val` cannot be above `max_val`");
    input.clamp(min_val, max_val)
}

pub fn relu6(input: Tensor) -> Tensor {
    input.hardtanh(0.0, 6.0)
}

pub fn celu(input: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    require(alpha != 0.0, "`alpha` cannot be zero");
    if_else(input > 0.0, input, alpha * (if_else(input > 0.0, 0.0, input) / alpha).expm1())
}

pub fn selu(input: Tensor) -> Tensor {
    1.0507009873554805 * input.elu(1.6732632423543772)
}

pub fn mish(input: Tensor) -> Tensor {
    input * input.softplus().tanh()
}

// Each side of zero has a form that neither overflows nor has a kink.
pub fn logsigmoid(input: Tensor) -> Tensor {
    let (x, is_negative) = (input as f32, input < 0.0);
    if_else(is_negative, x, 0.0) - if_else(is_negative, x, -x).exp().log1p()
}

pub fn softsign(input: Tensor) -> Tensor {
    input / (1.0 + (input as f32).abs())
}

pub fn tanhshrink(input: Tensor) -> Tensor {
    input - input.tanh()
}

pub fn softshrink(input: Tensor, #[default(0.5)] lambd: f32) -> Tensor {
    require(lambd >= 0.0, "`lambd` cannot be negative");
    if_else((input as f32).abs() <= lambd, 0.0, input - if_else(input < 0.0, -lambd, lambd))
}

pub fn hardshrink(input: Tensor, #[default(0.5)] lambd: f32) -> Tensor {
    if_else((input as f32).abs() <= lambd, 0.0, input)
}

pub fn threshold(input: Tensor, threshold: _, value: _) -> Tensor {
    if_else(input <= threshold, value, input)
}

pub fn glu(input: Tensor, #[default(-1)] dim: isize) -> Tensor {
    let half = input.size(dim) / 2;
    assert!(2 * half == input.size(dim), "`glu` halves dimension {dim} of {}, which is not even", input.shape());
    input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()
}

pub fn softmin(input: Tensor, dim: isize) -> Tensor {
    (-(input as f32)).softmax(dim)
}

pub struct Relu6;

impl Relu6 {
    fn forward(&self, input: Tensor) -> Tensor {
        input.relu6()
    }
}

pub struct Hardtanh<const MIN_VAL: f32 = { -1.0 }, const MAX_VAL: f32 = 1.0>;

impl Hardtanh {
    fn forward(&self, input: Tensor) -> Tensor {
        input.hardtanh(MIN_VAL, MAX_VAL)
    }
}

pub struct Celu<const ALPHA: f32 = 1.0>;

impl Celu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.celu(ALPHA)
    }
}

pub struct Selu;

impl Selu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.selu()
    }
}

pub struct Mish;

impl Mish {
    fn forward(&self, input: Tensor) -> Tensor {
        input.mish()
    }
}

pub struct LogSigmoid;

impl LogSigmoid {
    fn forward(&self, input: Tensor) -> Tensor {
        input.logsigmoid()
    }
}

pub struct Softsign;

impl Softsign {
    fn forward(&self, input: Tensor) -> Tensor {
        input.softsign()
    }
}

pub struct Glu<const DIM: isize = { -1 }>;

impl Glu {
    fn forward(&self, input: Tensor) -> Tensor {
        input.glu(DIM)
    }
}
