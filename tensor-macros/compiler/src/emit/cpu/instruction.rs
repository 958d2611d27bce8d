//! The vector code for each elementwise function. A `bool` is a `V::Mask`, and all else is a `V`.

use crate::graph::DType::{self, *};
use crate::graph::Function::{self, *};
use crate::size::Size;

pub(super) fn float(number: f64) -> String {
    match number as f32 {
        f32::INFINITY => "f32::INFINITY".into(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".into(),
        single if single.is_nan() => "f32::NAN".into(),
        single => format!("{single:?}"),
    }
}

/// A size's code, as a `usize`.
pub(super) fn unsigned(code: &str) -> String {
    if code.parse::<u64>().is_ok() { code.into() } else { format!("({code}) as usize") }
}

/// The address of an operand's element.
pub(super) fn pointer(operand: usize, offset: &Size) -> String {
    if offset.is(0) { format!("p{operand}") } else { format!("element(p{operand}, {})", offset.code()) }
}

pub(super) fn constant(number: f64, dtype: DType) -> String {
    match dtype {
        Bf16 | F32 => format!("V::splat({})", float(number)),
        U32 | U8 => format!("splat_u32::<V>({})", number as u32),
        Bool => format!("V::splat(0.0).lt(V::splat({number:?}))"),
    }
}

/// `from` is the type of the last input, and `to` that of the result. A function that has no line here is the
/// routine of its name in the kernels' `math`.
pub(super) fn apply(function: Function, inputs: &[String], from: DType, to: DType) -> String {
    let (x, y, all) = (&inputs[0], &inputs[inputs.len() - 1], inputs.join(", "));
    match (function, from.is_float()) {
        (Sqrt | Floor | Round, _) | (Add | Sub | Mul | Div | Eq | Lt | Le, true) => {
            format!("V::{}({all})", function.name())
        }
        (Add | Sub | Mul | Div | Eq, false) => format!("{x}.{}_u32({y})", function.name()),
        (Lt | Le, false) => format!("math::{}_u32({all})", function.name()),
        (Maximum, false) => format!("{x}.max_u32({y})"),
        (Minimum, false) => format!("{x}.min_u32({y})"),
        (And, _) => format!("V::both({all})"),
        (Or, _) => format!("V::either({all})"),
        (Not, _) => format!("V::not({x})"),
        (Select, _) => format!("V::select({all})"),
        (Cast, _) => cast(x, from, to),
        _ => format!("math::{}({all})", function.name()),
    }
}

pub(super) fn cast(x: &str, from: DType, to: DType) -> String {
    match (from, to) {
        (Bf16, _) | (_, Bf16) => unreachable!("no value is a bf16"),
        (Bool, Bool) | (U8, U8 | U32) | (U32, U32) | (F32, F32) => x.into(),
        (Bool, _) => format!("V::select({x}, {}, V::splat(0.0))", constant(1.0, to)),
        (F32, Bool) => format!("V::not(V::eq({x}, V::splat(0.0)))"),
        (U8 | U32, Bool) => format!("V::not(V::eq_u32({x}, V::splat(0.0)))"),
        (U8, F32) => format!("{x}.signed_to_f32()"),
        (U32, F32) => format!("math::u32_to_f32({x})"),
        (F32, U32) => format!("math::f32_to_u32({x})"),
        (U32 | F32, U8) => format!("{}.and_bits(splat_u32(255))", cast(x, from, U32)),
    }
}

/// The Rust type of an operand's elements.
pub(super) fn element(dtype: DType) -> &'static str {
    if dtype == Bf16 { "Bf16" } else { stored(dtype).name() }
}

/// The type of an element in memory.
pub(super) fn stored(dtype: DType) -> DType {
    dtype.max(U8)
}
