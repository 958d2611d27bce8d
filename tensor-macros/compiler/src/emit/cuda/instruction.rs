//! The CUDA C for each elementwise function.

use crate::graph::DType::{self, *};
use crate::graph::Function::{self, *};
use crate::graph::number::rounded;

/// The type of a value in a register.
pub(super) fn computed(dtype: DType) -> &'static str {
    match dtype {
        Bool => "bool",
        U8 | U32 => "u32",
        I32 => "int",
        Bf16 | F32 => "float",
    }
}

/// The type of an element in memory.
pub(super) fn stored(dtype: DType) -> &'static str {
    match dtype {
        Bool | U8 => "u8",
        Bf16 => "bf16",
        U32 | I32 | F32 => computed(dtype),
    }
}

pub(crate) fn constant(number: f64, dtype: DType) -> String {
    let number = rounded(number, dtype);
    match dtype {
        I32 => format!("int({})", number as i32),
        Bf16 | F32 if (number as f32).is_finite() => format!("{:?}f", number as f32),
        Bf16 | F32 => format!("__uint_as_float({:#x}u)", (number as f32).to_bits()),
        U32 | U8 => format!("{}u", number as u32),
        Bool => (number != 0.0).to_string(),
    }
}

/// `from` is the type of the last input, and `to` that of the result. Inputs are plain names.
/// A function that has no line here is C's of its name, for floats.
pub(super) fn apply(function: Function, inputs: &[String], from: DType, to: DType) -> String {
    let (x, y, all) = (&inputs[0], &inputs[inputs.len() - 1], inputs.join(", "));
    let infix = |operator: &str| format!("{x} {operator} {y}");
    match function {
        Sigmoid | Relu | Maximum | Minimum | Uniform => format!("{}({all})", function.name()),
        // C leaves the overflow of signed integers undefined.
        Add | Sub | Mul if from == I32 => {
            let unsigned = [x, y].map(|side| format!("u32({side})"));
            format!("int({})", apply(function, &unsigned, U32, U32))
        }
        Fmod if from.is_integer() => format!("integer_fmod({all})"),
        Quotient => format!("integer_quotient({all})"),
        ShiftLeft | ShiftRight => format!("{}({all})", function.name()),
        BitAnd => infix("&"),
        BitOr => infix("|"),
        BitXor => infix("^"),
        Abs => format!("fabsf({x})"),
        Round => format!("rintf({x})"),
        Neg => format!("-{x}"),
        Not => format!("!{x}"),
        Add => infix("+"),
        Sub => infix("-"),
        Mul => infix("*"),
        Div => infix("/"),
        Eq => infix("=="),
        Lt => infix("<"),
        Le => infix("<="),
        And => infix("&&"),
        Or => infix("||"),
        Select => format!("{x} ? {} : {y}", inputs[1]),
        MulDiv => format!("u32(u64({x}) * {} / maximum({y}, 1u))", inputs[1]),
        Cast | Reinterpret => match (from, to) {
            (_, Bf16) => format!("round_to_bf16(float({x}))"),
            (Bf16 | F32, I32) => format!("saturated_signed({x})"),
            (Bf16 | F32, U32) => format!("saturated({x})"),
            (Bf16 | F32, U8) => format!("saturated({x}) & 255u"),
            (U32, U8) => format!("{x} & 255u"),
            _ => format!("{}({x})", computed(to)),
        },
        _ => format!("{}f({all})", function.name()),
    }
}
