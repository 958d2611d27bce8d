//! What an expression evaluates to.

use super::block::BlockRef;
use super::builtin::Builtin;
use super::handles::{Gradients, OptimizerRef};
use super::{Evaluator, Variable};

use crate::diagnostic::{Result, refuse};
use crate::hosts::Constant;
use crate::items::Function;
use crate::origin::Origin;
use std::cell::RefCell;
use std::rc::Rc;
use tensor_compiler::graph::{self, DType};
use tensor_compiler::size::{ShapeText, Size};

/// A message shows at most this many elements of a list.
const MAX_SHOWN: usize = 16;

#[derive(Clone)]
pub enum Value {
    None,
    Bool(bool),
    /// A constant, or a size that depends on bounded dimensions.
    Int(Size),
    Float(f64),
    Text(Rc<str>),
    DType(DType),
    Tensor(graph::Value),
    /// An array or a tuple.
    List(Rc<[Value]>),
    Range(Rc<Range>),
    Callable(Callable),
    Block(BlockRef),
    Optimizer(OptimizerRef),
    Gradients(Rc<Gradients>),
    /// The value of a variable that a failed statement should have set. No expression evaluates to it.
    Poisoned,
}

/// `end` is exclusive.
#[derive(Clone)]
pub struct Range {
    pub start: Option<Size>,
    pub end: Option<Size>,
    /// Whether the range is written with its last position, which may count from the end, as in `..=-1`.
    pub is_closed: bool,
    pub step: i64,
}

#[derive(Clone)]
pub enum Callable {
    Closure(Rc<Closure>),
    Function(Rc<Function>),
    Builtin(Builtin),
}

pub struct Closure {
    pub syntax: syn::ExprClosure,
    pub origin: Origin,
    /// The free function that the closure is written in.
    pub function: Option<syn::Ident>,
    pub captured: Vec<Variable>,
}

/// A closure may hold a long chain of others, and dropping those by recursion would overflow the stack.
impl Drop for Closure {
    fn drop(&mut self) {
        let release = |closure: &mut Closure| {
            let owned =
                std::mem::take(&mut closure.captured).into_iter().filter_map(|variable| Rc::into_inner(variable.value));
            owned.map(RefCell::into_inner)
        };
        let mut pending: Vec<Value> = release(self).collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::List(items) if Rc::strong_count(&items) == 1 => pending.extend(items.iter().cloned()),
                Value::Callable(Callable::Closure(inner)) => {
                    pending.extend(Rc::into_inner(inner).as_mut().map(release).into_iter().flatten());
                }
                _ => {}
            }
        }
    }
}

impl Value {
    pub fn unit() -> Value {
        Value::List(Rc::new([]))
    }

    pub fn int(value: usize) -> Value {
        Value::Int((value as i64).into())
    }

    pub fn sizes(sizes: &[Size]) -> Value {
        Value::List(sizes.iter().cloned().map(Value::Int).collect())
    }

    /// The value, unless it is the `None` of an argument that was left out.
    pub fn given(&self) -> Option<&Value> {
        (!matches!(self, Value::None)).then_some(self)
    }

    pub fn is_constant(&self) -> bool {
        match self {
            Value::Bool(_) | Value::Float(_) | Value::Text(_) | Value::None => true,
            Value::Int(size) => size.as_constant().is_some(),
            Value::List(items) => items.iter().all(Value::is_constant),
            _ => false,
        }
    }

    /// The value as a const parameter holds it, if it is a constant.
    pub fn to_constant(&self) -> Option<Constant> {
        Some(match self {
            Value::None => Constant::None,
            Value::Bool(truth) => Constant::Bool(*truth),
            Value::Int(size) => Constant::Int(size.as_constant()?),
            Value::Float(number) => Constant::Float(*number),
            Value::Text(text) => Constant::Text(Rc::clone(text)),
            Value::DType(dtype) => Constant::DType(*dtype),
            Value::List(items) => Constant::List(items.iter().map(Value::to_constant).collect::<Option<_>>()?),
            _ => return None,
        })
    }

