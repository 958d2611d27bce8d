//! Arm's dot products. Their `unsafe` rests on the contract of `Unit`.

use super::unit::Unit;
use crate::simd::Neon;
use core::arch::aarch64::uint32x4_t;
use core::arch::asm;

pub(crate) struct DotProduct;

impl Unit for DotProduct {
    type V = Neon;
    const ROWS: usize = 6;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn dot(sums: Neon, first: Neon, second: Neon) -> Neon {
        /// Stable Rust has no intrinsic for this.
        #[inline]
        #[target_feature(enable = "neon,dotprod")]
        fn sdot(mut sums: uint32x4_t, first: uint32x4_t, second: uint32x4_t) -> uint32x4_t {
            unsafe {
                asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) first, in(vreg) second,
                    options(pure, nomem, nostack, preserves_flags));
            }
            sums
        }
        Neon::from_bits(unsafe { sdot(sums.bits(), first.bits(), second.bits()) })
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "neon,dotprod")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        unsafe { enabled(work) }
    }
}
