//! The elementwise primitives: their names, types, costs and exact values.

use super::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Neg,
    Abs,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sqrt,
    Sin,
    Cos,
    Erf,
    Tanh,
    Sigmoid,
    Relu,
    Floor,
    Round,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Maximum,
    Minimum,
    Eq,
    Lt,
    Le,
    And,
    Or,
    Not,
    Select,
    /// To the node's type, from any. To its own type, it is a copy.
    Cast,
    /// A float in `[0, 1)`, from two key words and a position.
    Uniform,
}

/// What a function takes and gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Typing {
    /// So many floats, to a float.
    Floats(usize),
    /// Two numbers of one type, to that type.
    Arithmetic,
    /// Two numbers of one type, to a `bool`.
    Comparison,
    /// So many `bool`s, to a `bool`.
    Logic(usize),
    Select,
    Cast,
    Uniform,
}

use Function::*;

impl Function {
    /// The functions that the language calls by name, and their names.
    const NAMED: [(&str, Function); 29] = [
        ("neg", Neg),
        ("abs", Abs),
        ("exp", Exp),
        ("expm1", Expm1),
        ("log", Log),
        ("log1p", Log1p),
        ("sqrt", Sqrt),
        ("sin", Sin),
        ("cos", Cos),
        ("erf", Erf),
        ("tanh", Tanh),
        ("sigmoid", Sigmoid),
        ("relu", Relu),
        ("floor", Floor),
        ("round", Round),
        ("add", Add),
        ("sub", Sub),
        ("mul", Mul),
        ("div", Div),
        ("pow", Pow),
        ("maximum", Maximum),
        ("minimum", Minimum),
        ("eq", Eq),
        ("lt", Lt),
        ("le", Le),
        ("logical_and", And),
        ("logical_or", Or),
        ("logical_not", Not),
        ("if_else", Select),
    ];

    pub fn named() -> impl Iterator<Item = (&'static str, Function)> {
        Function::NAMED.into_iter()
    }

    pub fn name(self) -> &'static str {
        match self {
            Cast => "cast",
            Uniform => "uniform",
            _ => Function::named().find(|&(_, function)| function == self).expect("every function has a name").0,
        }
    }

    pub(super) fn typing(self) -> Typing {
        match self {
            Neg | Abs | Exp | Expm1 | Log | Log1p | Sqrt | Sin | Cos | Erf | Tanh | Sigmoid | Relu | Floor | Round => {
                Typing::Floats(1)
            }
            Div | Pow => Typing::Floats(2),
            Add | Sub | Mul | Maximum | Minimum => Typing::Arithmetic,
            Eq | Lt | Le => Typing::Comparison,
            And | Or => Typing::Logic(2),
            Not => Typing::Logic(1),
            Select => Typing::Select,
            Cast => Typing::Cast,
            Uniform => Typing::Uniform,
        }
    }

    pub fn arity(self) -> usize {
        match self.typing() {
            Typing::Floats(count) | Typing::Logic(count) => count,
            Typing::Cast => 1,
            Typing::Arithmetic | Typing::Comparison => 2,
            Typing::Select | Typing::Uniform => 3,
        }
    }

    /// Whether it converts integer inputs to floats.
    pub fn gives_float(self) -> bool {
        matches!(self.typing(), Typing::Floats(_))
    }

    pub(super) fn accepts(self, inputs: &[DType], result: DType) -> bool {
        let all = |dtype| inputs.iter().all(|&input| input == dtype);
        inputs.len() == self.arity()
            && match self.typing() {
                Typing::Floats(_) => result.is_float() && all(result),
                Typing::Arithmetic => result >= DType::U32 && all(result),
                Typing::Comparison => result == DType::Bool && inputs[0] >= DType::U32 && all(inputs[0]),
                Typing::Logic(_) => result == DType::Bool && all(result),
                Typing::Select => result >= DType::U32 && inputs == [DType::Bool, result, result],
                Typing::Cast => true,
                Typing::Uniform => result.is_float() && all(DType::U32),
            }
    }

    /// Roughly, in additions.
    pub(crate) fn cost(self) -> usize {
        match self {
            Pow => 200,
            Exp | Expm1 | Log | Log1p | Sin | Cos | Erf | Tanh | Sigmoid | Uniform => 16,
            Sqrt | Div => 6,
            _ => 1,
        }
    }

    /// The value in `f64`, where `bool` is 0 or 1. `dtype` is the result's.
    pub fn evaluate(self, inputs: &[f64], dtype: DType) -> f64 {
        let x = inputs[0];
        let y = inputs.get(1).copied().unwrap_or(0.0);
        match self {
            Neg => -x,
            Abs => x.abs(),
            Exp => x.exp(),
            Expm1 => x.exp_m1(),
            Log => x.ln(),
            Log1p => x.ln_1p(),
            Sqrt => x.sqrt(),
            Sin => x.sin(),
            Cos => x.cos(),
            Erf => libm::erf(x),
            Tanh => x.tanh(),
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Relu if x < 0.0 => 0.0,
            Relu => x,
            Floor => x.floor(),
            Round => x.round_ties_even(),
            Add if dtype == DType::U32 => (x as u32).wrapping_add(y as u32).into(),
            Sub if dtype == DType::U32 => (x as u32).wrapping_sub(y as u32).into(),
            Mul if dtype == DType::U32 => (x as u32).wrapping_mul(y as u32).into(),
            Add => x + y,
            Sub => x - y,
            Mul => x * y,
            Div => x / y,
            Pow => x.powf(y),
            Maximum | Minimum if x.is_nan() || y.is_nan() => f64::NAN,
            Maximum => x.max(y),
            Minimum => x.min(y),
            Eq => (x == y).into(),
            Lt => (x < y).into(),
            Le => (x <= y).into(),
            And => (x != 0.0 && y != 0.0).into(),
            Or => (x != 0.0 || y != 0.0).into(),
            Not => (x == 0.0).into(),
            Select => inputs[if x != 0.0 { 1 } else { 2 }],
            Cast => match dtype {
                DType::Bool => (x != 0.0).into(),
                DType::U8 => (x as u32 as u8).into(),
                DType::U32 => (x as u32).into(),
                DType::Bf16 | DType::F32 => x,
            },
            Uniform => {
                let bits = scramble(scramble((inputs[2] as u32).wrapping_add(x as u32)) ^ y as u32);
                f64::from(bits >> 8) / 16_777_216.0
            }
        }
    }
}

/// Defines the random numbers of every back end.
fn scramble(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
    let x = (x ^ x >> 15).wrapping_mul(0x846c_a68b);
    x ^ x >> 16
}