    pub fn as_bool(&self) -> Result<bool> {
        match self {
            Value::Bool(truth) => Ok(*truth),
            Value::Tensor(_) => refuse!(
                "this condition depends on a tensor or a bounded size, but `if` is decided while the crate builds; \
                 choose between values with `if_else(condition, a, b)`"
            ),
            other => other.mismatch("a `bool`"),
        }
    }

    pub fn as_size(&self) -> Result<Size> {
        if let Value::Int(size) = self { Ok(size.clone()) } else { self.mismatch("an integer") }
    }

    pub fn as_integer(&self) -> Result<i64> {
        let size = self.as_size()?;
        match size.as_constant() {
            Some(constant) => Ok(constant),
            None => refuse!("this needs a constant, but `{size}` is known only at each call"),
        }
    }

    pub fn as_count(&self) -> Result<usize> {
        let integer = self.as_integer()?;
        usize::try_from(integer).or_else(|_| refuse!("this cannot be negative, but it is {integer}"))
    }

    pub fn as_number(&self) -> Result<f64> {
        match self {
            Value::Float(number) => Ok(*number),
            Value::Int(_) => Ok(self.as_integer()? as f64),
            other => other.mismatch("a constant number"),
        }
    }

    pub fn as_text(&self) -> Result<&str> {
        if let Value::Text(text) = self { Ok(text) } else { self.mismatch("a string") }
    }

    /// The type of a tensor. Only a cache holds `bf16`.
    pub fn as_dtype(&self) -> Result<DType> {
        match self {
            Value::DType(dtype) if *dtype != DType::Bf16 => Ok(*dtype),
            _ => self.mismatch("`f32`, `i32`, `u32`, `u8` or `bool`"),
        }
    }

    pub fn as_list(&self) -> Result<&[Value]> {
        if let Value::List(items) = self { Ok(items) } else { self.mismatch("an array or a tuple") }
    }

    /// A list of integers, or one on its own.
    pub fn as_sizes(&self) -> Result<Vec<Size>> {
        if let Value::List(items) = self {
            items.iter().map(Value::as_size).collect()
        } else {
            Ok(vec![self.as_size()?])
        }
    }

    pub fn mismatch<T>(&self, expected: &str) -> Result<T> {
        refuse!("expected {expected}, found {}", self.kind())
    }

    fn kind(&self) -> String {
        match self {
            Value::None => "`None`".into(),
            Value::Bool(truth) => format!("`{truth}`"),
            Value::Int(size) => format!("the integer {size}"),
            Value::Float(number) => format!("the float {number:?}"),
            Value::Text(text) => format!("the string {text:?}"),
            Value::DType(dtype) => format!("the type `{}`", dtype.name()),
            Value::Tensor(_) => "a tensor".into(),
            Value::List(items) if items.is_empty() => "`()`".into(),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Range(_) => "a range".into(),
            Value::Callable(_) => "a function".into(),
            Value::Block(block) => block.describe(),
            Value::Optimizer(_) => "an optimizer".into(),
            Value::Gradients(_) => "gradients".into(),
            Value::Poisoned => "the result of a mistake".into(),
        }
    }
}

impl From<&Constant> for Value {
    fn from(constant: &Constant) -> Value {
        match constant {
            Constant::None => Value::None,
            Constant::Bool(truth) => Value::Bool(*truth),
            Constant::Int(integer) => Value::Int((*integer).into()),
            Constant::Float(number) => Value::Float(*number),
            Constant::Text(text) => Value::Text(Rc::clone(text)),
            Constant::DType(dtype) => Value::DType(*dtype),
            Constant::List(items) => Value::List(items.iter().map(Value::from).collect()),
        }
    }
}

/// The integer type of a tensor that is made from `size`, if either holds all its values.
pub(super) fn holding(size: &Size) -> Option<DType> {
    [DType::U32, DType::I32].into_iter().find(|&dtype| holds(dtype, size))
}

