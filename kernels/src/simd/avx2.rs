use super::Vector;
use core::arch::x86_64::*;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2(__m256);

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Avx2 {
    intrinsics! {
        pub(crate) fn bits(self: Self) -> __m256i = _mm256_castps_si256(self.0);
        pub(crate) fn from_bits(bits: __m256i) -> Self = Self(_mm256_castsi256_ps(bits));
        fn first(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl Vector for Avx2 {
    type Mask = __m256;
    type Interleaved = super::pair::Pair<Self>;
    const LANES: usize = 8;
    const ACCUMULATORS: usize = 6;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        fn mul_add(self: Self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn sqrt(self: Self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn floor(self: Self) -> Self = Self(_mm256_floor_ps(self.0));
        fn round(self: Self) -> Self = Self(_mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
        fn at_least(self: Self, bound: Self) -> Self = Self(_mm256_max_ps(bound.0, self.0));
        fn at_most(self: Self, bound: Self) -> Self = Self(_mm256_min_ps(bound.0, self.0));

        fn eq(self: Self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0);
        fn lt(self: Self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0);
        fn le(self: Self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0);
        fn select(mask: __m256, yes: Self, no: Self) -> Self = Self(_mm256_blendv_ps(no.0, yes.0, mask));
        fn both(a: __m256, b: __m256) -> __m256 = _mm256_and_ps(a, b);
        fn either(a: __m256, b: __m256) -> __m256 = _mm256_or_ps(a, b);
        fn not(mask: __m256) -> __m256 = _mm256_xor_ps(mask, _mm256_castsi256_ps(_mm256_set1_epi32(-1)));
        fn any(mask: __m256) -> bool = _mm256_movemask_ps(mask) != 0;

        fn and_bits(self: Self, other: Self) -> Self = Self(_mm256_and_ps(self.0, other.0));
        fn xor_bits(self: Self, other: Self) -> Self = Self(_mm256_xor_ps(self.0, other.0));
        fn shift_left(self: Self, bits: i32) -> Self = Self::from_bits(_mm256_sllv_epi32(self.bits(), _mm256_set1_epi32(bits)));
        fn shift_right(self: Self, bits: i32) -> Self = Self::from_bits(_mm256_srlv_epi32(self.bits(), _mm256_set1_epi32(bits)));
        fn add_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm256_add_epi32(self.bits(), other.bits()));
        fn sub_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm256_sub_epi32(self.bits(), other.bits()));
        fn mul_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm256_mullo_epi32(self.bits(), other.bits()));
        fn max_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm256_max_epu32(self.bits(), other.bits()));
        fn min_u32(self: Self, other: Self) -> Self = Self::from_bits(_mm256_min_epu32(self.bits(), other.bits()));
        fn eq_u32(self: Self, other: Self) -> __m256 = _mm256_castsi256_ps(_mm256_cmpeq_epi32(self.bits(), other.bits()));
        fn signed_to_f32(self: Self) -> Self = Self(_mm256_cvtepi32_ps(self.bits()));
        // The instruction gives the least `i32` for whatever does not fit.
        fn truncate(self: Self) -> Self = {
            let converted = Self::from_bits(_mm256_cvttps_epi32(self.0));
            converted.xor_bits(Self(Self::splat(2_147_483_648.0).le(self))).and_bits(Self(self.eq(self)))
        };
        fn exchange(self: Self, distance: usize) -> Self = Self(match distance {
            1 => _mm256_permute_ps::<0b10_11_00_01>(self.0),
            2 => _mm256_permute_ps::<0b01_00_11_10>(self.0),
            _ => _mm256_permute2f128_ps::<1>(self.0, self.0),
        });
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        /// # Safety
        /// The machine has these features, which the contract of `simd` ensures.
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        unsafe { Self::from_bits(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(source.cast())))) }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, target: *mut u8) {
        unsafe {
            let lowest = _mm256_shuffle_epi8(self.bits(), _mm256_set1_epi32(0x0c08_0400));
            _mm_storel_epi64(
                target.cast(),
                _mm_unpacklo_epi32(_mm256_castsi256_si128(lowest), _mm256_extracti128_si256::<1>(lowest)),
            );
        }
    }

    #[inline(always)]
    unsafe fn load_first(source: *const f32, count: usize) -> Self {
        unsafe { Self(_mm256_maskload_ps(source, Self::first(count))) }
    }

    // This stores in pieces, because a masked store is microcoded on AMD cores and takes about 40 cycles.
    #[inline(always)]
    unsafe fn store_first(self, mut target: *mut f32, count: usize) {
        unsafe {
            if count == 8 {
                return self.store(target);
            }
            let mut rest = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(target, rest);
                (rest, target) = (_mm256_extractf128_ps::<1>(self.0), target.add(4));
            }
            if count & 2 != 0 {
                target.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
                (rest, target) = (_mm_movehl_ps(rest, rest), target.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(target, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, target: *mut f32) {
        unsafe {
            _mm_stream_ps(target, _mm256_castps256_ps128(self.0));
            _mm_stream_ps(target.add(4), _mm256_extractf128_ps::<1>(self.0));
        }
    }

    #[inline(always)]
    unsafe fn transpose_8x8(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
        // Loading rows `r` and `r + 4` into one register leaves only shuffles within its halves.
        for column in [0, 4] {
            unsafe {
                let mut rows = [_mm256_setzero_ps(); 4];
                for (row, pair) in rows.iter_mut().enumerate() {
                    let low = source.add(row * source_stride + column);
                    *pair = _mm256_loadu2_m128(low.add(4 * source_stride), low);
                }
                let (low01, high01) = (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[0], rows[1]));
                let (low23, high23) = (_mm256_unpacklo_ps(rows[2], rows[3]), _mm256_unpackhi_ps(rows[2], rows[3]));
                let target = target.add(column * target_stride);
                _mm256_storeu_ps(target, _mm256_shuffle_ps::<0x44>(low01, low23));
                _mm256_storeu_ps(target.add(target_stride), _mm256_shuffle_ps::<0xee>(low01, low23));
                _mm256_storeu_ps(target.add(2 * target_stride), _mm256_shuffle_ps::<0x44>(high01, high23));
                _mm256_storeu_ps(target.add(3 * target_stride), _mm256_shuffle_ps::<0xee>(high01, high23));
            }
        }
    }
}
