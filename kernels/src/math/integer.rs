//! Elementwise functions on lanes that hold integers, and conversions from floats. Every input has a result.

use crate::lanes::{from_fn, splat_u32, to_bits};
use crate::simd::Vector;

/// Flipping this bit turns the order of `i32`s into that of `u32`s.
const SIGN: u32 = 1 << 31;

#[cfg_attr(not(unoptimised), inline(always))]
pub fn le_i32<V: Vector>(a: V, b: V) -> V::Mask {
    super::le_u32(a.xor_bits(splat_u32(SIGN)), b.xor_bits(splat_u32(SIGN)))
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn lt_i32<V: Vector>(a: V, b: V) -> V::Mask {
    V::not(le_i32(b, a))
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn maximum_i32<V: Vector>(a: V, b: V) -> V {
    V::select(le_i32(a, b), b, a)
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn minimum_i32<V: Vector>(a: V, b: V) -> V {
    V::select(le_i32(a, b), a, b)
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn bitwise_or<V: Vector>(a: V, b: V) -> V {
    a.xor_bits(b).xor_bits(a.and_bits(b))
}

/// Declares functions that work a lane at a time, since not every instruction set has them.
macro_rules! by_lane {
    ($($(#[$doc:meta])* $name:ident: $type:ident = |$a:ident, $b:ident| $result:expr;)*) => {$(
        $(#[$doc])*
        #[cfg_attr(not(unoptimised), inline(always))]
        pub fn $name<V: Vector>(left: V, right: V) -> V {
            let (left, right) = (to_bits(left), to_bits(right));
            from_fn(V::LANES, |lane| {
                let ($a, $b) = (left[lane as usize] as $type, right[lane as usize] as $type);
                let result: $type = $result;
                result as u32
            })
        }
    )*};
}

by_lane! {
    /// A shift by a negative amount, or by 32 or more, moves every bit out.
    bitwise_left_shift: u32 = |a, amount| a.unbounded_shl(amount);
    bitwise_right_shift_u32: u32 = |a, amount| a.unbounded_shr(amount);
    bitwise_right_shift_i32: i32 = |a, amount| a.unbounded_shr(amount as u32);
    /// A divisor of zero gives zero. A guard fails such a call, but lanes beyond a row's end hold zeros too.
    quotient_u32: u32 = |a, b| a.checked_div(b).unwrap_or(0);
    quotient_i32: i32 = |a, b| if b == 0 { 0 } else { a.wrapping_div(b) };
    fmod_u32: u32 = |a, b| a.checked_rem(b).unwrap_or(0);
    fmod_i32: i32 = |a, b| a.checked_rem(b).unwrap_or(0);
}

/// Truncates and saturates, as `as i32` does.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn f32_to_i32<V: Vector>(x: V) -> V {
    x.truncate()
}

/// The nearest `bf16`, with ties to even, as an `f32`. A NaN stays one.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn round_to_bf16<V: Vector>(x: V) -> V {
    let half = x.shift_right(16).and_bits(splat_u32(1)).add_u32(splat_u32(0x7fff));
    V::select(x.eq(x), x.add_u32(half).and_bits(splat_u32(0xffff_0000)), V::splat(f32::NAN))
}
