// Elementwise operators.

pub fn Abs(x: Tensor) -> Tensor {
    x.abs()
}

pub fn Acos(x: Tensor) -> Tensor {
    x.acos()
}

pub fn Acosh(x: Tensor) -> Tensor {
    x.acosh()
}

pub fn Asin(x: Tensor) -> Tensor {
    x.asin()
}

pub fn Asinh(x: Tensor) -> Tensor {
    x.asinh()
}

pub fn Atan(x: Tensor) -> Tensor {
    x.atan()
}

pub fn Atanh(x: Tensor) -> Tensor {
    x.atanh()
}

pub fn Ceil(x: Tensor) -> Tensor {
    x.ceil()
}

pub fn Cos(x: Tensor) -> Tensor {
    x.cos()
}

pub fn Cosh(x: Tensor) -> Tensor {
    x.cosh()
}

pub fn Erf(x: Tensor) -> Tensor {
    x.erf()
}

pub fn Exp(x: Tensor) -> Tensor {
    x.exp()
}

pub fn Expm1(x: Tensor) -> Tensor {
    x.expm1()
}

pub fn Floor(x: Tensor) -> Tensor {
    x.floor()
}

pub fn Log(x: Tensor) -> Tensor {
    x.log()
}

pub fn Log1p(x: Tensor) -> Tensor {
    x.log1p()
}

pub fn Mish(x: Tensor) -> Tensor {
    x.mish()
}

pub fn Reciprocal(x: Tensor) -> Tensor {
    x.reciprocal()
}

pub fn Relu(x: Tensor) -> Tensor {
    x.relu()
}

pub fn Round(x: Tensor) -> Tensor {
    x.round()
}

pub fn Sigmoid(x: Tensor) -> Tensor {
    x.sigmoid()
}

pub fn Sign(x: Tensor) -> Tensor {
    x.sign()
}

pub fn Sin(x: Tensor) -> Tensor {
    x.sin()
}

pub fn Sinh(x: Tensor) -> Tensor {
    x.sinh()
}

pub fn Softplus(x: Tensor) -> Tensor {
    x.softplus()
}

pub fn Softsign(x: Tensor) -> Tensor {
    x.softsign()
}

pub fn Sqrt(x: Tensor) -> Tensor {
    x.sqrt()
}

pub fn Tan(x: Tensor) -> Tensor {
    x.tan()
}

pub fn Tanh(x: Tensor) -> Tensor {
    x.tanh()
}

pub fn Neg(x: Tensor) -> Tensor {
    -x
}

pub fn Not(x: Tensor) -> Tensor {
    !x
}

pub fn BitwiseNot(x: Tensor) -> Tensor {
    x.bitwise_not()
}

pub fn IsNaN(x: Tensor) -> Tensor {
    x.isnan()
}

pub fn Add(a: Tensor, b: Tensor) -> Tensor {
    a + b
}

pub fn Sub(a: Tensor, b: Tensor) -> Tensor {
    a - b
}

pub fn Mul(a: Tensor, b: Tensor) -> Tensor {
    a * b
}

pub fn And(a: Tensor, b: Tensor) -> Tensor {
    a & b
}

pub fn Or(a: Tensor, b: Tensor) -> Tensor {
    a | b
}

pub fn Xor(a: Tensor, b: Tensor) -> Tensor {
    a ^ b
}

pub fn BitwiseAnd(a: Tensor, b: Tensor) -> Tensor {
    a & b
}

pub fn BitwiseOr(a: Tensor, b: Tensor) -> Tensor {
    a | b
}

pub fn BitwiseXor(a: Tensor, b: Tensor) -> Tensor {
    a ^ b
}

pub fn Equal(a: Tensor, b: Tensor) -> Tensor {
    a == b
}

pub fn Greater(a: Tensor, b: Tensor) -> Tensor {
    a > b
}

pub fn GreaterOrEqual(a: Tensor, b: Tensor) -> Tensor {
    a >= b
}

pub fn Less(a: Tensor, b: Tensor) -> Tensor {
    a < b
}

pub fn LessOrEqual(a: Tensor, b: Tensor) -> Tensor {
    a <= b
}

