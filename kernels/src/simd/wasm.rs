use super::Vector;
use core::arch::wasm32::*;

/// An engine refuses a whole module for one instruction that it lacks, so the build chooses this, and not the run.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Simd128(v128);

operators!(Simd128: Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div);

impl Vector for Simd128 {
    type Mask = v128;
    type Interleaved = Self;
    const LANES: usize = 4;
    const ACCUMULATORS: usize = 2;

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        #[cfg(target_feature = "relaxed-simd")]
        return Self(f32x4_relaxed_madd(self.0, factor.0, addend.0));
        #[cfg(not(target_feature = "relaxed-simd"))]
        return self * factor + addend;
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(f32x4_splat(value));
        fn sqrt(self: Self) -> Self = Self(f32x4_sqrt(self.0));
        fn floor(self: Self) -> Self = Self(f32x4_floor(self.0));
        fn round(self: Self) -> Self = Self(f32x4_nearest(self.0));
        fn at_least(self: Self, bound: Self) -> Self = Self(f32x4_pmax(self.0, bound.0));
        fn at_most(self: Self, bound: Self) -> Self = Self(f32x4_pmin(self.0, bound.0));

        fn eq(self: Self, other: Self) -> v128 = f32x4_eq(self.0, other.0);
        fn lt(self: Self, other: Self) -> v128 = f32x4_lt(self.0, other.0);
        fn le(self: Self, other: Self) -> v128 = f32x4_le(self.0, other.0);
        fn select(mask: v128, yes: Self, no: Self) -> Self = Self(v128_bitselect(yes.0, no.0, mask));
        fn both(a: v128, b: v128) -> v128 = v128_and(a, b);
        fn either(a: v128, b: v128) -> v128 = v128_or(a, b);
        fn not(mask: v128) -> v128 = v128_not(mask);
        fn any(mask: v128) -> bool = v128_any_true(mask);

        fn and_bits(self: Self, other: Self) -> Self = Self(v128_and(self.0, other.0));
        fn xor_bits(self: Self, other: Self) -> Self = Self(v128_xor(self.0, other.0));
        fn shift_left(self: Self, bits: i32) -> Self = Self(u32x4_shl(self.0, bits as u32));
        fn shift_right(self: Self, bits: i32) -> Self = Self(u32x4_shr(self.0, bits as u32));
        fn add_u32(self: Self, other: Self) -> Self = Self(u32x4_add(self.0, other.0));
        fn sub_u32(self: Self, other: Self) -> Self = Self(u32x4_sub(self.0, other.0));
        fn mul_u32(self: Self, other: Self) -> Self = Self(u32x4_mul(self.0, other.0));
        fn max_u32(self: Self, other: Self) -> Self = Self(u32x4_max(self.0, other.0));
        fn min_u32(self: Self, other: Self) -> Self = Self(u32x4_min(self.0, other.0));
        fn eq_u32(self: Self, other: Self) -> v128 = u32x4_eq(self.0, other.0);
        fn signed_to_f32(self: Self) -> Self = Self(f32x4_convert_i32x4(self.0));
        fn truncate(self: Self) -> Self = Self(i32x4_trunc_sat_f32x4(self.0));
        fn exchange(self: Self, distance: usize) -> Self = Self(match distance {
            1 => u32x4_shuffle::<1, 0, 3, 2>(self.0, self.0),
            _ => u32x4_shuffle::<2, 3, 0, 1>(self.0, self.0),
        });
    }
}
