// Relatives of `exp` and `log`, whose usual formulas cancel, overflow early or miss whole numbers.

pub fn sinh(input: _) -> Tensor {
    let (rising, falling) = ((input / 2.0).expm1(), (input / -2.0).expm1());
    (rising - falling) * (1.0 + (rising + falling) / 2.0)
}

pub fn cosh(input: _) -> Tensor {
    let gap = (input / 2.0).expm1() - (input / -2.0).expm1();
    1.0 + gap * (gap / 2.0)
}

pub fn exp2(input: _) -> Tensor {
    let exponent = input as f32;
    let (power, whole) = nearest_power(2.0, exponent, 127.0);
    let rest = ((exponent - whole) * ln(2.0)).exp();
    if_else(exponent < 0.0, rest / power, rest * power)
}

pub fn log2(input: _) -> Tensor {
    logarithm(input, 2.0, 127.0)
}

pub fn log10(input: _) -> Tensor {
    logarithm(input, 10.0, 38.0)
}

// The nearest power of the base is divided out first, so that a power's own logarithm is a whole number.
fn logarithm(input: _, base: f32, limit: f32) -> Tensor {
    let (power, whole) = nearest_power(base, input.log() / ln(base), limit);
    whole + if_else(whole < 0.0, input * power, input / power).log() / ln(base)
}

// Rounds `exponent` to a whole number within `limit`. Gives `base` to the power of its magnitude, and the number
// itself. Both come from comparisons alone, so no gradient passes through them.
fn nearest_power(base: f32, exponent: _, limit: f32) -> _ {
    let wanted = minimum(exponent.abs() + 0.5, limit);
    let steps = [64.0, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0];
    let (power, whole) = steps[if limit < 64.0 { 1 } else { 0 }..].fold((1.0, 0.0), |(power, whole), step| {
        let fits = whole + step <= wanted;
        (power * if_else(fits, pow(base, step), 1.0), whole + if_else(fits, step, 0.0))
    });
    (power, if_else(exponent < 0.0, -whole, whole))
}

pub fn ldexp(input: _, other: _) -> Tensor {
    input * exp2(other)
}

pub fn logaddexp(input: Tensor, other: Tensor) -> Tensor {
    let (a, b) = (input as f32, other as f32);
    // Equal infinities have no gap.
    let (is_first, gap) = (a >= b, if_else(a.isinf() & (a == b), 0.0, a - b));
    if_else(is_first, a, b) + if_else(is_first, -gap, gap).exp().log1p()
}

pub fn logaddexp2(input: Tensor, other: Tensor) -> Tensor {
    logaddexp(input * f32::consts::LN_2, other * f32::consts::LN_2) / f32::consts::LN_2
}

pub fn xlogy(input: Tensor, other: Tensor) -> Tensor {
    input * if_else((input == 0.0) & ((other <= 0.0) | other.isinf()), 1.0, other).log()
}

pub fn logit(input: Tensor, #[default(None)] eps: _) -> Tensor {
    let mut p = input as f32;
    if eps != None {
        p = if_else(p < eps, eps, if_else(p > 1.0 - eps, 1.0 - eps, p));
    }
    (p / (1.0 - p)).log()
}
