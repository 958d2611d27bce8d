// Elementwise operations that are not primitives. Where a branch could overflow, its input is
// replaced as well, so that the unused side puts no NaN into the gradient.

pub fn add(input: _, other: _, #[default(1)] alpha: _) -> Tensor {
    input + if is_proved(alpha == 1) { other } else { alpha * other }
}

pub fn sub(input: _, other: _, #[default(1)] alpha: _) -> Tensor {
    input - if is_proved(alpha == 1) { other } else { alpha * other }
}

pub fn gt(input: _, other: _) -> Tensor {
    lt(other, input)
}

pub fn ge(input: _, other: _) -> Tensor {
    le(other, input)
}

pub fn ne(input: _, other: _) -> Tensor {
    !eq(input, other)
}

pub fn bitwise_not(input: _) -> Tensor {
    assert!(is_integer(input) || input.dtype() != f32, "`bitwise_not` takes integers or bools, not f32");
    if is_integer(input) || input.dtype() == u32 || input.dtype() == i32 {
        return -1 - input;
    }
    if input.dtype() == bool { logical_not(input) } else { input ^ u8::MAX }
}

pub fn isnan(input: Tensor) -> Tensor {
    input != input
}

pub fn isfinite(input: Tensor) -> Tensor {
    (input as f32).abs() < f32::INFINITY
}

pub fn square(input: _) -> Tensor {
    input * input
}

pub fn reciprocal(input: _) -> Tensor {
    1.0 / input
}

pub fn rsqrt(input: _) -> Tensor {
    1.0 / input.sqrt()
}

pub fn round(input: _, #[default(0)] decimals: isize) -> Tensor {
    let scale = pow(10.0, decimals.abs());
    if decimals == 0 {
        primitive::round(input)
    } else if decimals > 0 {
        primitive::round(input * scale) / scale
    } else {
        primitive::round(input / scale) * scale
    }
}

pub fn sign(input: Tensor) -> Tensor {
    if input.dtype() == i32 {
        return if_else(input < 0, -1, input > 0);
    }
    if input.dtype() != f32 {
        return cast(input > 0, input.dtype());
    }
    // `floor` keeps the input on the gradient's path, with derivative zero.
    if_else(input > 0.0, 1.0, if_else(input < 0.0, -1.0, if_else(input == 0.0, input.floor(), 0.0)))
}

pub fn clamp(input: _, #[default(None)] min: _, #[default(None)] max: _) -> Tensor {
    assert!(min != None || max != None, "`clamp` needs `min` or `max`");
    // At a tie, a scalar bound stops the gradient and a tensor shares it, as in PyTorch.
    let mut clamped = input;
    if min != None {
        clamped = if min.dim() == 0 { bounded(clamped, maximum, clamped <= min, min) } else { maximum(clamped, min) };
    }
    if max != None {
        clamped = if max.dim() == 0 { bounded(clamped, minimum, clamped >= max, max) } else { minimum(clamped, max) };
    }
    clamped
}

// The extreme of two floats takes one instruction, and a comparison with a choice takes two.
fn bounded(input: _, extreme: _, is_beyond: _, bound: _) -> _ {
    let chosen = if_else(is_beyond, bound, input);
    if is_integer(chosen) || chosen.dtype() != f32 { chosen } else { custom_gradient(extreme(input, bound), chosen) }
}

pub fn masked_fill(input: Tensor, mask: Tensor, value: _) -> Tensor {
    assert!(mask.dtype() == bool, "`mask` holds bools, not {}; compare it, as in `mask == 0`", mask.dtype());
    let filled = if_else(mask.expand(input.shape()), filler(value, input), input);
    // A `u32` stands for a signed type, so it takes a negative value by becoming one.
    if input.dtype() == u32 && filled.dtype() == i32 { filled } else { cast(filled, input.dtype()) }
}

// A float that fills integers is cut to one first, so that they are not rounded to floats.
fn filler(value: _, input: Tensor) -> _ {
    if is_integer(value) || value.dtype() != f32 || (input.dtype() != u32 && input.dtype() != i32) {
        return value;
    }
    if is_proved(value >= 0.0) { value as u32 } else { value as i32 }
}

// Gives `term`, which has `option` as a factor. An option of zero gives zero, even where the term would be a NaN.
fn unless_zero(option: _, term: _) -> _ {
    if is_proved(option != 0.0) { term } else { custom_gradient(if_else(option == 0.0, 0.0, term), term) }
}

