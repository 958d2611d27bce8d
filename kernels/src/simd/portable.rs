use super::Vector;
use crate::math;
use core::array::from_fn;
#[cfg(target_os = "none")]
use num_traits::Float;

/// Plain arrays, for the compiler to vectorise. With other parameters, it emulates the shape of
/// an instruction set that the machine lacks.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable<const N: usize = 4, const ACCUMULATORS: usize = ROWS>([f32; N]);

/// A microcontroller's 32 scalar registers hold one row of a panel.
const ROWS: usize = if crate::IS_EMBEDDED { 1 } else { 3 };

/// Writes methods from their value in lane `i`.
macro_rules! lanewise {
    ($i:ident; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $wrap:expr, $lane:expr;)*) => {
        $(#[inline] fn $name($($argument: $type),*) -> $result { $wrap(from_fn(|$i| $lane)) })*
    };
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {
        $(impl<const N: usize, const A: usize> core::ops::$trait for Portable<N, A> {
            type Output = Self;
            lanewise! { i; fn $method(self: Self, other: Self) -> Self = Self, self.0[i].$method(other.0[i]); }
        })*
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<const N: usize, const A: usize> Portable<N, A> {
    #[inline]
    fn bits(self, lane: usize) -> u32 {
        self.0[lane].to_bits()
    }

    #[inline]
    fn from_bits(bits: [u32; N]) -> Self {
        Self(bits.map(f32::from_bits))
    }

    #[inline]
    fn mask(truths: [bool; N]) -> [u32; N] {
        truths.map(|truth| u32::from(truth).wrapping_neg())
    }
}

impl<const N: usize, const A: usize> Vector for Portable<N, A> {
    type Mask = [u32; N];
    type Interleaved = Self;
    const LANES: usize = N;
    const ACCUMULATORS: usize = A;

    lanewise! { i;
        fn mul_add(self: Self, factor: Self, addend: Self) -> Self = Self, self.0[i] * factor.0[i] + addend.0[i];
        fn sqrt(self: Self) -> Self = Self, f32::sqrt(self.0[i]);
        fn floor(self: Self) -> Self = Self, f32::floor(self.0[i]);
        fn round(self: Self) -> Self = Self, math::round_ties_even(self.0[i]);
        fn at_least(self: Self, bound: Self) -> Self = Self, if bound.0[i] > self.0[i] { bound.0[i] } else { self.0[i] };
        fn at_most(self: Self, bound: Self) -> Self = Self, if bound.0[i] < self.0[i] { bound.0[i] } else { self.0[i] };

        fn eq(self: Self, other: Self) -> [u32; N] = Self::mask, self.0[i] == other.0[i];
        fn lt(self: Self, other: Self) -> [u32; N] = Self::mask, self.0[i] < other.0[i];
        fn le(self: Self, other: Self) -> [u32; N] = Self::mask, self.0[i] <= other.0[i];
        fn select(mask: [u32; N], yes: Self, no: Self) -> Self = Self::from_bits, yes.bits(i) & mask[i] | no.bits(i) & !mask[i];
        fn both(a: [u32; N], b: [u32; N]) -> [u32; N] = core::convert::identity, a[i] & b[i];
        fn either(a: [u32; N], b: [u32; N]) -> [u32; N] = core::convert::identity, a[i] | b[i];
        fn not(mask: [u32; N]) -> [u32; N] = core::convert::identity, !mask[i];

        fn and_bits(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i) & other.bits(i);
        fn xor_bits(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i) ^ other.bits(i);
        fn shift_left(self: Self, bits: i32) -> Self = Self::from_bits, self.bits(i) << bits;
        fn shift_right(self: Self, bits: i32) -> Self = Self::from_bits, self.bits(i) >> bits;
        fn add_u32(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i).wrapping_add(other.bits(i));
        fn sub_u32(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i).wrapping_sub(other.bits(i));
        fn mul_u32(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i).wrapping_mul(other.bits(i));
        fn max_u32(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i).max(other.bits(i));
        fn min_u32(self: Self, other: Self) -> Self = Self::from_bits, self.bits(i).min(other.bits(i));
        fn eq_u32(self: Self, other: Self) -> [u32; N] = Self::mask, self.bits(i) == other.bits(i);
        fn signed_to_f32(self: Self) -> Self = Self, self.bits(i) as i32 as f32;
        fn truncate(self: Self) -> Self = Self::from_bits, self.0[i] as i32 as u32;
        fn exchange(self: Self, distance: usize) -> Self = Self, self.0[(i ^ distance) % N];
    }

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline]
    fn any(mask: [u32; N]) -> bool {
        mask != [0; N]
    }
}
