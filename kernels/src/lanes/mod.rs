//! Moving elements between memory and lanes, and across lanes.
//!
//! `count` is always the number of leading lanes that hold elements, from 1 to `V::LANES`.

#[cfg(test)]
mod tests;

use crate::simd::{MAX_LANES, STREAM_ALIGNMENT, Vector};

/// The upper half of an `f32`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// How an element type moves between memory and lanes. In a lane, `u8` and `bool` widen to `u32`, and `Bf16` to `f32`.
pub trait Stored: Copy {
    /// Whether an element is its lane's 32 bits, so that a vector's own loads and stores move it.
    const IS_LANE: bool = false;

    fn to_lane(self) -> u32;
    fn from_lane(bits: u32) -> Self;

    /// # Safety
    /// `count` elements are readable.
    #[cfg_attr(not(unoptimised), inline(always))]
    unsafe fn load<V: Vector>(source: *const Self, count: usize) -> V {
        unsafe { gather(source, count, |lane| lane) }
    }

    /// # Safety
    /// `count` elements are writable.
    #[cfg_attr(not(unoptimised), inline(always))]
    unsafe fn store<V: Vector>(value: V, target: *mut Self, count: usize) {
        unsafe { scatter(value, target, count, |lane| lane) }
    }
}

/// Implements `Stored` for types of 32 bits, from their conversions to and from a lane.
macro_rules! words {
    ($($type:ty: $to:expr, $from:expr;)*) => {
        $(impl Stored for $type {
            const IS_LANE: bool = true;

            #[inline(always)]
            fn to_lane(self) -> u32 { $to(self) }

            #[inline(always)]
            fn from_lane(bits: u32) -> Self { $from(bits) }

            #[cfg_attr(not(unoptimised), inline(always))]
            unsafe fn load<V: Vector>(source: *const Self, count: usize) -> V {
                unsafe { if count == V::LANES { V::load(source.cast()) } else { V::load_first(source.cast(), count) } }
            }

            #[cfg_attr(not(unoptimised), inline(always))]
            unsafe fn store<V: Vector>(value: V, target: *mut Self, count: usize) {
                unsafe {
                    if count == V::LANES { value.store(target.cast()) } else { value.store_first(target.cast(), count) }
                }
            }
        })*
    };
}

words! {
    f32: f32::to_bits, f32::from_bits;
    u32: u32::from, u32::from;
    i32: i32::cast_unsigned, u32::cast_signed;
}

impl Stored for u8 {
    #[inline(always)]
    fn to_lane(self) -> u32 {
        self.into()
    }

    #[inline(always)]
    fn from_lane(bits: u32) -> u8 {
        bits as u8
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    unsafe fn store<V: Vector>(value: V, target: *mut u8, count: usize) {
        unsafe {
            if count == V::LANES { value.store_bytes(target) } else { scatter(value, target, count, |lane| lane) }
        }
    }
}

impl Stored for Bf16 {
    #[inline(always)]
    fn to_lane(self) -> u32 {
        u32::from(self.0) << 16
    }

    /// Rounds to the nearest, and ties to even, as the host does.
    #[inline(always)]
    fn from_lane(bits: u32) -> Bf16 {
        // Rounding could turn a NaN into an infinity or a zero, so a NaN is truncated and gets the quiet bit.
        let is_nan = bits & 0x7fff_ffff > f32::INFINITY.to_bits();
        let rounded = if is_nan { bits | 1 << 22 } else { bits.wrapping_add(0x7fff_u32.wrapping_add(bits >> 16 & 1)) };
        Bf16((rounded >> 16) as u16)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    unsafe fn load<V: Vector>(source: *const Bf16, count: usize) -> V {
        unsafe { if count == V::LANES { V::load_bf16(source.cast()) } else { gather(source, count, |lane| lane) } }
    }
}

/// Reads neighbouring elements.
///
/// # Safety
/// `count` elements are readable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn load<V: Vector, T: Stored>(source: *const T, count: usize) -> V {
    unsafe { T::load(source, count) }
}

/// Writes neighbouring elements.
///
/// # Safety
/// `count` elements are writable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn store<V: Vector, T: Stored>(value: V, target: *mut T, count: usize) {
    unsafe { T::store(value, target, count) }
}

/// As `store`, but with `bypass` the caches are not filled, which saves reading the old contents.
///
/// # Safety
/// As for `store`. The thread calls `finish_streaming` before the elements are used again.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn stream<V: Vector, T: Stored>(value: V, target: *mut T, count: usize, bypass: bool) {
    let is_possible = T::IS_LANE && count == V::LANES && target.addr().is_multiple_of(STREAM_ALIGNMENT);
    unsafe { if bypass && is_possible { value.stream(target.cast()) } else { T::store(value, target, count) } }
}

/// As `load`, for a long run from memory. A loop with much arithmetic cannot reach far enough ahead
/// to keep memory busy, so this asks for what it will need later.
///
/// # Safety
/// As for `load`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn load_ahead<V: Vector, T: Stored>(source: *const T, count: usize) -> V {
    prefetch(source.wrapping_byte_add(2048));
    unsafe { load(source, count) }
}

