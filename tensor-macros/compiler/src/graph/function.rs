//! The elementwise primitives: their names, types, costs and exact values.

use super::DType;
use super::number::{rounded, wrapped};

/// Declares `Function` from a table. The first line names what a row's value may use.
macro_rules! functions {
    ($x:ident $y:ident $z:ident $dtype:ident; $($(#[$doc:meta])* $variant:ident $name:literal $typing:expr, $cost:literal, $value:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $variant,)*
        }

        impl Function {
            const ALL: &[Function] = &[$(Function::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Function::$variant => $name,)* }
            }

            pub(super) fn typing(self) -> Typing {
                use Typing::*;
                match self { $(Function::$variant => $typing,)* }
            }

            /// The approximate cost of one evaluation, in additions.
            pub(crate) fn cost(self) -> usize {
                match self { $(Function::$variant => $cost,)* }
            }

            /// The value in `f64`, where `bool` is 0 or 1. `dtype` is the result's, and an integer wraps around in it.
            pub fn evaluate(self, inputs: &[f64], $dtype: DType) -> f64 {
                let ($x, $y, $z) = match *inputs {
                    [x] => (x, 0.0, 0.0),
                    [x, y] => (x, y, 0.0),
                    _ => (inputs[0], inputs[1], inputs[2]),
                };
                match self { $(Function::$variant => $value,)* }
            }
        }
    };
}

// A row has the name, the typing, the cost and the value.
functions! {
    x y z dtype;
    Neg "neg" Floats(1), 1, -x;
    Abs "abs" Floats(1), 1, x.abs();
    Exp "exp" Floats(1), 16, x.exp();
    Expm1 "expm1" Floats(1), 16, x.exp_m1();
    Log "log" Floats(1), 16, x.ln();
    Log1p "log1p" Floats(1), 16, x.ln_1p();
    Sqrt "sqrt" Floats(1), 6, x.sqrt();
    Sin "sin" Floats(1), 16, x.sin();
    Cos "cos" Floats(1), 16, x.cos();
    Erf "erf" Floats(1), 16, libm::erf(x);
    Tanh "tanh" Floats(1), 16, x.tanh();
    Sigmoid "sigmoid" Floats(1), 16, 1.0 / (1.0 + (-x).exp());
    Relu "relu" Floats(1), 1, if x < 0.0 { 0.0 } else { x };
    Floor "floor" Floats(1), 1, x.floor();
    Round "round" Floats(1), 1, x.round_ties_even();
    Add "add" Arithmetic, 1, if dtype.is_float() { x + y } else { wrapped(x as i64 + y as i64, dtype) };
    Sub "sub" Arithmetic, 1, if dtype.is_float() { x - y } else { wrapped(x as i64 - y as i64, dtype) };
    Mul "mul" Arithmetic, 1, if dtype.is_float() { x * y } else { wrapped((x as i64).wrapping_mul(y as i64), dtype) };
    Div "div" Floats(2), 6, x / y;
    Pow "pow" Floats(2), 200, x.powf(y);
    /// The remainder is exact, and has the sign of `x`. For integers it is zero if `y` is.
    Fmod "fmod" Arithmetic, 50, if dtype.is_float() { x % y } else { (x as i64).checked_rem(y as i64).unwrap_or(0) as f64 };
    /// The quotient is rounded towards zero. It is zero if `y` is.
    Quotient "quotient" Integers(2), 50, wrapped((x as i64).checked_div(y as i64).unwrap_or(0), dtype);
    BitAnd "bitwise_and" Integers(2), 1, (x as i64 & y as i64) as f64;
    BitOr "bitwise_or" Integers(2), 1, (x as i64 | y as i64) as f64;
    BitXor "bitwise_xor" Integers(2), 1, (x as i64 ^ y as i64) as f64;
    /// A shift by a negative amount, or by 32 or more, moves every bit out.
    ShiftLeft "bitwise_left_shift" Integers(2), 2, wrapped((x as i64) << shift(y), dtype);
    ShiftRight "bitwise_right_shift" Integers(2), 2, (x as i64 >> shift(y)) as f64;
    Maximum "maximum" Arithmetic, 1, if x.is_nan() || y.is_nan() { f64::NAN } else { x.max(y) };
    Minimum "minimum" Arithmetic, 1, if x.is_nan() || y.is_nan() { f64::NAN } else { x.min(y) };
    Eq "eq" Comparison, 1, (x == y).into();
    Lt "lt" Comparison, 1, (x < y).into();
    Le "le" Comparison, 1, (x <= y).into();
    And "logical_and" Logic(2), 1, (x != 0.0 && y != 0.0).into();
    Or "logical_or" Logic(2), 1, (x != 0.0 || y != 0.0).into();
    Not "logical_not" Logic(1), 1, (x == 0.0).into();
    Select "if_else" Select, 1, if x != 0.0 { y } else { z };
    /// Converts to the node's type. A float is rounded to a narrower float, or truncated and saturated to a 32-bit
    /// integer. A `u8` takes the low bits of the `u32`.
    Cast "cast" Cast, 1, cast(x, dtype);
    /// The same bits as an integer of the other sign.
    Reinterpret "reinterpret" Cast, 0, wrapped(x as i64, dtype);
    /// `x * y / z` of `u32`s, rounded down, with a product that does not wrap. A divisor of zero counts as 1.
    MulDiv "mul_div" Integers(3), 200, ((x as u64 * y as u64 / (z as u64).max(1)) as u32).into();
    /// A float in `[0, 1)`, from two key words and a position.
    Uniform "uniform" Uniform, 16, uniform([x as u32, y as u32], z as u32);
}