pub(super) fn holds(dtype: DType, size: &Size) -> bool {
    let (low, high) = size.range();
    dtype.range().is_some_and(|(least, greatest)| least <= low && high <= greatest)
}

impl Evaluator<'_> {
    /// Describes `value` for a message, with its type and shape if it is a tensor.
    pub fn describe(&self, value: &Value) -> String {
        let Value::Tensor(tensor) = value else { return value.kind() };
        let node = &self.graph[*tensor];
        let article = if matches!(node.dtype, DType::F32 | DType::I32) { "an" } else { "a" };
        format!("{article} {} tensor of shape {}", node.dtype.name(), ShapeText(&node.shape))
    }

    /// Prints `value` as the source would spell it.
    pub fn show(&self, value: &Value) -> String {
        match value {
            Value::Bool(truth) => truth.to_string(),
            Value::Int(size) => size.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text) => format!("{text:?}"),
            Value::DType(dtype) => dtype.name().into(),
            Value::List(items) => {
                let shown: Vec<String> = items.iter().take(MAX_SHOWN).map(|item| self.show(item)).collect();
                format!("[{}{}]", shown.join(", "), if items.len() > MAX_SHOWN { ", .." } else { "" })
            }
            other => self.describe(other),
        }
    }

    /// A tensor as it is, or a scalar as one of rank 0.
    pub fn tensor(&mut self, value: &Value) -> Result<graph::Value> {
        match value {
            Value::Tensor(tensor) => Ok(*tensor),
            Value::Bool(_) => self.tensor_as(value, DType::Bool),
            Value::Int(size) => self.tensor_as(value, holding(size).unwrap_or(DType::F32)),
            _ => self.tensor_as(value, DType::F32),
        }
    }

    /// Converts as `as` does, except that an integer outside the range of `dtype`'s accumulator is an error.
    pub fn tensor_as(&mut self, value: &Value, dtype: DType) -> Result<graph::Value> {
        let tensor = match value {
            Value::Tensor(tensor) => *tensor,
            Value::Bool(truth) => self.graph.constant((*truth).into(), &[], DType::Bool),
            Value::Float(number) => self.graph.constant(*number, &[], DType::F32),
            Value::Int(size) if dtype.is_float() || dtype == DType::Bool => self.graph.size(size, DType::F32),
            Value::Int(size) => {
                let wide = dtype.accumulator();
                let (least, greatest) = wide.range().expect("it is an integer type");
                let rule = || format!("{size} is outside the range of {wide}; convert the tensor with `as f32`");
                self.graph.require(size - least, rule)?;
                self.graph.require(Size::from(greatest) - size, rule)?;
                self.graph.size(size, wide)
            }
            Value::Block(block) => refuse!("expected a tensor, found {}; call it on an input first", block.describe()),
            other => return other.mismatch("a tensor"),
        };
        Ok(self.converted(tensor, dtype))
    }

    /// The items that `for` and `map` iterate over.
    pub fn elements(&mut self, value: &Value) -> Result<Vec<Value>> {
        match value {
            Value::List(items) => Ok(items.to_vec()),
            Value::Block(block) => {
                Ok(self.members(block)?.into_iter().map(|member| self.read_place(Value::Block(member))).collect())
            }
            Value::Tensor(_) => refuse!(
                "expected an array or a range, found {}; `split` and `chunk` give arrays of pieces, and `scan` loops over a tensor",
                self.describe(value)
            ),
            Value::Range(range) => {
                let (Some(start), Some(end)) = (&range.start, &range.end) else {
                    refuse!("this range needs both ends")
                };
                let (Some(start), Some(end)) = (start.as_constant(), end.as_constant()) else {
                    refuse!(
                        "loops are unrolled while the crate builds, so a bounded size cannot set the range `{start}..{end}`; \
                         `scan` loops over one"
                    );
                };
                self.count_steps(((end - start) / range.step).max(0) as usize)?;
                Ok((start..end).step_by(range.step as usize).map(|index| Value::Int(index.into())).collect())
            }
            other => other.mismatch("an array or a range"),
        }
    }
}
