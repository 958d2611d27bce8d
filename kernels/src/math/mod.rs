//! Elementwise functions on vectors. Stated errors are against the exact value, and are tested by
//! a sweep over the floats. Subnormal arguments and results count as zero.

mod integer;
#[cfg(test)]
mod tests;

pub use crate::lanes::splat_u32;
use crate::lanes::{from_fn, to_bits};
use crate::simd::Vector;
use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};
pub use integer::*;
#[cfg(target_os = "none")]
use num_traits::Float;

/// Adding this rounds a float of modest size to an integer, which lands in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

#[inline]
pub(crate) fn round_ties_even(x: f32) -> f32 {
    #[cfg(target_os = "none")]
    return libm::rintf(x);
    #[cfg(not(target_os = "none"))]
    x.round_ties_even()
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn neg<V: Vector>(x: V) -> V {
    x.xor_bits(V::splat(-0.0))
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn abs<V: Vector>(x: V) -> V {
    x.and_bits(splat_u32(0x7fff_ffff))
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn relu<V: Vector>(x: V) -> V {
    x.at_least(V::splat(0.0))
}

/// The result is NaN if either operand is.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn maximum<V: Vector>(a: V, b: V) -> V {
    V::select(b.eq(b), a.at_least(b), b)
}

/// The result is NaN if either operand is.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn minimum<V: Vector>(a: V, b: V) -> V {
    V::select(b.eq(b), a.at_most(b), b)
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn le_u32<V: Vector>(a: V, b: V) -> V::Mask {
    a.min_u32(b).eq_u32(a)
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn lt_u32<V: Vector>(a: V, b: V) -> V::Mask {
    V::not(le_u32(b, a))
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn u32_to_f32<V: Vector>(x: V) -> V {
    // Both halves convert exactly, so the sum is the only rounding.
    x.shift_right(16).signed_to_f32().mul_add(V::splat(65536.0), x.and_bits(splat_u32(0xffff)).signed_to_f32())
}

/// Truncates and saturates, as `as u32` does.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn f32_to_u32<V: Vector>(x: V) -> V {
    let lanes = to_bits(x);
    from_fn(V::LANES, |lane| f32::from_bits(lanes[lane as usize]) as u32)
}

/// Within 2 ULP. Results below 1.7e-38 are zero.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn exp<V: Vector>(x: V) -> V {
    let (half_power, rest) = split_exponential(x);
    rest.mul_add(V::splat(2.0), V::splat(2.0)) * half_power
}

/// `exp` in two thirds of the operations, for `x` of at most 0. It is within 3 ULP, and exactly 1 at 0.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn exp_of_nonpositive<V: Vector>(x: V) -> V {
    const MINIMAX: [f32; 6] = [8.290_26e-3, 4.189_823e-2, 1.666_763_9e-1, 4.999_914_8e-1, 9.999_997e-1, 1.0];
    let (power, r) = reduce_by_ln_2(x.at_least(V::splat(-88.0)), 0);
    polynomial(r, MINIMAX) * power
}

/// Within 3 ULP.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn expm1<V: Vector>(x: V) -> V {
    let (half_power, rest) = split_exponential(x);
    // Halving a tiny result would flush it to zero.
    let large = half_power.mul_add(rest, half_power - V::splat(0.5)) * V::splat(2.0);
    V::select(half_power.eq(V::splat(0.5)), rest, large)
}

