//! Fields and indexing, of blocks, lists and tensors.

use super::{Evaluator, Flow, Value};
use crate::diagnostic::{Locate, Result, refuse};
use crate::syntax::bare;
use syn::Expr;
use syn::ext::IdentExt;
use tensor_compiler::graph::{self, Window};
use tensor_compiler::size::{ShapeText, Size};

const BY_LIST: &str = "reverse a slice with `x[0..2].flip(0)`, or choose rows with `x[stack(positions)]`";

impl Evaluator<'_> {
    pub(super) fn access(&mut self, expr: &Expr) -> Flow {
        let place = self.place(expr)?;
        Ok(self.read_place(place))
    }

    /// Evaluates `expr`, but leaves a parameter, buffer or optimizer state unread, so that it can be assigned.
    pub(super) fn place(&mut self, expr: &Expr) -> Flow {
        match bare(expr) {
            Expr::Field(field) => {
                let base = self.eval(&field.base)?;
                let name = match &field.member {
                    syn::Member::Named(name) => name.unraw().to_string(),
                    syn::Member::Unnamed(position) => position.index.to_string(),
                };
                Ok(match (&base, name.parse::<usize>()) {
                    (Value::Block(block), _) => Value::Block(block.field(&name).at(&field.member)?),
                    (Value::Optimizer(optimizer), _) => self.optimizer_field(optimizer, &name).at(&field.member)?,
                    (Value::List(items), Ok(index)) => items[position(&Value::int(index), items.len())?].clone(),
                    _ => return Err(self.unknown_field(&base, &name).at(&field.member).into()),
                })
            }
            Expr::Index(index) => {
                let (base, selector) = (self.eval_beside(&index.expr, [&*index.index])?, self.eval(&index.index)?);
                self.mark_line(index.bracket_token.span.open());
                let is_indexable =
                    matches!(base, Value::Tensor(_) | Value::List(_) | Value::Block(_) | Value::Range(_));
                Ok(self.index(&base, &selector).at(if is_indexable { &index.index } else { &index.expr })?)
            }
            other => self.eval(other),
        }
    }

    fn index(&mut self, base: &Value, selector: &Value) -> Result<Value> {
        let is_integer = |item: &Value| matches!(item, Value::Int(_));
        let items = match (base, selector) {
            (Value::Tensor(_), Value::List(items)) if self.counted.has(selector) && items.iter().all(is_integer) => {
                refuse!(
                    "this is a list of positions, but a list in brackets has one index for each dimension; {BY_LIST}"
                )
            }
            (Value::Tensor(tensor), Value::List(selectors)) => {
                return self.index_tensor(*tensor, selectors).map(Value::Tensor);
            }
            (Value::Tensor(tensor), _) => {
                return self.index_tensor(*tensor, std::slice::from_ref(selector)).map(Value::Tensor);
            }
            (Value::Block(block), Value::Int(_)) => {
                let mut members = self.members(block)?;
                return Ok(Value::Block(members.swap_remove(position(selector, members.len())?)));
            }
            _ => self.elements(base)?,
        };
        let Value::Range(range) = selector else { return Ok(items[position(selector, items.len())?].clone()) };
        let (start, length) = self.window(range, &(items.len() as i64).into())?;
        let [start, length] =
            [start, length].map(|size| Value::Int(size).as_integer().map(|count| count.max(0) as usize));
        let part = Value::List(items.into_iter().skip(start?).step_by(range.step as usize).take(length?).collect());
        Ok(self.derived_from([base], part))
    }

    fn index_tensor(&mut self, mut tensor: graph::Value, selectors: &[Value]) -> Result<graph::Value> {
        let shape = self.graph[tensor].shape.clone();
        let used = selectors.iter().filter(|selector| !matches!(selector, Value::None)).count();
        if used > shape.len() {
            refuse!("{used} indices are too many for a tensor of shape {}", ShapeText(&shape));
        }
        let (mut axis, mut result, mut by_tensors) = (0, Vec::new(), Vec::new());
        for selector in selectors {
            let (window, length) = match selector {
                Value::None => {
                    result.push(Size::ONE);
                    continue;
                }
                Value::Int(index) => {
                    let rule = || format!("index {index} is outside dimension {axis} of {}", ShapeText(&shape));
                    let start = self.resolve_position(index, &shape[axis])?;
                    self.graph.require(start.clone(), rule)?;
                    self.graph.require(&shape[axis] - &start - 1, rule)?;
                    (Window::new(axis, start, 1), Size::ONE)
                }
                Value::Range(range) => {
                    let (start, length) = self.window(range, &shape[axis])?;
                    self.graph.require(&length - 1, || {
                        format!("this range selects nothing from dimension {axis} of {}", ShapeText(&shape))
                    })?;
                    result.push(length.clone());
                    (Window::new(axis, start, range.step), length)
                }
                Value::Tensor(_) => {
                    by_tensors.push(Value::List([Value::int(result.len()), selector.clone()].into()));
                    result.push(shape[axis].clone());
                    (Window::new(axis, Size::ZERO, 1), shape[axis].clone())
                }
                Value::List(_) => refuse!("an index is an integer, a range, a tensor or `None`, not a list; {BY_LIST}"),
                other => refuse!("an index is an integer, a range, a tensor or `None`, not {}", self.describe(other)),
            };
            tensor = self.graph.slice(tensor, window, &length);
            axis += 1;
        }
        result.extend_from_slice(&shape[axis..]);
        self.graph.check_shape(&result)?;
        let sliced = self.graph.reshape(tensor, &result);
        if by_tensors.is_empty() {
            return Ok(sliced);
        }
        let chosen = self.call_library("indexed", vec![Value::Tensor(sliced), Value::List(by_tensors.into())])?;
        self.tensor(&chosen)
    }
}

/// An index into a list of `length`, which may count from the end.
pub(super) fn position(index: &Value, length: usize) -> Result<usize> {
    let index = index.as_integer()?;
    match usize::try_from(if index < 0 { index + length as i64 } else { index }) {
        Ok(position) if position < length => Ok(position),
        _ => refuse!("index {index} is outside a list of {length}"),
    }
}