pub fn addcmul(input: _, tensor1: _, tensor2: _, #[default(1.0)] value: f32) -> Tensor {
    input + unless_zero(value, value * tensor1 * tensor2)
}

pub fn addcdiv(input: _, tensor1: _, tensor2: _, #[default(1.0)] value: f32) -> Tensor {
    input + unless_zero(value, value * tensor1 / tensor2)
}

// The result is measured from the nearer end, so that a weight of 1 gives `end` exactly. Equal infinities have no gap.
pub fn lerp(input: _, end: _, weight: _) -> Tensor {
    let (gap, is_near) = (end as f32 - input, weight.abs() < 0.5);
    let share = if_else(is_near, weight, weight - 1.0);
    let way = unless_zero(share, share * custom_gradient(if_else(input == end, 0, gap), gap));
    if_else(is_near, input, end) + way
}

// `lerp` for state, which may hold masks: an infinity that has a share in the result stays one.
fn blended(start: Tensor, end: Tensor, weight: f32) -> Tensor {
    if_else((end - start).isfinite() | (start == end), lerp(start, end, weight), mixed(start, end, weight))
}

fn mixed(start: Tensor, end: Tensor, share: f32) -> Tensor {
    unless_zero(1.0 - share, (1.0 - share) * start) + unless_zero(share, share * end)
}

pub fn leaky_relu(input: Tensor, #[default(0.01)] negative_slope: f32) -> Tensor {
    let slanted = input * negative_slope;
    if is_proved(negative_slope != 0.0) {
        return if_else(input > 0.0, input, slanted);
    }
    if_else(input <= 0.0, unless_zero(negative_slope, slanted), input)
}

pub fn prelu(input: Tensor, weight: Tensor) -> Tensor {
    let slope =
        if is_proved(weight.numel() == 1) { weight.reshape([]) } else { per_channel(weight, input, 1, "weight") };
    if_else(input > 0.0, input, input as f32 * slope)
}

pub fn elu(input: Tensor, #[default(1.0)] alpha: f32) -> Tensor {
    let positive = input > 0.0;
    if_else(positive, input, alpha * if_else(positive, 0.0, input).expm1())
}

pub fn gelu(input: Tensor, #[default("none")] approximate: &str) -> Tensor {
    check_option("approximate", approximate, ["none", "tanh"]);
    let odd = if approximate == "tanh" {
        tanh(sqrt(2.0 / f32::consts::PI) * (input + 0.044715 * input.pow(3)))
    } else {
        erf(input * sqrt(0.5))
    };
    0.5 * input * (1.0 + odd)
}

pub fn silu(input: Tensor) -> Tensor {
    input * input.sigmoid()
}

pub fn softplus(input: Tensor, #[default(1.0)] beta: f32, #[default(20.0)] threshold: f32) -> Tensor {
    let scaled = input * beta;
    let is_linear = scaled > threshold;
    if_else(is_linear, input, if_else(is_linear, 0.0, scaled).exp().log1p() / beta)
}

pub fn hardsigmoid(input: Tensor) -> Tensor {
    if_else(input <= -3.0, 0.0, if_else(input >= 3.0, 1.0, (input + 3.0) / 6.0))
}

pub fn hardswish(input: Tensor) -> Tensor {
    input * input.hardsigmoid()
}

pub fn dropout(input: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    keyed_dropout(input, p, training, None)
}

// The key is from `rand_key`, or `None` for a new one.
fn keyed_dropout(input: Tensor, p: f32, training: bool, key: _) -> Tensor {
    if is_constant(p) {
        assert!(0.0 <= p && p <= 1.0, "a dropout probability is from 0 to 1, not {p}");
    } else {
        check(0.0 <= p && p <= 1.0, "a dropout probability must be from 0 to 1");
    }
    if !training || (is_constant(p) && p == 0.0) {
        return input;
    }
    // One digit would round a small probability up to a multiple of 6e-8.
    let [first, second] = rand_digits(input.shape(), key);
    let is_kept = if is_proved(p >= 1e-3) { first >= p } else { second * rand_step() >= p - first };
    unless_zero(1.0 - p, input * is_kept * if_else(p < 1.0, 1.0 / (1.0 - p), 0.0))
}
