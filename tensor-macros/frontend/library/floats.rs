// Rounding, signs, and values that are not finite.

pub fn ceil(input: _) -> Tensor {
    if are_whole(input, input) { input } else { -(-input).floor() }
}

pub fn trunc(input: _) -> Tensor {
    if_else(input < 0, input.ceil(), input.floor())
}

pub fn frac(input: _) -> Tensor {
    input - input.trunc()
}

// The sign of a NaN is not seen.
pub fn signbit(input: _) -> Tensor {
    (input < 0) | ((input == 0) & (1.0 / input < 0.0))
}

pub fn copysign(input: _, other: _) -> Tensor {
    (input as f32).abs() * if_else(signbit(other), -1.0, 1.0)
}

pub fn isinf(input: Tensor) -> Tensor {
    (input as f32).abs() == f32::INFINITY
}

pub fn isposinf(input: Tensor) -> Tensor {
    input as f32 == f32::INFINITY
}

pub fn isneginf(input: Tensor) -> Tensor {
    input as f32 == f32::NEG_INFINITY
}

pub fn nan_to_num(
    input: Tensor,
    #[default(0.0)] nan: f32,
    #[default(f32::MAX)] posinf: f32,
    #[default(f32::MIN)] neginf: f32,
) -> Tensor {
    if input.dtype() != f32 {
        return input;
    }
    if_else(input.isnan(), nan, if_else(input.isposinf(), posinf, if_else(input.isneginf(), neginf, input)))
}

pub fn isclose(
    input: Tensor,
    other: Tensor,
    #[default(1e-5)] rtol: f32,
    #[default(1e-8)] atol: f32,
    #[default(false)] equal_nan: bool,
) -> Tensor {
    let gap = (input as f32 - other).abs();
    let is_close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * (other as f32).abs()));
    if equal_nan { is_close | (input.isnan() & other.isnan()) } else { is_close }
}

pub fn fmax(input: Tensor, other: Tensor) -> Tensor {
    if_else((input >= other) | other.isnan(), input, other)
}

pub fn fmin(input: Tensor, other: Tensor) -> Tensor {
    if_else((input <= other) | other.isnan(), input, other)
}

pub fn clamp_min(input: _, min: _) -> Tensor {
    input.clamp(min = min)
}

pub fn clamp_max(input: _, max: _) -> Tensor {
    input.clamp(max = max)
}

pub fn heaviside(input: Tensor, values: Tensor) -> Tensor {
    if_else(input == 0, values, cast(input > 0, input.dtype()))
}

pub fn logical_xor(input: Tensor, other: Tensor) -> Tensor {
    (input as bool) ^ (other as bool)
}
