//! ONNX's element types.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float,
    Float16,
    Bfloat16,
    Double,
    Int4,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint4,
    Uint8,
    Uint16,
    Bool,
    /// Any type that has no counterpart in the language, by its code.
    Other(i64),
}

use Element::*;

/// The names of the types, by their codes.
const NAMES: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 \
                     complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 \
                     float4e2m1 float8e8m0 uint2 int2";

impl Element {
    pub(crate) fn of_code(code: i64) -> Element {
        match code {
            1..=7 => [Float, Uint8, Int8, Uint16, Int16, Int32, Int64][code as usize - 1],
            9..=11 => [Bool, Float16, Double][code as usize - 9],
            16 => Bfloat16,
            21 => Uint4,
            22 => Int4,
            _ => Other(code),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        let named = NAMES.split(' ').zip(0..).find(|&(_, code)| Element::of_code(code) == self);
        named.map_or("an unknown type", |(name, _)| name)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Float | Float16 | Bfloat16 | Double)
    }

    pub(crate) fn bits(self) -> u64 {
        match self {
            Other(_) => 0,
            Int4 | Uint4 => 4,
            Int8 | Uint8 | Bool => 8,
            Float16 | Bfloat16 | Int16 | Uint16 => 16,
            Float | Int32 => 32,
            Double | Int64 => 64,
        }
    }

    /// The type that it is read as, which has whole bytes.
    pub(crate) fn unpacked(self) -> Element {
        match self {
            Int4 => Int8,
            Uint4 => Uint8,
            other => other,
        }
    }

    /// The number in these little-endian `bytes` of an unpacked type.
    pub(crate) fn decode(self, bytes: &[u8]) -> f64 {
        let (bits, spare) = (bytes.iter().rfold(0, |high, &low| high << 8 | u64::from(low)), 64 - 8 * bytes.len());
        match self {
            Float => f32::from_bits(bits as u32).into(),
            Bfloat16 => f32::from_bits((bits as u32) << 16).into(),
            Double => f64::from_bits(bits),
            // These bits, moved into an `f32`, are too small by the difference of the two exponents' biases.
            Float16 => {
                let is_finite = bits & 0x7c00 != 0x7c00;
                let moved = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | if is_finite { 0 } else { 0x7f80_0000 };
                f64::from(f32::from_bits(moved as u32)) * 2f64.powi(112)
            }
            Int8 | Int16 | Int32 | Int64 => ((bits << spare) as i64 >> spare) as f64,
            _ => bits as f64,
        }
    }
}
