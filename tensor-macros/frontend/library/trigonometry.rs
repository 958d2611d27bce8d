// The tangent, and the inverses of the circular and hyperbolic functions.

pub fn tan(input: _) -> Tensor {
    input.sin() / input.cos()
}

pub fn atan(input: _) -> Tensor {
    atan2(input, 1.0)
}

pub fn asin(input: _) -> Tensor {
    atan2(input, other_leg(input as f32))
}

pub fn acos(input: _) -> Tensor {
    atan2(other_leg(input as f32), input)
}

// The square root of `1 - leg²`, which does not cancel near 1.
fn other_leg(leg: _) -> _ {
    custom_gradient((1.0 - leg) * (1.0 + leg), 1.0 - leg * leg).sqrt()
}

// The smaller side is divided by the larger. Halving that angle twice leaves a tangent whose series is short.
pub fn atan2(input: _, other: _) -> Tensor {
    let (y, x, pi) = (input as f32, other as f32, f32::consts::PI);
    let is_steep = y.abs() > x.abs();
    let (near, far) = (if_else(is_steep, x, y), if_else(is_steep, y, x));
    let is_plain = (far != 0.0) & (far.abs() != f32::INFINITY);
    let limit = if_else(near.abs() == f32::INFINITY, near.sign() * far.sign(), near * 0.0);
    let slope = if_else(is_plain, if_else(is_plain, near, 0.0) / if_else(is_plain, far, 1.0), limit.detach());
    let quarter = (0..2).fold(slope, |tangent, _| tangent / (1.0 + (1.0 + tangent * tangent).sqrt()));
    let angle = 4.0 * quarter * polynomial(-quarter * quarter, (0..5).map(|term| 1.0 / (2 * term + 1)));
    let half_turn = if_else(signbit(y), -pi, pi);
    if_else(is_steep, 0.5 * half_turn - angle, if_else(signbit(x), half_turn + angle, angle))
}

// The coefficients start with the constant.
fn polynomial(x: _, coefficients: _) -> _ {
    coefficients[..-1].rev().fold(coefficients[-1], |sum, coefficient| sum * x + coefficient)
}

pub fn asinh(input: _) -> Tensor {
    let side = if_else(input < 0.0, -1.0, 1.0);
    side * area(side * input, |x| x + x * x / (1.0 + (1.0 + x * x).sqrt()))
}

pub fn acosh(input: _) -> Tensor {
    area(input as f32, |x| x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt())
}

// Gives `log1p(excess(x))`. For a large `x` that is `log(2 * x)`, which needs no square.
fn area(x: _, excess: _) -> Tensor {
    let is_large = x > 1e4;
    if_else(is_large, if_else(is_large, x, 1.0).log() + f32::consts::LN_2, excess(if_else(is_large, 2.0, x)).log1p())
}

pub fn atanh(input: _) -> Tensor {
    0.5 * (input.log1p() - (-(input as f32)).log1p())
}

pub fn hypot(input: _, other: _) -> Tensor {
    let (a, b) = (input as f32, other as f32);
    // Scaling by a power of two keeps the squares in range.
    let larger = maximum(a.abs(), b.abs());
    let scale = if_else(larger > 1e15, pow(0.5, 70), if_else(larger < 1e-15, pow(2.0, 90), 1.0));
    if_else(a.isinf() | b.isinf(), f32::INFINITY, root((a * scale).square() + (b * scale).square(), 2.0) / scale)
}

pub fn sinc(input: Tensor) -> Tensor {
    let (angle, is_small) = (input * f32::consts::PI, (input as f32).abs() < 0.1);
    let near_zero = polynomial(-if_else(is_small, angle, 0.0).square(), [1.0, 1.0 / 6.0, 1.0 / 120.0, 1.0 / 5040.0]);
    if_else(is_small, near_zero, sin_pi(input as f32) / if_else(is_small, 1.0, angle))
}

// The sine of `π * turns`. The nearest whole number is taken out exactly.
fn sin_pi(turns: Tensor) -> Tensor {
    let whole = turns.round();
    ((turns - whole) * f32::consts::PI).sin() * if_else((whole * 0.5).floor() * 2.0 == whole, 1.0, -1.0)
}

pub fn deg2rad(input: _) -> Tensor {
    input * (f32::consts::PI / 180.0)
}

pub fn rad2deg(input: _) -> Tensor {
    input * (180.0 / f32::consts::PI)
}
