//! Expressions: dispatch on their form, and the forms that only build or look up a value.

use super::value::{Callable, Closure, Range};
use super::{Evaluator, Flow, Stop, Value};
use crate::diagnostic::{Fault, Locate, Result, refuse};
use crate::syntax::dtype_named;
use proc_macro2::{Delimiter, Group};
use quote::quote;
use std::cell::RefCell;
use std::f64::consts;
use std::rc::Rc;
use syn::{Expr, Lit, RangeLimits};
use tensor_compiler::graph::DType;

impl Evaluator<'_> {
    pub(super) fn eval(&mut self, expr: &Expr) -> Flow {
        let mut value = self.descend().map(|()| Value::None).map_err(Stop::from);
        if value.is_ok() {
            value = self.eval_form(expr);
            self.ascend();
        }
        if let Ok(Value::List(items)) = &value
            && let Err(fault) = self.count_elements(items)
        {
            value = Err(fault.into());
        }
        if value.is_ok() { value } else { located(value, expr) }
    }

    fn eval_form(&mut self, expr: &Expr) -> Flow {
        match expr {
            Expr::Lit(literal) => Ok(literal_value(&literal.lit)?),
            Expr::Path(path) => Ok(self.path(&path.path)?),
            Expr::Paren(inner) => self.eval(&inner.expr),
            Expr::Group(inner) => self.eval(&inner.expr),
            Expr::Reference(inner) => self.reference(inner),
            Expr::Array(array) => self.list(&array.elems),
            Expr::Tuple(tuple) => self.list(&tuple.elems),
            Expr::Repeat(repeat) => self.repeat(repeat),
            Expr::Range(range) => self.range(range),
            Expr::Closure(closure) => Ok(self.closure(closure)),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Field(_) | Expr::Index(_) => self.access(expr),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Block(block) => self.block(&block.block),
            Expr::If(branch) => self.branch(branch),
            Expr::ForLoop(repeated) => self.for_loop(repeated),
            Expr::Assign(assign) => self.assignment(assign),
            Expr::Return(exit) => {
                Err(Stop::Return(exit.expr.as_ref().map_or(Ok(Value::unit()), |value| self.eval(value))?))
            }
            Expr::Break(syn::ExprBreak { label: None, expr: None, .. }) => Err(Stop::Break),
            Expr::Continue(syn::ExprContinue { label: None, .. }) => Err(Stop::Continue),
            _ => Err(String::from(unsupported(expr)).into()),
        }
    }

    fn list<'e>(&mut self, items: impl IntoIterator<Item = &'e Expr>) -> Flow {
        let (mut items, mut values) = (items.into_iter(), Vec::new());
        while let Some(item) = items.next() {
            values.push(self.eval_beside(item, items.by_ref())?);
        }
        Ok(Value::List(values.into()))
    }

    fn reference(&mut self, reference: &syn::ExprReference) -> Flow {
        let value = self.eval(&reference.expr)?;
        if reference.mutability.is_some() {
            self.check_borrowed_mutably(&value)?;
        }
        Ok(value)
    }

    fn repeat(&mut self, repeat: &syn::ExprRepeat) -> Flow {
        let (item, count) = (self.eval(&repeat.expr)?, self.eval(&repeat.len)?.as_count().at(&repeat.len)?);
        self.count_steps(count)?;
        Ok(Value::List(vec![item; count].into()))
    }

    fn range(&mut self, range: &syn::ExprRange) -> Flow {
        let mut limit = |limit: &Option<Box<Expr>>| {
            limit.as_ref().map(|limit| Flow::Ok(self.eval(limit)?.as_size().at(limit)?)).transpose()
        };
        let (start, end) = (limit(&range.start)?, limit(&range.end)?);
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        let end = end.map(|end| end + i64::from(is_closed));
        Ok(Value::Range(Rc::new(Range { start, end, is_closed, step: 1 })))
    }

    pub(super) fn closure(&self, closure: &syn::ExprClosure) -> Value {
        let mut captured = self.frame().variables.clone();
        if closure.capture.is_some() {
            for variable in &mut captured {
                variable.value = Rc::new(RefCell::clone(&variable.value));
            }
        }
        let (origin, function) = (self.origin(), self.frame().function.clone());
        Value::Callable(Callable::Closure(Rc::new(Closure { syntax: closure.clone(), origin, function, captured })))
    }

    /// A change through `&mut` would reach only a copy, unless the value is a part of a model or the host holds it.
    pub(super) fn check_borrowed_mutably(&self, value: &Value) -> Result<()> {
        match value {
            Value::Block(_) | Value::Optimizer(_) | Value::Gradients(_) | Value::Callable(_) | Value::None => Ok(()),
            Value::Tensor(contents) if self.field_behind(*contents).is_some() => Ok(()),
            Value::List(items) => items.iter().try_for_each(|item| self.check_borrowed_mutably(item)),
            other => refuse!(
                "`&mut` cannot change {}, which is passed as a copy; return the new value instead",
                self.describe(other)
            ),
        }
    }

    fn path(&mut self, path: &syn::Path) -> Result<Value> {
        let Some(name) = path.get_ident().map(ToString::to_string) else { return self.qualified(path) };
        if let Some(variable) = self.variable(&name) {
            let value = variable.value.borrow().clone();
            return if let Value::Poisoned = value { Err(Fault::consequence()) } else { Ok(value) };
        }
        if self.frame().inferred.contains(&name) {
            refuse!(
                "nothing has given `{name}` a value; it takes one from an argument's type, as in `x: Tensor![{name}]`"
            );
        }
        if let Some((origin, item)) = self.items.constant(&name, self.origin()) {
            return self.module_constant(origin, item);
        }
        if let Some(callable) = self.function_named(&name) {
            return Ok(Value::Callable(callable));
        }
        match (&*name, dtype_named(&name)) {
            ("None", _) => Ok(Value::None),
            ("bf16", _) => Ok(Value::DType(DType::Bf16)),
            (_, Some(dtype)) => Ok(Value::DType(dtype)),
            _ => Err(self.unknown_variable(&name)),
        }
    }

    /// The standard library's numeric constants, and a struct's functions.
    fn qualified(&mut self, path: &syn::Path) -> Result<Value> {
        let segments: Vec<String> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        let segments: Vec<&str> =
            segments.iter().map(String::as_str).skip_while(|name| ["std", "core"].contains(name)).collect();
        Ok(Value::Float(match segments[..] {
            ["u32", "MAX"] => return Ok(Value::Int(i64::from(u32::MAX).into())),
            ["i32", "MAX"] => return Ok(Value::Int(i64::from(i32::MAX).into())),
            ["i32", "MIN"] => return Ok(Value::Int(i64::from(i32::MIN).into())),
            ["u8", "MAX"] => return Ok(Value::int(u8::MAX.into())),
            ["f32", "INFINITY"] => f64::INFINITY,
            ["f32", "NEG_INFINITY"] => f64::NEG_INFINITY,
            ["f32", "NAN"] => f64::NAN,
            ["f32", "MAX"] => f32::MAX.into(),
            ["f32", "MIN"] => f32::MIN.into(),
            ["f32", "MIN_POSITIVE"] => f32::MIN_POSITIVE.into(),
            ["f32", "EPSILON"] => f32::EPSILON.into(),
            ["f32", "consts", "PI"] => consts::PI,
            ["f32", "consts", "TAU"] => consts::TAU,
            ["f32", "consts", "E"] => consts::E,
            ["f32", "consts", "LN_2"] => consts::LN_2,
            ["f32", "consts", "SQRT_2"] => consts::SQRT_2,
            _ => match self.qualified_function(&segments) {
                Some(callable) => return Ok(Value::Callable(callable)),
                None => return Err(self.unknown_path(&segments)),
            },
        }))
    }
}

