//! The x86 units. Their `unsafe` rests on the contract of `Unit`.

use super::unit::Unit;
use crate::simd::{Avx2, Avx512};
use core::arch::x86_64::*;

/// Writes `Unit::apart` for some target features.
macro_rules! apart {
    ($features:literal) => {
        #[inline(always)]
        fn apart(work: impl FnOnce()) {
            /// # Safety
            /// The processor has these features.
            #[inline(never)]
            #[target_feature(enable = $features)]
            fn enabled(work: impl FnOnce()) {
                work();
            }
            unsafe { enabled(work) }
        }
    };
}

pub(crate) struct Avx512Vnni;

impl Unit for Avx512Vnni {
    type V = Avx512;
    const ROWS: usize = 6;
    const IS_SIGNED: bool = false;

    #[inline(always)]
    fn dot(sums: Avx512, unsigned: Avx512, signed: Avx512) -> Avx512 {
        Avx512::from_bits(unsafe { _mm512_dpbusd_epi32(sums.bits(), unsigned.bits(), signed.bits()) })
    }

    apart!("avx512f,avx512vnni,avx2,fma");
}

pub(crate) struct AvxVnni;

impl Unit for AvxVnni {
    type V = Avx2;
    const ROWS: usize = 6;
    const IS_SIGNED: bool = false;

    #[inline(always)]
    fn dot(sums: Avx2, unsigned: Avx2, signed: Avx2) -> Avx2 {
        Avx2::from_bits(unsafe { _mm256_dpbusd_avx_epi32(sums.bits(), unsigned.bits(), signed.bits()) })
    }

    apart!("avxvnni,avx2,fma");
}

/// `vpmaddubsw` adds pairs of products in 16 bits, and saturates. So it gets magnitudes of at most 128 and 127, or nibbles.
pub(crate) struct PlainAvx2;

impl Unit for PlainAvx2 {
    type V = Avx2;
    const ROWS: usize = 4;
    const IS_SIGNED: bool = true;
    const HAS_SHORT_SUMS: bool = true;

    #[inline(always)]
    fn dot(sums: Avx2, first: Avx2, second: Avx2) -> Avx2 {
        unsafe {
            let pairs =
                _mm256_maddubs_epi16(_mm256_abs_epi8(first.bits()), _mm256_sign_epi8(second.bits(), first.bits()));
            Avx2::from_bits(_mm256_add_epi32(sums.bits(), Self::widen(Avx2::from_bits(pairs)).bits()))
        }
    }

    /// Eight times two products of 15 and 127 are 30,480.
    #[inline(always)]
    fn dot_nibbles(sums: Avx2, nibbles: Avx2, signed: Avx2) -> Avx2 {
        Avx2::from_bits(unsafe { _mm256_add_epi16(sums.bits(), _mm256_maddubs_epi16(nibbles.bits(), signed.bits())) })
    }

    #[inline(always)]
    fn widen(sums: Avx2) -> Avx2 {
        Avx2::from_bits(unsafe { _mm256_madd_epi16(sums.bits(), _mm256_set1_epi16(1)) })
    }

    apart!("avx2,fma");
}
