//! The vector operations that each instruction set supplies.
//!
//! The layer is one call deep on purpose: every kernel in a user's crate inlines it once for each
//! instruction set, so its depth is paid in their build time.
//!
//! Contract for the `unsafe` in this module: the implementing types are private to the crate, and
//! only `dispatch` and the matmuls' units name them, behind an `Isa` that proves the machine runs their intrinsics.

use core::ops::{Add, Div, Mul, Sub};

/// Writes always-inlined methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_feature = "simd128"))]
macro_rules! intrinsics {
    ($($visibility:vis fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)] #[allow(unused_unsafe, reason = "WebAssembly's are safe")] $visibility fn $name($($argument: $type),*) -> $result { unsafe { $body } })*
    };
}

/// Implements `+ - * /` on a wrapper of one register.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_feature = "simd128"))]
macro_rules! operators {
    ($vector:ty: $($trait:ident $method:ident $intrinsic:ident),*) => {
        $(impl core::ops::$trait for $vector {
            type Output = Self;
            intrinsics! { fn $method(self: Self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        })*
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pair;
mod portable;
#[cfg(target_arch = "x86_64")]
mod sse2;
#[cfg(test)]
pub(crate) mod tests;
#[cfg(target_feature = "simd128")]
mod wasm;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use pair::Pair;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

#[cfg(any(all(test, debug_assertions), emulated_isas))]
pub(crate) type EmulatedAvx512 = Portable<16, 24>;
#[cfg(any(all(test, debug_assertions), emulated_isas, feature = "portable-as-neon"))]
pub(crate) type EmulatedNeon = Portable<4, 6>;

/// The vector that every machine of the target runs.
#[cfg(target_arch = "x86_64")]
pub(crate) type Baseline = sse2::Sse2;
#[cfg(not(any(target_arch = "x86_64", target_feature = "simd128")))]
pub(crate) type Baseline = Portable;
#[cfg(target_feature = "simd128")]
pub(crate) type Baseline = wasm::Simd128;

/// No vector has more lanes, and every vector's lane count divides it.
pub(crate) const MAX_LANES: usize = tensor_abi::PANEL;
/// No vector has fewer lanes.
pub(crate) const MIN_LANES: usize = 4;
/// The bytes to which the target of `Vector::stream` is aligned.
pub(crate) const STREAM_ALIGNMENT: usize = 16;

/// With debug assertions, `read_unaligned` and `write_unaligned` check their copy's address, which keeps every vector in memory.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// One register of 32-bit lanes. They are `f32`, except in the methods that name `u32` or bits.
pub trait Vector: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    /// One truth value a lane.
    type Mask: Copy;
    /// The vector for code that is bound by latency: two of these, where that fits the lane limit.
    type Interleaved: Vector;
    const LANES: usize;
    /// How many rows of `PANEL` floats a microkernel may keep in registers.
    const ACCUMULATORS: usize;

    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, rounded once where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// Ties go to the even neighbour.
    fn round(self) -> Self;
    /// Keeps a NaN in `self`. Where `bound` is NaN, the result is either of the two.
    fn at_least(self, bound: Self) -> Self;
    /// Keeps a NaN in `self`. Where `bound` is NaN, the result is either of the two.
    fn at_most(self, bound: Self) -> Self;

    fn eq(self, other: Self) -> Self::Mask;
    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn either(a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn not(mask: Self::Mask) -> Self::Mask;
    fn any(mask: Self::Mask) -> bool;

    fn and_bits(self, other: Self) -> Self;
    fn xor_bits(self, other: Self) -> Self;
    fn shift_left(self, bits: i32) -> Self;
    fn shift_right(self, bits: i32) -> Self;
    fn add_u32(self, other: Self) -> Self;
    fn sub_u32(self, other: Self) -> Self;
    fn mul_u32(self, other: Self) -> Self;
    fn max_u32(self, other: Self) -> Self;
    fn min_u32(self, other: Self) -> Self;
    fn eq_u32(self, other: Self) -> Self::Mask;
    /// Converts lanes that hold `i32`.
    fn signed_to_f32(self) -> Self;
    /// Converts to `i32` as `as` does: towards zero, saturating, and with zero for a NaN.
    fn truncate(self) -> Self;
    /// Lane `i` takes lane `i ^ distance`, for a power of two below `LANES`.
    fn exchange(self, distance: usize) -> Self;

    /// Runs `work`, which must be `#[inline(always)]`, as a function of its own. In a large one, the compiler spills
    /// the registers of a loop that needs them all.
    #[inline(never)]
    fn apart(work: impl FnOnce()) {
        work();
    }

    /// # Safety
    /// `LANES` floats are readable.
    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        unsafe { source.cast::<Unaligned<Self>>().read().0 }
    }

    /// # Safety
    /// `LANES` floats are writable.
    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        unsafe { target.cast::<Unaligned<Self>>().write(Unaligned(self)) }
    }

    /// Reads the upper half of each lane. The lower is zero.
    ///
    /// # Safety
    /// `LANES` halves are readable.
    #[inline(always)]
    unsafe fn load_bf16(source: *const u16) -> Self {
        let mut lanes = [0u32; MAX_LANES];
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            *lane = u32::from(unsafe { *source.add(index) }) << 16;
        }
        unsafe { Self::load(lanes.as_ptr().cast()) }
    }

    /// Writes the lowest byte of each lane.
    ///
    /// # Safety
    /// `LANES` bytes are writable.
    #[inline(always)]
    unsafe fn store_bytes(self, target: *mut u8) {
        let mut lanes = [0u32; MAX_LANES];
        unsafe { self.store(lanes.as_mut_ptr().cast()) };
        for (index, &lane) in lanes[..Self::LANES].iter().enumerate() {
            unsafe { *target.add(index) = lane as u8 };
        }
    }

    /// Fills the other lanes with zeros.
    ///
    /// # Safety
    /// `count <= LANES` floats are readable.
    #[inline(always)]
    unsafe fn load_first(source: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            if index < count {
                *lane = unsafe { *source.add(index) };
            }
        }
        unsafe { Self::load(lanes.as_ptr()) }
    }

    /// # Safety
    /// `count <= LANES` floats are writable.
    #[inline(always)]
    unsafe fn store_first(self, target: *mut f32, count: usize) {
        let mut lanes = [0.0; MAX_LANES];
        unsafe { self.store(lanes.as_mut_ptr()) };
        for (index, lane) in lanes[..Self::LANES].iter().enumerate() {
            if index < count {
                unsafe { *target.add(index) = *lane };
            }
        }
    }

    /// As `store`, but past the caches where the hardware can. `lanes::finish_streaming` must follow.
    ///
    /// # Safety
    /// `LANES` floats are writable, and `target` is aligned to `STREAM_ALIGNMENT`.
    #[inline(always)]
    unsafe fn stream(self, target: *mut f32) {
        unsafe { self.store(target) }
    }

    /// Copies an 8 by 8 block, turning rows into columns. Strides count floats between rows. The
    /// target's rows are written in order, so with a stride below 8 each overwrites the last one's end.
    ///
    /// # Safety
    /// The source's 8 rows of 8 floats are readable, the target's are writable, and the two blocks do not overlap.
    #[inline(always)]
    unsafe fn transpose_8x8(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
        for column in 0..8 {
            for row in 0..8 {
                unsafe { *target.add(column * target_stride + row) = *source.add(row * source_stride + column) };
            }
        }
    }
}
