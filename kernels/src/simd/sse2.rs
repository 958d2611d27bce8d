use super::Vector;
use core::arch::x86_64::*;

/// What every x86-64 processor has. Plain arrays would give much the same code, but take twice as long to compile.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Sse2(__m128);

operators!(Sse2: Add add _mm_add_ps, Sub sub _mm_sub_ps, Mul mul _mm_mul_ps, Div div _mm_div_ps);

impl Sse2 {
    intrinsics! {
        fn bits(self: Self) -> __m128i = _mm_castps_si128(self.0);
        fn from_bits(bits: __m128i) -> Self = Self(_mm_castsi128_ps(bits));
        // Only signed integers can be compared, so both sides have their highest bit flipped.
        fn lt_u32(self: Self, other: Self) -> __m128 = {
            let flipped = |side: Self| side.xor_bits(Self::splat(-0.0)).bits();
            _mm_castsi128_ps(_mm_cmplt_epi32(flipped(self), flipped(other)))
        };
    }
}

impl Vector for Sse2 {
    type Mask = __m128;
    type Interleaved = Self;
    const LANES: usize = 4;
    const ACCUMULATORS: usize = 3;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm_set1_ps(value));
        fn mul_add(self: Self, factor: Self, addend: Self) -> Self = self * factor + addend;
        fn sqrt(self: Self) -> Self = Self(_mm_sqrt_ps(self.0));
        fn floor(self: Self) -> Self = {
            let nearest = self.round();
            nearest - Self::splat(1.0).and_bits(Self(self.lt(nearest)))
        };
        // From 2^23 on, floats have no fractions. So adding that rounds a smaller one.
        fn round(self: Self) -> Self = {
            let (sign, whole) = (self.and_bits(Self::splat(-0.0)), Self::splat(8_388_608.0));
            let magnitude = self.xor_bits(sign);
            Self::select(magnitude.lt(whole), (magnitude + whole - whole).xor_bits(sign), self)
        };
        fn at_least(self: Self, bound: Self) -> Self = Self(_mm_max_ps(bound.0, self.0));
        fn at_most(self: Self, bound: Self) -> Self = Self(_mm_min_ps(bound.0, self.0));

        fn eq(self: Self, other: Self) -> __m128 = _mm_cmpeq_ps(self.0, other.0);
        fn lt(self: Self, other: Self) -> __m128 = _mm_cmplt_ps(self.0, other.0);
        fn le(self: Self, other: Self) -> __m128 = _mm_cmple_ps(self.0, other.0);
        fn select(mask: __m128, yes: Self, no: Self) -> Self = Self(_mm_or_ps(_mm_and_ps(mask, yes.0), _mm_andnot_ps(mask, no.0)));
        fn both(a: __m128, b: __m128) -> __m128 = _mm_and_ps(a, b);
        fn either(a: __m128, b: __m128) -> __m128 = _mm_or_ps(a, b);
        fn not(mask: __m128) -> __m128 = _mm_xor_ps(mask, _mm_castsi128_ps(_mm_set1_epi32(-1)));
        fn any(mask: __m128) -> bool = _mm_movemask_ps(mask) != 0;

        fn and_bits(self: Self, other: Self) -> Self = Self(_mm_and_ps(self.0, other.0));
        fn xor_bits(self: Self, other: Self) -> Self = Self(_mm_xor_ps(self.0, other.0));
        fn shift_left(self: Self, bits: i32) -> Self = Self::from_bits(_mm_sll_epi32(self.bits(), _mm_cvtsi32_si128(bits)));
        fn shift_right(self: Self, bits: i32) -> Self = Self::from_bits(_mm_srl_epi32(self.bits(), _mm_cvtsi32_si128(bits)));
        fn add_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm_add_epi32(self.bits(), other.bits()));
        fn sub_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm_sub_epi32(self.bits(), other.bits()));
        // The instruction multiplies only the even lanes.
        fn mul_u32(self: Self, other: Self) -> Self = {
            let even = _mm_mul_epu32(self.bits(), other.bits());
            let odd = _mm_mul_epu32(self.exchange(1).bits(), other.exchange(1).bits());
            Self::from_bits(_mm_unpacklo_epi32(_mm_shuffle_epi32::<0b10_00>(even), _mm_shuffle_epi32::<0b10_00>(odd)))
        };
        fn max_u32(self: Self, other: Self) -> Self = Self::select(self.lt_u32(other), other, self);
        fn min_u32(self: Self, other: Self) -> Self = Self::select(self.lt_u32(other), self, other);
        fn eq_u32(self: Self, other: Self) -> __m128 = _mm_castsi128_ps(_mm_cmpeq_epi32(self.bits(), other.bits()));
        fn signed_to_f32(self: Self) -> Self = Self(_mm_cvtepi32_ps(self.bits()));
        // The instruction gives the least `i32` for whatever does not fit.
        fn truncate(self: Self) -> Self = {
            let converted = Self::from_bits(_mm_cvttps_epi32(self.0));
            converted.xor_bits(Self(Self::splat(2_147_483_648.0).le(self))).and_bits(Self(self.eq(self)))
        };
        fn exchange(self: Self, distance: usize) -> Self = Self(match distance {
            1 => _mm_shuffle_ps::<0b10_11_00_01>(self.0, self.0),
            _ => _mm_shuffle_ps::<0b01_00_11_10>(self.0, self.0),
        });
    }
}
