//! Operators, casts and elementwise functions, on any mix of constants, sizes and tensors.

use super::sizes::{integer, on_sizes};
use super::value::{holding, holds};
use super::{Arguments, Evaluator, Flow, Value};
use crate::diagnostic::{Result, refuse};
use crate::origin::Origin;
use crate::syntax::{bare, dtype_named, type_advice, type_name};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, UnOp};
use tensor_compiler::graph::Function::{self, *};
use tensor_compiler::graph::{self, DType};
use tensor_compiler::size::Size;

impl Evaluator<'_> {
    pub(super) fn unary(&mut self, unary: &syn::ExprUnary) -> Flow {
        let operand = self.eval(&unary.expr)?;
        self.mark_line(unary.op.span());
        Ok(match (unary.op, &operand) {
            (UnOp::Neg(_), _) => self.apply(Neg, &[operand])?,
            (UnOp::Not(_), _) if self.holds_integers(&operand) => self.call_library("bitwise_not", vec![operand])?,
            (UnOp::Not(_), _) => self.logic(Not, &[operand])?,
            _ => operand,
        })
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary) -> Flow {
        // `&&` and `||` may guard their right side.
        let is_guard = matches!(binary.op, BinOp::And(_) | BinOp::Or(_));
        let left = self.eval_beside(&binary.left, (!is_guard).then_some(&*binary.right))?;
        if is_python_power(binary) {
            refuse!(at binary, "`**` is not a power; write `x.pow(2)`");
        }
        if let (BinOp::And(_), Value::Bool(false)) | (BinOp::Or(_), Value::Bool(true)) = (binary.op, &left) {
            return Ok(left);
        }
        let right = self.eval(&binary.right)?;
        self.mark_line(binary.op.span());

        let value = self.operate(binary.op, left, right)?;
        use BinOp::*;
        match binary.op {
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_) | BitAndAssign(_)
            | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_) => self.assign(&binary.left, value),
            _ => Ok(value),
        }
    }

    pub(super) fn operate(&mut self, operator: BinOp, left: Value, right: Value) -> Result<Value> {
        match (operator, left, right) {
            (BinOp::Div(_) | BinOp::DivAssign(_), Value::Int(a), Value::Int(b)) => {
                integer(a.quotient(self.divisor(&b)?))
            }
            (BinOp::Rem(_) | BinOp::RemAssign(_), Value::Int(a), Value::Int(b)) => {
                integer(a.remainder(self.divisor(&b)?))
            }
            (BinOp::Rem(_) | BinOp::RemAssign(_), a, b) => self.call_library("remainder", vec![a, b]),
            (BinOp::Shl(_) | BinOp::ShlAssign(_), a, b) => self.shift(ShiftLeft, a, b),
            (BinOp::Shr(_) | BinOp::ShrAssign(_), a, b) => self.shift(ShiftRight, a, b),
            (BinOp::BitAnd(_) | BinOp::BitAndAssign(_), a, b) if self.are_bits(&a, &b) => self.apply(BitAnd, &[a, b]),
            (BinOp::BitOr(_) | BinOp::BitOrAssign(_), a, b) if self.are_bits(&a, &b) => self.apply(BitOr, &[a, b]),
            (BinOp::BitXor(_) | BinOp::BitXorAssign(_), a, b) if self.are_bits(&a, &b) => self.apply(BitXor, &[a, b]),
            (BinOp::Add(_) | BinOp::AddAssign(_), a, b) => self.apply(Add, &[a, b]),
            (BinOp::Sub(_) | BinOp::SubAssign(_), a, b) => self.apply(Sub, &[a, b]),
            (BinOp::Mul(_) | BinOp::MulAssign(_), a, b) => self.apply(Mul, &[a, b]),
            (BinOp::Div(_) | BinOp::DivAssign(_), a, b) => self.apply(Div, &[a, b]),
            (BinOp::And(_) | BinOp::BitAnd(_) | BinOp::BitAndAssign(_), a, b) => self.logic(And, &[a, b]),
            (BinOp::Or(_) | BinOp::BitOr(_) | BinOp::BitOrAssign(_), a, b) => self.logic(Or, &[a, b]),
            (BinOp::Eq(_), a, b) => self.equal(&a, &b),
            (BinOp::Ne(_), a, b) => self.equal(&a, &b).and_then(|equal| self.apply(Not, &[equal])),
            (BinOp::Lt(_), a, b) | (BinOp::Gt(_), b, a) => self.apply(Lt, &[a, b]),
            (BinOp::Le(_), a, b) | (BinOp::Ge(_), b, a) => self.apply(Le, &[a, b]),
            (BinOp::BitXor(_) | BinOp::BitXorAssign(_), a, b) if self.holds_bools(&a) && self.holds_bools(&b) => {
                self.operate(BinOp::Ne(Default::default()), a, b)
            }
            (BinOp::BitXor(_) | BinOp::BitXorAssign(_), ..) => {
                refuse!("`^` is the exclusive or of two `bool`s or two integers; if you mean a power, write `a.pow(b)`")
            }
            _ => refuse!("models do not have this operator"),
        }
    }

    /// Calls one of the library's functions, whatever names the user's module has.
    pub(super) fn call_library(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let function = self.items.library_function(name, Origin::Library).expect("the library has it");
        self.call_function(function, None, Arguments::positional(arguments))
    }

    fn shift(&mut self, function: Function, value: Value, amount: Value) -> Result<Value> {
        if amount.is_constant() {
            amount.as_count()?;
        }
        self.apply(function, &[value, amount])
    }

    fn divisor<'s>(&mut self, size: &'s Size) -> Result<&'s Size> {
        self.graph.require(size - 1, || format!("a size can be divided only by a positive one, not by {size}"))?;
        Ok(size)
    }

    /// `&` and `|` are bitwise on integers, so taking one as a truth value beside a `bool` would mislead.
    fn logic(&mut self, function: Function, inputs: &[Value]) -> Result<Value> {
        if let Some(other) = inputs.iter().find(|input| !self.holds_bools(input)) {
            refuse!("this operator takes `bool`s, not {}", self.describe(other));
        }
        self.apply(function, inputs)
    }

    fn holds_bools(&self, value: &Value) -> bool {
        matches!(value, Value::Bool(_))
            || matches!(value, Value::Tensor(tensor) if self.graph[*tensor].dtype == DType::Bool)
    }

    fn holds_integers(&self, value: &Value) -> bool {
        matches!(value, Value::Int(_))
            || matches!(value, Value::Tensor(tensor) if self.graph[*tensor].dtype.is_integer())
    }

    fn are_bits(&self, one: &Value, other: &Value) -> bool {
        self.holds_integers(one) && self.holds_integers(other)
    }

    pub(super) fn equal(&mut self, left: &Value, right: &Value) -> Result<Value> {
        Ok(Value::Bool(match (left, right) {
            (Value::None, other) | (other, Value::None) => matches!(other, Value::None),
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::DType(a), Value::DType(b)) => a == b,
            (Value::List(a), Value::List(b)) if a.len() != b.len() => false,
            (Value::List(a), Value::List(b)) => {
                return a.iter().zip(b.iter()).try_fold(Value::Bool(true), |all, (a, b)| {
                    let equal = self.equal(a, b)?;
                    self.apply(And, &[all, equal])
                });
            }
            // A parameter typed `_` may hold a string, a list or a number, as in `PADDING == "same"`.
            (Value::Text(_) | Value::List(_), _) | (_, Value::Text(_) | Value::List(_))
                if left.is_constant() && right.is_constant() =>
            {
                false
            }
            _ => return self.apply(Eq, &[left.clone(), right.clone()]),
        }))
    }

    pub(super) fn cast(&mut self, cast: &syn::ExprCast) -> Flow {
        let value = self.eval(&cast.expr)?;
        self.mark_line(cast.as_token.span);
        let name = type_name(&cast.ty).map(ToString::to_string).unwrap_or_default();
        let is_size = ["usize", "isize", "i32", "i64"].contains(&&*name);
        Ok(match (dtype_named(&name), value) {
            (_, value @ Value::Int(_)) if is_size => value,
            (_, value) if is_size && let Some(indicator) = self.indicator(&value) => Value::Int(indicator),
            (_, Value::Float(number)) if is_size => {
                // The float is rounded first, so that `(10 as f32 * 0.7) as usize` is what Rust's f32 gives.
                let whole = if name == "i32" { (number as f32 as i32).into() } else { number as f32 as i64 };
                integer(if name == "usize" { whole.max(0) } else { whole }.into())?
            }
            (Some(dtype), value) => self.convert(&value, dtype)?,
            (None, Value::Tensor(_)) if is_size => {
                refuse!(at cast.ty, "a tensor cannot become a size; for a tensor of integers, write `as i32` or `as u32`")
            }
            _ => {
                refuse!(at cast.ty, "a cast gives `f32`, `i32`, `u32`, `u8`, `bool` or `usize`{}", type_advice(&cast.ty))
            }
        })
    }

    /// Converts as `as` does. A constant stays a constant, and a size stays a size as a `u32` or an `i32`.
    pub fn convert(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        if let (Value::Int(_), DType::I32) = (value, dtype) {
            return self.tensor_as(value, dtype).map(|_| value.clone());
        }
        if let (Value::Int(size), DType::U32) = (value, dtype) {
            // A call with a negative size is refused, and the maximum lets the size's range show that.
            return self.tensor_as(value, dtype).map(|_| Value::Int(size.maximum(&Size::ZERO)));
        }
        if let (DType::U32, Some(indicator)) = (dtype, self.indicator(value)) {
            return Ok(Value::Int(indicator.maximum(&Size::ZERO)));
        }
        if let (Value::Int(size), DType::U8) = (value, dtype)
            && let Some(number) = size.as_constant()
        {
            return Ok(Value::int((number as u8).into()));
        }
        match constant_number(value) {
            Some(number) => Ok(constant_of(Cast.evaluate(&[number], dtype), dtype)),
            None => Ok(Value::Tensor(self.tensor_as(value, dtype)?)),
        }
    }

    /// Applies an elementwise function. The result is a constant or a size wherever it can be.
    pub fn apply(&mut self, function: Function, inputs: &[Value]) -> Result<Value> {
        if let Some(value) = on_sizes(function, inputs) {
            return value;
        }
        if let (Select, [Value::Bool(truth), yes, no]) = (function, inputs)
            && ![yes, no].iter().any(|branch| matches!(branch, Value::Tensor(_)))
        {
            return Ok(if *truth { yes } else { no }.clone());
        }
        if let Some(size) = (function == Select).then(|| self.choose_size(inputs)).flatten() {
            return Ok(size);
        }
        let is_truth = function.gives_bool();
        if let Some(numbers) = inputs
            .iter()
            .map(constant_number)
            .collect::<Option<Vec<f64>>>()
            .filter(|_| function != Select && !function.takes_integers())
        {
            let dtype = if is_truth { DType::Bool } else { DType::F32 };
            return Ok(constant_of(function.evaluate(&numbers, dtype), dtype));
        }

        let tensors = self.operands(function, inputs)?;
        let result = self.apply_exactly(function, &tensors)?;
        if let Some(indicator) = self.indicator_of(function, inputs) {
            self.indicators.insert(result, indicator);
        }
        Ok(Value::Tensor(result))
    }

    /// The inputs as tensors. As in PyTorch, an integer scalar takes the type of the tensors beside it, if that holds it.
    pub fn operands(&mut self, function: Function, inputs: &[Value]) -> Result<Vec<graph::Value>> {
        let dtype_of = |input: &Value| match input {
            Value::Tensor(tensor) => Some(self.graph[*tensor].dtype),
            Value::Float(_) => Some(DType::F32),
            _ => None,
        };
        let beside = inputs[usize::from(function == Select)..].iter().filter_map(dtype_of).reduce(DType::promote);
        let operand = |input: &Value| {
            let Value::Int(size) = input else { return self.tensor(input) };
            let dtype = match (beside, holding(size)) {
                _ if function.gives_float() => DType::F32,
                (Some(beside), _) if beside.is_float() || (beside.is_integer() && holds(beside, size)) => beside,
                (_, Some(dtype)) => dtype,
                (None, None) => DType::F32,
                (Some(_), None) if function.gives_bool() && size.range().0 < 0 => DType::F32,
                // Calls in which the size does not fit this type are refused.
                (Some(_), None) => {
                    if size.range().0 < 0 {
                        DType::I32
                    } else {
                        DType::U32
                    }
                }
            };
            self.tensor_as(input, dtype)
        };
        inputs.iter().map(operand).collect()
    }
}

/// Rust reads `x ** 2` as `x * *2`, and rustfmt then spells it so.
fn is_python_power(binary: &syn::ExprBinary) -> bool {
    let (BinOp::Mul(first), Expr::Unary(syn::ExprUnary { op: UnOp::Deref(second), expr, .. })) =
        (binary.op, &*binary.right)
    else {
        return false;
    };
    let is_adjacent = first.span().end() == second.span().start() && first.span().start() != second.span().start();
    is_adjacent || matches!(bare(expr), Expr::Lit(_) | Expr::Unary(_) | Expr::Binary(_))
}

fn constant_number(value: &Value) -> Option<f64> {
    if let Value::Bool(truth) = value { Some((*truth).into()) } else { value.as_number().ok() }
}

fn constant_of(number: f64, dtype: DType) -> Value {
    match dtype {
        DType::Bool => Value::Bool(number != 0.0),
        DType::U8 | DType::U32 | DType::I32 => Value::Int((number as i64).into()),
        DType::Bf16 | DType::F32 => Value::Float(number),
    }
}
