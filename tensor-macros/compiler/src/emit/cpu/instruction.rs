//! The vector code for each elementwise function. A `bool` is a `V::Mask`, and all else is a `V`.

use crate::graph::DType::{self, *};
use crate::graph::Function::{self, *};
use crate::graph::number::rounded;
use crate::size::Size;
use tensor_abi::Kind;

pub(crate) fn float(number: f64) -> String {
    match number as f32 {
        f32::INFINITY => "f32::INFINITY".into(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".into(),
        single if single.is_nan() => "f32::NAN".into(),
        single => format!("{single:?}"),
    }
}

/// A size's code, as a `usize`.
pub(crate) fn unsigned(code: &str) -> String {
    if code.parse::<u64>().is_ok() { code.into() } else { format!("({code}) as usize") }
}

/// The address of an operand's element.
pub(crate) fn pointer(operand: usize, offset: &Size) -> String {
    if offset.is(0) { format!("p{operand}") } else { format!("element(p{operand}, {})", offset.code()) }
}

pub(super) fn constant(number: f64, dtype: DType) -> String {
    match dtype {
        Bf16 | F32 => format!("V::splat({})", float(rounded(number, dtype))),
        I32 => format!("splat_u32::<V>({}i32 as u32)", number as i32),
        U32 | U8 => format!("splat_u32::<V>({})", number as u32),
        Bool => format!("V::splat(0.0).lt(V::splat({number:?}))"),
    }
}

/// `from` is the type of the last input, and `to` that of the result. A function that has no line here is the
/// routine of its name in the kernels' `math`, which for integers ends in their type.
pub(super) fn apply(function: Function, inputs: &[String], from: DType, to: DType) -> String {
    let (x, y, all) = (&inputs[0], &inputs[inputs.len() - 1], inputs.join(", "));
    let name = function.name();
    match (function, from.kind()) {
        (Cast, _) => cast(x, from, to),
        (Reinterpret, _) => x.into(),
        (And, _) => format!("V::both({all})"),
        (Or, _) => format!("V::either({all})"),
        (Not, _) => format!("V::not({x})"),
        (Select, _) => format!("V::select({all})"),
        (Sqrt | Floor | Round | Add | Sub | Mul | Div | Eq | Lt | Le, Kind::Float) => format!("V::{name}({all})"),
        (_, Kind::Float) | (MulDiv | Uniform, _) => format!("math::{name}({all})"),
        // These treat the bits of both signs alike.
        (Add | Sub | Mul | Eq, _) => format!("{x}.{name}_u32({y})"),
        (BitAnd, _) => format!("{x}.and_bits({y})"),
        (BitXor, _) => format!("{x}.xor_bits({y})"),
        (BitOr | ShiftLeft, _) => format!("math::{name}({all})"),
        (Maximum, Kind::Unsigned) => format!("{x}.max_u32({y})"),
        (Minimum, Kind::Unsigned) => format!("{x}.min_u32({y})"),
        _ => format!("math::{name}_{from}({all})"),
    }
}

pub(super) fn cast(x: &str, from: DType, to: DType) -> String {
    match (from, to) {
        (Bool, Bool) | (U8, U8) | (U32, U32) | (I32, I32) | (Bf16, Bf16) | (F32, F32) => x.into(),
        (U8, U32 | I32) | (U32, I32) | (I32, U32) | (Bf16, F32) => x.into(),
        (Bool, _) => format!("V::select({x}, {}, V::splat(0.0))", constant(1.0, to)),
        (Bf16 | F32, Bool) => format!("V::not(V::eq({x}, V::splat(0.0)))"),
        (_, Bool) => format!("V::not(V::eq_u32({x}, V::splat(0.0)))"),
        (U8 | I32, F32) => format!("{x}.signed_to_f32()"),
        (U32, F32) => format!("math::u32_to_f32({x})"),
        (Bf16 | F32, U32 | I32) => format!("math::f32_to_{to}({x})"),
        (_, U8) => format!("{}.and_bits(splat_u32(255))", cast(x, from, U32)),
        (_, Bf16) => format!("math::round_to_bf16({})", cast(x, from, F32)),
    }
}

/// The Rust type of an operand's elements.
pub(super) fn element(dtype: DType) -> &'static str {
    if dtype == Bf16 { "Bf16" } else { stored(dtype).name() }
}

/// The type that a value has on its way to and from memory, where a mask cannot go.
pub(super) fn stored(dtype: DType) -> DType {
    if dtype == Bool { U8 } else { dtype }
}