/// `pointer.offset(index)`, without the checks that debug assertions give it, which would be most of an inner loop.
///
/// # Safety
/// The result is used only where it lies inside the pointer's allocation.
#[inline(always)]
pub unsafe fn element<T>(pointer: *const T, index: isize) -> *mut T {
    pointer.wrapping_offset(index).cast_mut()
}

/// Asks for the cache line at any address.
#[cfg_attr(not(unoptimised), inline(always))]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch may name any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// As `prefetch`, but only as far as the second-level cache.
#[cfg_attr(not(unoptimised), inline(always))]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch_near<T>(address: *const T) {
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

/// Keeps the optimiser from deriving addresses in a loop from anything but this pointer, which would take a register each.
#[cfg_attr(not(unoptimised), inline(always))]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
#[cfg_attr(target_arch = "x86_64", expect(clippy::pointers_in_nomem_asm_block, reason = "it reads nothing"))]
pub(crate) fn opaque<T>(mut pointer: *const T) -> *const T {
    // SAFETY: the block has no instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

/// Orders streamed stores before everything that follows.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn finish_streaming() {
    // SAFETY: every x86-64 processor has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::x86_64::_mm_sfence();
    }
}

#[cfg_attr(not(unoptimised), inline(always))]
pub fn splat_u32<V: Vector>(value: u32) -> V {
    V::splat(f32::from_bits(value))
}

/// Reads one element into every lane.
///
/// # Safety
/// The element is readable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn broadcast<V: Vector, T: Stored>(source: *const T) -> V {
    splat_u32(unsafe { source.read() }.to_lane())
}

/// Reads each lane from its own offset.
///
/// # Safety
/// The elements of the first `count` lanes are readable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn gather<V: Vector, T: Stored>(source: *const T, count: usize, offset: impl Fn(isize) -> isize) -> V {
    from_fn(count, |lane| unsafe { element(source, offset(lane)).read() }.to_lane())
}

/// As `gather`, for offsets that rise by one or not at all from each lane to the next.
///
/// # Safety
/// As for `gather`.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn load_clamped<V: Vector, T: Stored>(source: *const T, count: usize, offset: impl Fn(isize) -> isize) -> V {
    let (first, last) = (offset(0), offset(count as isize - 1));
    unsafe {
        if last - first == count as isize - 1 {
            load(source.offset(first), count)
        } else if last == first {
            broadcast(source.offset(first))
        } else {
            gather(source, count, offset)
        }
    }
}

/// Writes each lane to its own offset.
///
/// # Safety
/// The elements of the first `count` lanes are writable.
#[cfg_attr(not(unoptimised), inline(always))]
pub unsafe fn scatter<V: Vector, T: Stored>(value: V, target: *mut T, count: usize, offset: impl Fn(isize) -> isize) {
    for (lane, &bits) in to_bits(value)[..count].iter().enumerate() {
        unsafe { element(target, offset(lane as isize)).write(T::from_lane(bits)) };
    }
}

/// Computes the bits of each lane on its own.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn from_fn<V: Vector>(count: usize, bits_of: impl Fn(isize) -> u32) -> V {
    let mut lanes = [0u32; MAX_LANES];
    for (lane, bits) in lanes[..count].iter_mut().enumerate() {
        *bits = bits_of(lane as isize);
    }
    // SAFETY: no vector is longer than the array.
    unsafe { V::load(lanes.as_ptr().cast()) }
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn to_bits<V: Vector>(value: V) -> [u32; MAX_LANES] {
    let mut lanes = [0u32; MAX_LANES];
    // SAFETY: no vector is longer than the array.
    unsafe { value.store(lanes.as_mut_ptr().cast()) };
    lanes
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn first_lane<V: Vector>(value: V) -> f32 {
    f32::from_bits(to_bits(value)[0])
}

/// `start`, `start + step` and so on, as wrapping `u32`.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn progression<V: Vector>(start: isize, step: isize) -> V {
    from_fn::<V>(V::LANES, |lane| lane.wrapping_mul(step) as u32).add_u32(splat_u32(start as u32))
}

/// The first `count` lanes of `value`, then `filler`.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn fill_rest<V: Vector>(value: V, count: usize, filler: V) -> V {
    if count == V::LANES {
        return value;
    }
    let count: V = splat_u32(count as u32);
    V::select(count.min_u32(progression(0, 1)).eq_u32(count), filler, value)
}

/// Combines all lanes with a commutative operation, and leaves the result in each.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn fold<V: Vector>(mut value: V, combine: impl Fn(V, V) -> V) -> V {
    for distance in [8, 4, 2, 1] {
        if distance < V::LANES {
            value = combine(value, value.exchange(distance));
        }
    }
    value
}

/// Calls `body(position, count)` for each vector of `start..end`. With `WHOLE`, the length is a
/// multiple of `PANEL`, and no code is generated for a partial vector.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn sweep<V: Vector, const WHOLE: bool>(start: isize, end: isize, mut body: impl FnMut(isize, usize)) {
    let mut position = start;
    while end - position >= V::LANES as isize {
        body(position, V::LANES);
        position += V::LANES as isize;
    }
    if !WHOLE && position < end {
        body(position, (end - position) as usize % V::LANES);
    }
}