/// Gives `(h, q)` with `exp(x) = 2h (1 + q)`. Halving the power of two keeps it finite at the top.
#[cfg_attr(not(unoptimised), inline(always))]
fn split_exponential<V: Vector>(x: V) -> (V, V) {
    let (half_power, r) = reduce_by_ln_2(x.at_least(V::splat(-87.5)).at_most(V::splat(88.9)), -1);
    let series = polynomial(r, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    (half_power, series.mul_add(r * r, r))
}

/// For `x = n ln 2 + r` with the least `r`, gives `2^(n + offset)` and `r`. The power is zero at an exponent of -127.
#[cfg_attr(not(unoptimised), inline(always))]
fn reduce_by_ln_2<V: Vector>(x: V, offset: i8) -> (V, V) {
    let biased = V::splat(ROUNDER + 127.0 + f32::from(offset));
    let shifted = x.mul_add(V::splat(LOG2_E), biased);
    let n = shifted - biased;
    (shifted.shift_left(23), n.mul_add(V::splat(-LN_2_PARTS[1]), n.mul_add(V::splat(-LN_2_PARTS[0]), x)))
}

/// Within 4 ULP.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn sigmoid<V: Vector>(x: V) -> V {
    V::splat(1.0) / (V::splat(1.0) + exp(neg(x)))
}

/// Within 4 ULP.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn tanh<V: Vector>(x: V) -> V {
    let magnitude = abs(x).at_most(V::splat(10.0));
    let (half_power, rest) = split_exponential(magnitude + magnitude);
    let half_grown = half_power.mul_add(rest, half_power - V::splat(0.5));
    (half_grown / (half_grown + V::splat(1.0))).xor_bits(x.and_bits(V::splat(-0.0)))
}

/// Within 8 ULP, never beyond ±1, and exactly ±1 from ±4 outwards.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn erf<V: Vector>(x: V) -> V {
    const NUMERATOR: [f32; 7] =
        [2.726_142_3e-10, -2.770_681_5e-8, 2.101_024e-6, 5.692_506_4e-5, 7.349_906e-4, 2.954_6e-3, 1.609_603_3e-2];
    const DENOMINATOR: [f32; 5] = [1.456_607_2e-5, 2.133_740_6e-4, 1.682_827e-3, 7.373_329e-3, 1.426_473_9e-2];
    let magnitude = abs(x);
    let square = x * x;
    let inner = magnitude * (polynomial(square, NUMERATOR) / polynomial(square, DENOMINATOR));
    let one = V::splat(1.0);
    V::select(V::splat(4.0).le(magnitude), one, inner.at_most(one)).xor_bits(x.and_bits(V::splat(-0.0)))
}

/// Within 2 ULP.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn log<V: Vector>(x: V) -> V {
    // x = 2^exponent (1 + f), with 1 + f between the roots of a half and of two.
    let lowest = FRAC_1_SQRT_2.to_bits();
    let rebased = x.add_u32(splat_u32(1f32.to_bits() - lowest));
    let exponent = rebased.shift_right(23).signed_to_f32() - V::splat(127.0);
    let f = rebased.and_bits(splat_u32(0x007f_ffff)).add_u32(splat_u32(lowest)) - V::splat(1.0);
    // log(1 + f) = 2 atanh(s) = f - s (f - tail).
    let s = f / (f + V::splat(2.0));
    let tail = polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]) * (s * s);
    let small = s.mul_add(tail - f, exponent * V::splat(LN_2_PARTS[1])) + f;
    let finite = exponent.mul_add(V::splat(LN_2_PARTS[0]), small);

    let tiny = V::splat(f32::MIN_POSITIVE);
    let outside = V::select(abs(x).lt(tiny), V::splat(f32::NEG_INFINITY), V::splat(f32::NAN));
    V::select(tiny.le(x), V::select(x.eq(V::splat(f32::INFINITY)), x, finite), outside)
}

/// Within 3 ULP.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn log1p<V: Vector>(x: V) -> V {
    let sum = x + V::splat(1.0);
    // What rounding the sum lost, times the slope. It is NaN only where the logarithm is not finite.
    let correction = (x - (sum - V::splat(1.0))) / sum;
    log(sum) + V::select(correction.eq(correction), correction, V::splat(0.0))
}

/// Within 1.5e-7 absolutely.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn sin<V: Vector>(x: V) -> V {
    shifted_sine(x, 0, f32::sin)
}

/// Within 1.5e-7 absolutely.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn cos<V: Vector>(x: V) -> V {
    shifted_sine(x, 1, f32::cos)
}

