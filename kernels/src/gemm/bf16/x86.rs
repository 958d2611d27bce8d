//! AVX-512 BF16. Its `unsafe` rests on the contract of `Unit`.

use super::{Unit, multiply_in_vectors};
use crate::simd::Avx512;
use core::arch::x86_64::*;
use core::mem::transmute;

pub(crate) struct Avx512Bf16;

impl Unit for Avx512Bf16 {
    type V = Avx512;
    /// It is only twice as fast as floats.
    const SHORTEST_SIDE: usize = 96;

    unsafe fn start() -> Self {
        Avx512Bf16
    }

    #[inline(always)]
    fn pairs(low: Avx512, high: Avx512) -> Avx512 {
        // The conversion gives all of `low` and then all of `high`, and this interleaves them.
        const ORDER: [u16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
            30, 15, 31,
        ];
        unsafe {
            let halves = _mm512_cvtne2ps_pbh(_mm512_castsi512_ps(high.bits()), _mm512_castsi512_ps(low.bits()));
            let order = _mm512_loadu_si512(ORDER.as_ptr().cast());
            Avx512::from_bits(_mm512_permutexvar_epi16(order, transmute::<__m512bh, __m512i>(halves)))
        }
    }

    #[inline(always)]
    unsafe fn multiply(&mut self, operands: [*const f32; 2], steps: usize, sums: *mut f32, adds: bool) {
        Self::apart(
            #[inline(always)]
            || unsafe {
                multiply_in_vectors(
                    operands,
                    steps,
                    (sums, adds),
                    #[inline(always)]
                    |sums: Avx512, lhs, rhs| {
                        let (lhs, rhs) = (transmute::<Avx512, __m512bh>(lhs), transmute::<Avx512, __m512bh>(rhs));
                        let sums = _mm512_dpbf16_ps(_mm512_castsi512_ps(sums.bits()), lhs, rhs);
                        Avx512::from_bits(_mm512_castps_si512(sums))
                    },
                )
            },
        );
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        /// # Safety
        /// The processor has these features.
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512bf16,avx2,fma")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        unsafe { enabled(work) }
    }
}
