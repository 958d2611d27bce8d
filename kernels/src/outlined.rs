//! The bulky operations again, as calls to one shared copy for each instruction set.
//!
//! The optimiser's time grows faster than a function's length, so a kernel with many of them imports these in place of
//! the inlined ones. Each has the contract of its namesake, and gives the same bits.

use crate::lanes::{self, Stored};
use crate::simd::Vector;

/// Evaluates `$value` in a function of its own. That is shared by all callers, as long as it names no type of theirs.
macro_rules! call {
    ($value:expr) => {{
        let mut result = core::mem::MaybeUninit::<V>::uninit();
        let place = &mut result;
        V::apart(
            #[inline(always)]
            move || _ = place.write($value),
        );
        // SAFETY: `apart` has run the closure.
        unsafe { result.assume_init() }
    }};
}

pub mod math {
    pub use crate::math::*;
    use crate::simd::Vector;

    macro_rules! functions {
        ($($name:ident($($argument:ident),*))*) => {$(
            #[inline(always)]
            pub fn $name<V: Vector>($($argument: V),*) -> V {
                call!(crate::math::$name($($argument),*))
            }
        )*};
    }

    functions! {
        exp(x) expm1(x) log(x) log1p(x) sin(x) cos(x) erf(x) tanh(x) sigmoid(x) f32_to_u32(x)
        quotient_u32(a, b) quotient_i32(a, b) fmod_u32(a, b) fmod_i32(a, b)
        fmod(dividend, divisor) mul_div(a, b, divisor) pow(base, exponent) uniform(first_key, second_key, position)
    }
}

/// Has one copy of `body`, where the inlined one has another for a partial vector.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn sweep<V: Vector, const WHOLE: bool>(mut start: isize, end: isize, mut body: impl FnMut(isize, usize)) {
    while start < end {
        body(start, if WHOLE { V::LANES } else { V::LANES.min((end - start) as usize) });
        start += V::LANES as isize;
    }
}

/// # Safety
/// As for `lanes::load`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn load<V: Vector, T: Stored>(source: *const T, count: usize) -> V {
    if T::IS_LANE && count == V::LANES {
        return unsafe { V::load(source.cast()) };
    }
    call!(unsafe { lanes::load(source, count) })
}

/// # Safety
/// As for `lanes::store`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn store<V: Vector, T: Stored>(value: V, target: *mut T, count: usize) {
    if T::IS_LANE && count == V::LANES {
        return unsafe { value.store(target.cast()) };
    }
    V::apart(
        #[inline(always)]
        move || unsafe { lanes::store(value, target, count) },
    );
}

/// # Safety
/// `count` elements, `stride` apart, are readable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn gather_strided<V: Vector, T: Stored>(source: *const T, count: usize, stride: isize) -> V {
    call!(unsafe { lanes::gather(source, count, |lane| lane * stride) })
}

/// # Safety
/// `count` elements, `stride` apart, are writable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn scatter_strided<V: Vector, T: Stored>(value: V, target: *mut T, count: usize, stride: isize) {
    V::apart(
        #[inline(always)]
        move || unsafe { lanes::scatter(value, target, count, |lane| lane * stride) },
    );
}

type Offset<'a> = &'a dyn Fn(isize) -> isize;

/// # Safety
/// As for `lanes::gather`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn gather<V: Vector, T: Stored>(source: *const T, count: usize, offset: Offset) -> V {
    call!(unsafe { lanes::gather(source, count, offset) })
}

/// # Safety
/// As for `lanes::load_clamped`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn load_clamped<V: Vector, T: Stored>(source: *const T, count: usize, offset: Offset) -> V {
    call!(unsafe { lanes::load_clamped(source, count, offset) })
}

/// # Safety
/// As for `lanes::scatter`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn scatter<V: Vector, T: Stored>(value: V, target: *mut T, count: usize, offset: Offset) {
    V::apart(
        #[inline(always)]
        move || unsafe { lanes::scatter(value, target, count, offset) },
    );
}

/// Compiles `bits_of` once, where the inlined one has a copy for each lane.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn from_fn<V: Vector>(count: usize, bits_of: &dyn Fn(isize) -> u32) -> V {
    call!(lanes::from_fn(count, bits_of))
}
