use super::Vector;
use core::arch::aarch64::*;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    intrinsics! {
        pub(crate) fn bits(self: Self) -> uint32x4_t = vreinterpretq_u32_f32(self.0);
        pub(crate) fn from_bits(bits: uint32x4_t) -> Self = Self(vreinterpretq_f32_u32(bits));
    }
}

impl Vector for Neon {
    type Mask = uint32x4_t;
    type Interleaved = super::pair::Pair<Self>;
    const LANES: usize = 4;
    const ACCUMULATORS: usize = 6;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(vdupq_n_f32(value));
        fn mul_add(self: Self, factor: Self, addend: Self) -> Self = Self(vfmaq_f32(addend.0, self.0, factor.0));
        fn sqrt(self: Self) -> Self = Self(vsqrtq_f32(self.0));
        fn floor(self: Self) -> Self = Self(vrndmq_f32(self.0));
        fn round(self: Self) -> Self = Self(vrndnq_f32(self.0));
        fn at_least(self: Self, bound: Self) -> Self = Self(vmaxq_f32(self.0, bound.0));
        fn at_most(self: Self, bound: Self) -> Self = Self(vminq_f32(self.0, bound.0));

        fn eq(self: Self, other: Self) -> uint32x4_t = vceqq_f32(self.0, other.0);
        fn lt(self: Self, other: Self) -> uint32x4_t = vcltq_f32(self.0, other.0);
        fn le(self: Self, other: Self) -> uint32x4_t = vcleq_f32(self.0, other.0);
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self = Self(vbslq_f32(mask, yes.0, no.0));
        fn both(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t = vandq_u32(a, b);
        fn either(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t = vorrq_u32(a, b);
        fn not(mask: uint32x4_t) -> uint32x4_t = vmvnq_u32(mask);
        fn any(mask: uint32x4_t) -> bool = vmaxvq_u32(mask) != 0;

        fn and_bits(self: Self, other: Self) -> Self = Self::from_bits(vandq_u32(self.bits(), other.bits()));
        fn xor_bits(self: Self, other: Self) -> Self = Self::from_bits(veorq_u32(self.bits(), other.bits()));
        fn shift_left(self: Self, bits: i32) -> Self = Self::from_bits(vshlq_u32(self.bits(), vdupq_n_s32(bits)));
        fn shift_right(self: Self, bits: i32) -> Self = Self::from_bits(vshlq_u32(self.bits(), vdupq_n_s32(-bits)));
        fn add_u32(self: Self, other: Self) -> Self = Self::from_bits(vaddq_u32(self.bits(), other.bits()));
        fn sub_u32(self: Self, other: Self) -> Self = Self::from_bits(vsubq_u32(self.bits(), other.bits()));
        fn mul_u32(self: Self, other: Self) -> Self = Self::from_bits(vmulq_u32(self.bits(), other.bits()));
        fn max_u32(self: Self, other: Self) -> Self = Self::from_bits(vmaxq_u32(self.bits(), other.bits()));
        fn min_u32(self: Self, other: Self) -> Self = Self::from_bits(vminq_u32(self.bits(), other.bits()));
        fn eq_u32(self: Self, other: Self) -> uint32x4_t = vceqq_u32(self.bits(), other.bits());
        fn signed_to_f32(self: Self) -> Self = Self(vcvtq_f32_s32(vreinterpretq_s32_f32(self.0)));
        fn truncate(self: Self) -> Self = Self(vreinterpretq_f32_s32(vcvtq_s32_f32(self.0)));
        fn exchange(self: Self, distance: usize) -> Self =
            Self(if distance == 1 { vrev64q_f32(self.0) } else { vextq_f32::<2>(self.0, self.0) });
    }
}
