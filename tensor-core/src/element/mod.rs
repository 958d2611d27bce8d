//! Element types on the host. Elements move as bytes in their own type, and only a call's scalars are 32-bit words.
//!
//! A new `DType` needs a row in `Representation::of`, and the passes to and from it in `convert`. If users' tensors can
//! hold it, it also needs a row in `elements!`.

mod convert;

pub(crate) use convert::{ByteOrder, Conversion, NumberFormat, Unfit, byte_width, is_float, to_doubles};

use alloc::string::String;
use bytemuck::{NoUninit, Zeroable};
use tensor_abi::DType;

/// A type that tensors hold: `f32`, `i32`, `u32`, `u8` or `bool`.
pub trait Element: Sealed + Copy + Default + core::fmt::Debug + Send + Sync + 'static {}

pub trait Sealed: NoUninit + Zeroable {
    const DTYPE: DType;
    fn to_word(self) -> u32;
    fn from_word(word: u32) -> Self;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $to_word:expr, $from_word:expr;)*) => {$(
        impl Element for $type {}

        impl Sealed for $type {
            const DTYPE: DType = DType::$dtype;
            #[inline]
            fn to_word(self) -> u32 { $to_word(self) }
            #[inline]
            fn from_word(word: u32) -> Self { $from_word(word) }
        }
    )*};
}

elements! {
    f32: F32, f32::to_bits, f32::from_bits;
    i32: I32, i32::cast_unsigned, u32::cast_signed;
    u32: U32, u32::from, u32::from;
    u8: U8, u32::from, |word| word as u8;
    bool: Bool, u32::from, |word| word != 0;
}

/// How the host stores and names an element type.
pub(crate) struct Representation {
    pub in_memory: NumberFormat,
    /// A checkpoint has the type that PyTorch would use.
    pub in_checkpoints: NumberFormat,
    pub pytorch_name: &'static str,
}

impl Representation {
    pub fn of(dtype: DType) -> Representation {
        use NumberFormat::{BF16, BOOL, F32, I32, I64, U8, U32};
        let (in_memory, in_checkpoints, pytorch_name) = match dtype {
            DType::Bool => (BOOL, BOOL, "bool"),
            DType::U8 => (U8, U8, "uint8"),
            DType::U32 => (U32, I64, "uint32"),
            DType::I32 => (I32, I64, "int32"),
            DType::Bf16 => (BF16, BF16, "bfloat16"),
            DType::F32 => (F32, F32, "float32"),
        };
        Representation { in_memory, in_checkpoints, pytorch_name }
    }
}

/// The format that elements of this type have in memory.
pub(crate) fn format_of(dtype: DType) -> NumberFormat {
    Representation::of(dtype).in_memory
}

/// `a u32` or `an i32`, for a message.
pub(crate) fn with_article(dtype: DType) -> String {
    format!("{} {dtype}", if dtype.name().starts_with(['f', 'i']) { "an" } else { "a" })
}

/// # Safety
/// The caller writes only valid elements, as a `Conversion` to their format does.
pub(crate) unsafe fn as_bytes_mut<E: Element>(elements: &mut [E]) -> &mut [u8] {
    unsafe { core::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}

/// A scalar, as calls pass it.
#[inline]
#[doc(hidden)]
pub fn to_word<E: Element>(scalar: E) -> u32 {
    scalar.to_word()
}

#[inline]
#[doc(hidden)]
pub fn from_word<E: Element>(word: u32) -> E {
    E::from_word(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_scalar_is_passed_in_twos_complement() {
        assert_eq!([to_word(-1), to_word(i32::MIN)], [u32::MAX, 1 << 31]);
        assert_eq!([from_word::<i32>(u32::MAX), from_word(1 << 31)], [-1, i32::MIN]);
    }

    #[test]
    fn every_element_type_converts_to_every_other_and_to_its_checkpoints_format() {
        for &from in DType::ALL {
            assert_eq!((byte_width(format_of(from)), is_float(format_of(from))), (from.bytes(), from.is_float()));
            let mut given = vec![0; 2 * from.bytes()];
            Conversion::new(NumberFormat::U8, format_of(from)).run(&[1, 0], &mut given).unwrap();
            for to in DType::ALL.iter().map(|&to| format_of(to)).chain([Representation::of(from).in_checkpoints]) {
                let mut converted = vec![0xff; 2 * byte_width(to)];
                Conversion::new(format_of(from), to).run(&given, &mut converted).unwrap();
                assert_eq!(to_doubles(to, &converted), [1.0, 0.0], "{from} as {to}");
            }
        }
    }
}