#[cfg_attr(not(unoptimised), inline(always))]
fn shifted_sine<V: Vector>(x: V, quarter_turns: u32, scalar: fn(f32) -> f32) -> V {
    const HALF_PI_PARTS: [f32; 3] = [201.0 / 128.0, 4.837_513e-4, 7.549_79e-8];
    let shifted = x.mul_add(V::splat(FRAC_2_PI), V::splat(ROUNDER));
    let turns = shifted - V::splat(ROUNDER);
    let mut r = x;
    for part in HALF_PI_PARTS {
        r = turns.mul_add(V::splat(-part), r);
    }
    let square = r * r;
    let sine = polynomial(square, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0]).mul_add(square * r, r);
    let cosine = polynomial(square, [-1.0 / 3_628_800.0, 1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let quadrant = shifted.add_u32(splat_u32(quarter_turns));
    let even = quadrant.and_bits(splat_u32(1)).eq_u32(splat_u32(0));
    let near = V::select(even, sine, cosine).xor_bits(quadrant.and_bits(splat_u32(2)).shift_left(30));

    // Beyond this the three parts of π/2 no longer multiply exactly.
    let far = V::splat(8192.0).lt(abs(x));
    if !V::any(far) {
        return near;
    }
    let lanes = to_bits(x);
    V::select(far, from_fn(V::LANES, |lane| scalar(f32::from_bits(lanes[lane as usize])).to_bits()), near)
}

/// Rust's `%`, a lane at a time. It is exact in `f64` while the quotient is small, which spares the general loop.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn fmod<V: Vector>(dividend: V, divisor: V) -> V {
    let (dividend, divisor) = (to_bits(dividend), to_bits(divisor));
    from_fn(V::LANES, |lane| {
        let (x, y) = (f32::from_bits(dividend[lane as usize]), f32::from_bits(divisor[lane as usize]));
        let quotient = f64::from(x) / f64::from(y);
        let is_small = quotient.abs() < 16_777_216.0 && y.is_finite();
        let rest = if is_small { (f64::from(x) - f64::from(quotient as i32) * f64::from(y)) as f32 } else { x % y };
        rest.copysign(x).to_bits()
    })
}

/// The standard library's `powf`, a lane at a time.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn pow<V: Vector>(base: V, exponent: V) -> V {
    let (base, exponent) = (to_bits(base), to_bits(exponent));
    from_fn(V::LANES, |lane| {
        f32::from_bits(base[lane as usize]).powf(f32::from_bits(exponent[lane as usize])).to_bits()
    })
}

/// `a * b / divisor` of `u32`s, rounded down, with a product that does not wrap. It works a lane at a time.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn mul_div<V: Vector>(a: V, b: V, divisor: V) -> V {
    let (a, b, divisor) = (to_bits(a), to_bits(b), to_bits(divisor));
    from_fn(V::LANES, |lane| {
        let lane = lane as usize;
        (u64::from(a[lane]) * u64::from(b[lane]) / u64::from(divisor[lane].max(1))) as u32
    })
}

/// A float in `[0, 1)` that depends on two key words and a position, all `u32`.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn uniform<V: Vector>(first_key: V, second_key: V, position: V) -> V {
    let bits = scramble(scramble(position.add_u32(first_key)).xor_bits(second_key));
    bits.shift_right(8).signed_to_f32() * V::splat(1.0 / 16_777_216.0)
}

/// A bijection in which every input bit flips every output bit about half the time.
#[cfg_attr(not(unoptimised), inline(always))]
fn scramble<V: Vector>(x: V) -> V {
    let x = x.xor_bits(x.shift_right(16)).mul_u32(splat_u32(0x7feb_352d));
    let x = x.xor_bits(x.shift_right(15)).mul_u32(splat_u32(0x846c_a68b));
    x.xor_bits(x.shift_right(16))
}

/// Coefficients run from the highest power down.
#[cfg_attr(not(unoptimised), inline(always))]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}
