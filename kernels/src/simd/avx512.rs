use super::{Avx2, Vector};
use core::arch::x86_64::*;

/// Uses AVX-512F alone, so every AVX-512 processor runs it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Avx512 {
    intrinsics! {
        pub(crate) fn bits(self: Self) -> __m512i = _mm512_castps_si512(self.0);
        pub(crate) fn from_bits(bits: __m512i) -> Self = Self(_mm512_castsi512_ps(bits));
    }

    #[inline(always)]
    fn first(count: usize) -> __mmask16 {
        ((1u32 << count) - 1) as __mmask16
    }
}

impl Vector for Avx512 {
    type Mask = __mmask16;
    type Interleaved = Self;
    const LANES: usize = 16;
    const ACCUMULATORS: usize = 24;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn mul_add(self: Self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn sqrt(self: Self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn floor(self: Self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn round(self: Self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
        fn at_least(self: Self, bound: Self) -> Self = Self(_mm512_max_ps(bound.0, self.0));
        fn at_most(self: Self, bound: Self) -> Self = Self(_mm512_min_ps(bound.0, self.0));

        fn eq(self: Self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn lt(self: Self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn le(self: Self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0);
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self = Self(_mm512_mask_blend_ps(mask, no.0, yes.0));
        fn both(a: __mmask16, b: __mmask16) -> __mmask16 = _mm512_kand(a, b);
        fn either(a: __mmask16, b: __mmask16) -> __mmask16 = _mm512_kor(a, b);
        fn not(mask: __mmask16) -> __mmask16 = _mm512_knot(mask);
        fn any(mask: __mmask16) -> bool = _mm512_mask2int(mask) != 0;

        fn and_bits(self: Self, other: Self) -> Self = Self::from_bits(_mm512_and_si512(self.bits(), other.bits()));
        fn xor_bits(self: Self, other: Self) -> Self = Self::from_bits(_mm512_xor_si512(self.bits(), other.bits()));
        fn shift_left(self: Self, bits: i32) -> Self = Self::from_bits(_mm512_sllv_epi32(self.bits(), _mm512_set1_epi32(bits)));
        fn shift_right(self: Self, bits: i32) -> Self = Self::from_bits(_mm512_srlv_epi32(self.bits(), _mm512_set1_epi32(bits)));
        fn add_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm512_add_epi32(self.bits(), other.bits()));
        fn sub_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm512_sub_epi32(self.bits(), other.bits()));
        fn mul_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm512_mullo_epi32(self.bits(), other.bits()));
        fn max_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm512_max_epu32(self.bits(), other.bits()));
        fn min_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm512_min_epu32(self.bits(), other.bits()));
        fn eq_u32(self: Self, other: Self) -> __mmask16 = _mm512_cmpeq_epi32_mask(self.bits(), other.bits());
        fn signed_to_f32(self: Self) -> Self = Self(_mm512_cvtepi32_ps(self.bits()));
        // The instruction gives the least `i32` for whatever does not fit.
        fn truncate(self: Self) -> Self = {
            let converted = _mm512_maskz_cvttps_epi32(self.eq(self), self.0);
            Self::from_bits(_mm512_mask_set1_epi32(converted, Self::splat(2_147_483_648.0).le(self), i32::MAX))
        };
        fn exchange(self: Self, distance: usize) -> Self = {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            Self(_mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(distance as i32)), self.0))
        };
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        /// # Safety
        /// The machine has these features, which the contract of `simd` ensures.
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx2,fma")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        unsafe { Self::from_bits(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(source.cast())))) }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, target: *mut u8) {
        unsafe { _mm_storeu_si128(target.cast(), _mm512_cvtepi32_epi8(self.bits())) }
    }

    #[inline(always)]
    unsafe fn load_first(source: *const f32, count: usize) -> Self {
        unsafe { Self(_mm512_maskz_loadu_ps(Self::first(count), source)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize) {
        unsafe { _mm512_mask_storeu_ps(target, Self::first(count), self.0) }
    }

    #[inline(always)]
    unsafe fn stream(self, target: *mut f32) {
        unsafe {
            _mm_stream_ps(target, _mm512_castps512_ps128(self.0));
            _mm_stream_ps(target.add(4), _mm512_extractf32x4_ps::<1>(self.0));
            _mm_stream_ps(target.add(8), _mm512_extractf32x4_ps::<2>(self.0));
            _mm_stream_ps(target.add(12), _mm512_extractf32x4_ps::<3>(self.0));
        }
    }

    #[inline(always)]
    unsafe fn transpose_8x8(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
        unsafe { Avx2::transpose_8x8(source, source_stride, target, target_stride) }
    }
}