/// What a function takes and gives. Numbers have accumulator types, so narrower ones are cast first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Typing {
    /// Takes this many floats, and gives a float.
    Floats(usize),
    /// Takes this many integers of one type, and gives that type.
    Integers(usize),
    /// Takes two numbers of one type, and gives that type.
    Arithmetic,
    /// Takes two numbers of one type, and gives a `bool`.
    Comparison,
    /// Takes this many `bool`s, and gives a `bool`.
    Logic(usize),
    Select,
    Cast,
    Uniform,
}

impl Function {
    /// The functions that the language calls by name, and their names.
    pub fn named() -> impl Iterator<Item = (&'static str, Function)> {
        use Function::{Cast, MulDiv, Quotient, Reinterpret, Uniform};
        let is_named = |function: &&Function| !matches!(function, Cast | Reinterpret | Quotient | MulDiv | Uniform);
        let named = Function::ALL.iter().filter(is_named);
        named.map(|&function| (function.name(), function))
    }

    pub fn arity(self) -> usize {
        match self.typing() {
            Typing::Floats(count) | Typing::Integers(count) | Typing::Logic(count) => count,
            Typing::Cast => 1,
            Typing::Arithmetic | Typing::Comparison => 2,
            Typing::Select | Typing::Uniform => 3,
        }
    }

    /// Whether the function converts integer inputs to floats.
    pub fn gives_float(self) -> bool {
        matches!(self.typing(), Typing::Floats(_))
    }

    pub fn gives_bool(self) -> bool {
        matches!(self.typing(), Typing::Comparison | Typing::Logic(_))
    }

    pub fn takes_integers(self) -> bool {
        matches!(self.typing(), Typing::Integers(_))
    }

    pub(crate) fn accepts(self, inputs: &[DType], result: DType) -> bool {
        let all = |dtype| inputs.iter().all(|&input| input == dtype);
        let is_number = |dtype: DType| dtype == dtype.accumulator();
        inputs.len() == self.arity()
            && match self.typing() {
                Typing::Floats(_) => result == DType::F32 && all(result),
                Typing::Integers(_) => result.is_integer() && is_number(result) && all(result),
                Typing::Arithmetic => is_number(result) && all(result),
                Typing::Comparison => result == DType::Bool && is_number(inputs[0]) && all(inputs[0]),
                Typing::Logic(_) => result == DType::Bool && all(result),
                Typing::Select => is_number(result) && inputs == [DType::Bool, result, result],
                Typing::Cast => {
                    inputs[0] != result && (self == Function::Reinterpret) == differ_in_sign(inputs[0], result)
                }
                Typing::Uniform => result == DType::F32 && all(DType::U32),
            }
    }
}

/// Whether one type is `u32` and the other `i32`.
pub(super) fn differ_in_sign(one: DType, other: DType) -> bool {
    matches!((one, other), (DType::U32, DType::I32) | (DType::I32, DType::U32))
}

/// The oracle keeps the precision of an `f32`, and rounds only where a narrower float is asked for.
fn cast(x: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Bool => (x != 0.0).into(),
        DType::U8 => (x as u32 as u8).into(),
        DType::U32 => (x as u32).into(),
        DType::I32 => (x as i32).into(),
        DType::Bf16 => rounded(x, dtype),
        DType::F32 => x,
    }
}

fn shift(amount: f64) -> u32 {
    if (0.0..32.0).contains(&amount) { amount as u32 } else { 32 }
}

/// Defines the random numbers of every back end.
fn uniform(key: [u32; 2], position: u32) -> f64 {
    f64::from(scramble(scramble(position.wrapping_add(key[0])) ^ key[1]) >> 8) / 16_777_216.0
}

fn scramble(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
    let x = (x ^ x >> 15).wrapping_mul(0x846c_a68b);
    x ^ x >> 16
}
