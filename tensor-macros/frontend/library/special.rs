// The gamma function's relatives, the error function's, and a Bessel function. Each is built from its series, so its
// derivatives of every order follow.

// Beyond a half, `1 - erf` would cancel. There this sums an integral for it by the trapezoidal rule, less its pole.
pub fn erfc(input: Tensor) -> Tensor {
    let (is_far, step, pi) = (input > 0.5, 0.75, f32::consts::PI);
    let x = if_else(is_far, (input as f32).clamp(max = 12.0), 1.0);
    let terms = (1..7).fold(0.5 / (x * x), |sum, k| sum + exp(-square(k * step)) / (square(k * step) + x * x));
    let pole = if_else(x < pi / step, 2.0 / (x.clamp(max = 5.0) * (2.0 * pi / step)).expm1(), 0.0);
    if_else(is_far, (-x * x).exp() * x * terms * (2.0 * step / pi) - pole, 1.0 - input.erf())
}

// Winitzki's closed form is right to about three digits, and three of Newton's steps give the rest.
pub fn erfinv(input: Tensor) -> Tensor {
    let side = if_else(input < 0.0, -1.0, 1.0);
    let (is_end, pi) = (side * input == 1.0, f32::consts::PI);
    let y = if_else(is_end, 0.0, side * input);
    let log = (-y).log1p().detach() + y.log1p().detach();
    let middle = 2.0 / (pi * 0.147) + 0.5 * log;
    let guess = maximum((middle * middle - log / 0.147).sqrt() - middle, 0.0).sqrt();
    let root = (0..3)
        .fold(guess, |x, _| x + if_else(y < 0.5, y - x.erf(), x.erfc() - (1.0 - y)) * (x * x).exp() * (sqrt(pi) / 2.0));
    side * if_else(is_end, f32::INFINITY, root)
}

pub fn lgamma(input: Tensor) -> Tensor {
    let (x, is_reflected) = (input as f32, input < 0.0);
    let positive = if_else(is_reflected, 1.0 - x, x);
    // Stirling's series needs an argument of at least 4.
    let is_small = positive < 4.0;
    let (small, large) = (if_else(is_small, positive, 1.0), if_else(is_small, positive + 4.0, positive));
    let series = polynomial(1.0 / (large * large), [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0]) / large;
    let rising = if_else(is_small, small * (small + 1.0) * (small + 2.0) * (small + 3.0), 1.0);
    let value = (large - 0.5) * (large.log() - 1.0) + (0.5 * ln(f32::consts::TAU) - 0.5) + series - rising.log();
    let reflected = ln(f32::consts::PI) - sin_pi(if_else(is_reflected, x, 0.5)).abs().log() - value;
    let result = if_else(x.isinf(), f32::INFINITY, if_else(is_reflected, reflected, value));
    custom_gradient(if_else((x == 1.0) | (x == 2.0), 0.0, result), result)
}

pub fn mvlgamma(input: Tensor, p: usize) -> Tensor {
    assert!(p >= 1, "`p` is at least 1, not {p}");
    (0..p).fold(p * (p - 1) * ln(f32::consts::PI) / 4.0, |sum, j| sum + lgamma(input - 0.5 * j))
}

pub fn digamma(input: Tensor) -> Tensor {
    let (x, is_reflected) = (input as f32, input < 0.0);
    let positive = if_else(is_reflected, 1.0 - x, x);
    let large = positive + 5.0;
    let series = polynomial(1.0 / (large * large), [0.0, 1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0]);
    let value = (0..5).fold(large.log() - 0.5 / large - series, |sum, k| sum - 1.0 / (positive + k));
    let rest = if_else(is_reflected, x - x.round(), 0.25);
    let cotangent = if_else(rest == 0.0, f32::NAN, 1.0 / tan(rest * f32::consts::PI));
    if_else(is_reflected, value - f32::consts::PI * cotangent, value)
}

// The arguments are in the order of PyTorch's method, `input.polygamma(n)`.
pub fn polygamma(input: Tensor, n: usize) -> Tensor {
    assert!(n <= 16, "`polygamma` takes an `n` of up to 16, not {n}");
    if n == 0 {
        return input.digamma();
    }
    let (x, is_negative, sign) = (input as f32, input < 0.0, if n % 2 == 1 { 1.0 } else { -1.0 });
    // The terms below zero are those above it in a mirror.
    let (negative, zeta) = (if_else(is_negative, x, -0.5), |start| hurwitz_zeta(n + 1, start));
    let mirrored = if_else(is_negative, zeta(negative.floor() + 1.0 - negative) - zeta(1.0 - negative), 0.0);
    (1..n + 1).fold(sign, |factorial, k| factorial * k)
        * (zeta(if_else(is_negative, x - x.floor(), x)) + sign * mirrored)
}

// The sum of `(start + k)⁻ˢ` over all `k`. After some terms, Euler and Maclaurin's formula gives the rest.
fn hurwitz_zeta(s: usize, start: Tensor) -> Tensor {
    let (power, count) = (|base, exponent| (1..exponent).fold(base, |product, _| product * base), 5 + s / 2);
    let rising = |terms| (0..terms).fold(1.0, |product, k| product * (s + k));
    let step = 1.0 / (start + count);
    let series =
        polynomial(step * step, [rising(1) / 12.0, -rising(3) / 720.0, rising(5) / 30240.0, -rising(7) / 1209600.0]);
    let rest = power(step, s - 1) * (1.0 / (s - 1) + step * (0.5 + step * series));
    (0..count).rev().fold(rest, |sum, k| sum + power(1.0 / (start + k), s))
}

pub fn i0(input: Tensor) -> Tensor {
    let (x, is_near) = ((input as f32).abs(), (input as f32).abs() < 9.0);
    let (quarter, far) = (if_else(is_near, input, 0.0).square() / 4.0, if_else(is_near, 9.0, x.clamp(max = 100.0)));
    let near_zero = (1..19).rev().fold(1.0, |sum, k| 1.0 + sum * quarter * (1.0 / (k * k)));
    let series = (1..11).rev().fold(1.0, |sum, k| 1.0 + sum * (square(2.0 * k - 1.0) / (8.0 * k)) / far);
    let half = (0.5 * far).exp();
    if_else(is_near, near_zero, half * series * rsqrt(f32::consts::TAU * far) * half)
}