pub fn Div(a: Tensor, b: Tensor) -> Tensor {
    if a.dtype() == f32 {
        return a / b;
    }
    let (sizes, divisors) = (known(a), known(b));
    if sizes == None || is_constant(sizes) || divisors == None || divisors.len() > 1 || !is_proved(divisors[0] > 0) {
        return a.div(b, "trunc");
    }
    // Sizes round down and ONNX towards zero, which is the same wherever an exporter means a size.
    for size in sizes {
        assert!(size >= 0, "the size {size} is divided, so it cannot be negative");
    }
    size_vector(sizes.map(|size| size / divisors[0])).reshape(common_shape([a.shape(), b.shape()]))
}

pub fn Mod(a: Tensor, b: Tensor, #[default(0)] fmod: isize) -> Tensor {
    if fmod != 0 { a.fmod(b) } else { a.remainder(b) }
}

pub fn Pow(x: Tensor, y: Tensor) -> Tensor {
    if x.dtype() == f32 {
        return x.pow(y);
    }
    if y.dtype() == f32 {
        return if_else(y == y.floor(), x.pow(y).round(), x.pow(y)) as i32;
    }
    // Squaring is exact. Beyond 62, only the exponent's last bit can change a result that fits.
    let exponent = minimum(y.abs(), 62 + (y & 1));
    let base = if_else((y < 0) & (x.abs() != 1), 0, x as i32);
    (0..6).rev().fold(1, |power, bit| power * power * if_else((exponent >> bit) & 1 == 1, base, 1))
}

pub fn BitShift(x: Tensor, y: Tensor, direction: &str, element_type: &str) -> Tensor {
    check_option("direction", direction, ["LEFT", "RIGHT"]);
    if direction == "RIGHT" {
        x >> y
    } else if element_type == "int64" {
        x << y
    } else {
        cast(if_else((y >= 0) & (y < 32), (x as i32).wrapping_shl(y as i32), 0), x.dtype())
    }
}

pub fn Max(inputs: _) -> Tensor {
    inputs[1..].fold(inputs[0], maximum)
}

pub fn Min(inputs: _) -> Tensor {
    inputs[1..].fold(inputs[0], minimum)
}

pub fn Sum(inputs: _) -> Tensor {
    inputs[1..].fold(inputs[0], add)
}

pub fn Mean(inputs: _) -> Tensor {
    Sum(inputs) / inputs.len()
}

pub fn Where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor {
    if_else(condition, x, y)
}

pub fn Clip(input: Tensor, #[default(None)] min: _, #[default(None)] max: _) -> Tensor {
    let limits = [min, max].map(|limit| if limit == None { None } else { limit.reshape([]) });
    if min == None && max == None { input } else { input.clamp(limits[0], limits[1]) }
}

pub fn IsInf(x: Tensor, #[default(1)] detect_negative: isize, #[default(1)] detect_positive: isize) -> Tensor {
    (x.isneginf() & (detect_negative != 0)) | (x.isposinf() & (detect_positive != 0))
}

pub fn Celu(x: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    x.celu(alpha)
}

pub fn Elu(x: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    x.elu(alpha)
}

pub fn Selu(x: Tensor, #[default(1.6732632)] alpha: f32, #[default(1.050701)] gamma: f32) -> Tensor {
    gamma * x.elu(alpha)
}

pub fn Gelu(x: Tensor, #[default("none")] approximate: &str) -> Tensor {
    x.gelu(approximate)
}

pub fn GeGLU(a: Tensor, b: Tensor, #[default("none")] approximate: &str) -> Tensor {
    a.gelu(approximate) * b
}

pub fn Swish(x: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    x * (alpha * x).sigmoid()
}

pub fn SwiGLU(a: Tensor, b: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    Swish(a, alpha) * b
}

pub fn HardSigmoid(x: Tensor, #[default(0.2)] alpha: f32, #[default(0.5)] beta: f32) -> Tensor {
    (alpha * x + beta).clamp(0.0, 1.0)
}

pub fn HardSwish(x: Tensor) -> Tensor {
    x * HardSigmoid(x, 1.0 / 6.0)
}

pub fn LeakyRelu(x: Tensor, #[default(0.01)] alpha: f32) -> Tensor {
    x.leaky_relu(alpha)
}

pub fn PRelu(x: Tensor, slope: Tensor) -> Tensor {
    if_else(x > 0, x, x * slope)
}

pub fn ThresholdedRelu(x: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    if_else(x > alpha, x, 0.0)
}

pub fn Shrink(input: Tensor, #[default(0.0)] bias: f32, #[default(0.5)] lambd: f32) -> Tensor {
    cast(if_else(input < -lambd, input + bias, if_else(input > lambd, input - bias, 0.0)), input.dtype())
}