/// In a chain of calls, only the failing link is underlined.
fn located(failure: Flow, expr: &Expr) -> Flow {
    match expr {
        Expr::MethodCall(call) if matches!(*call.receiver, Expr::MethodCall(_) | Expr::Call(_) | Expr::Paren(_)) => {
            let (method, mut link) = (&call.method, Group::new(Delimiter::Parenthesis, quote!()));
            link.set_span(call.paren_token.span.join());
            failure.at(&quote!(#method #link))
        }
        Expr::Try(attempt) => failure.at(&attempt.question_token),
        Expr::While(repeated) => failure.at(&repeated.while_token),
        Expr::Loop(repeated) => failure.at(&repeated.loop_token),
        Expr::Match(choice) => failure.at(&choice.match_token),
        _ => failure.at(expr),
    }
}

fn unsupported(expr: &Expr) -> &'static str {
    match expr {
        Expr::While(_) | Expr::Loop(_) => {
            "loops are unrolled while the crate builds; use `for` over a constant range, or `scan` over a tensor"
        }
        Expr::Try(_) => "operations in a model are checked while the crate builds, so they need no `?`",
        Expr::Match(_) => "a model has no `match`; write `if` over constants, or `if_else` over tensors",
        Expr::Let(_) => "a model has no `if let`; test an optional value with `value != None`, and use it as it is",
        Expr::Struct(_) => "only the host makes a block, with `Model::init(&device, seed)`; group values in a tuple",
        Expr::Infer(_) => "`_` has no value; in a shape, `-1` stands for the rest",
        Expr::Break(_) | Expr::Continue(_) => "in a model, `break` and `continue` take no label and no value",
        _ => "the model language does not have this kind of expression",
    }
}

fn literal_value(literal: &Lit) -> Result<Value> {
    let parsed = match literal {
        Lit::Bool(truth) => Some(Value::Bool(truth.value)),
        Lit::Str(text) => Some(Value::Text(text.value().into())),
        Lit::Float(number) => number.base10_parse().ok().map(Value::Float),
        Lit::Int(number) if number.suffix().starts_with('f') => number.base10_parse().ok().map(Value::Float),
        Lit::Int(number) => return super::sizes::integer(number.base10_parse().unwrap_or(i64::MAX).into()),
        Lit::Char(_) => refuse!("a string needs double quotes"),
        _ => None,
    };
    parsed.map_or_else(|| refuse!("a literal in a model is a number, a `bool` or a string"), Ok)
}
