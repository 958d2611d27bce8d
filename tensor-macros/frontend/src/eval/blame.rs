//! Finds the argument that a failed call is due to.

use super::{Arguments, Evaluator, Value};
use crate::diagnostic::{Blame, Fault, Topic, advice};
use crate::syntax::split_named;
use quote::ToTokens;
use syn::Expr;

/// The name and parameters of what was called. Only an operation's parameter names tell what kind of value they take.
pub struct Callee<'a> {
    pub name: &'a str,
    pub parameters: &'a [&'a str],
    pub is_operation: bool,
}

impl Evaluator<'_> {
    /// Restates `fault` in terms of the call's arguments, since an operation notices a wrong one only where it uses it.
    pub fn explain(&self, fault: Fault, callee: &Callee, arguments: Arguments) -> Fault {
        let (name, given) = (callee.name, arguments.positional.len());
        let usage = if callee.is_operation { advice(Topic::Usage, name) } else { String::new() };
        let fault = match arguments.bind(name, callee.parameters) {
            Err(_) if given > callee.parameters.len() || ["max", "min"].contains(&name) => fault.followed_by(&usage),
            Ok(bound) if callee.is_operation && !fault.is_final() => {
                let misfit = callee.parameters.iter().zip(&bound).find_map(|(parameter, value)| {
                    let (value, expected) =
                        value.as_ref().and_then(|argument| Some((argument, expected(name, parameter, argument)?)))?;
                    let hint = match value {
                        Value::Block(_) => "; call it on an input first",
                        Value::List(_) if *parameter == "input" && name == "sum" => {
                            "; add up its parts with `parts.fold(0, |sum, part| sum + part)`, or take one, as in `.0`"
                        }
                        Value::List(_) if *parameter == "input" => {
                            "; take one part of it, as in `.0`, or make them all one tensor with `stack(parts)`"
                        }
                        Value::Callable(_) => "; call it with `()`",
                        Value::Int(_) | Value::Tensor(_) if !["input", "dim"].contains(parameter) => &usage,
                        _ => "",
                    };
                    let found = if matches!(value, Value::List(_)) && *parameter != "input" {
                        self.show(value)
                    } else {
                        self.describe(value)
                    };
                    Some(format!("`{parameter}` of `{name}` should be {expected}, but it is {found}{hint}"))
                });
                misfit.map_or(fault, Fault::from)
            }
            _ => fault,
        };
        fault.change_blame(|blame| match &blame {
            Blame::Parameter(name) => match callee.parameters.iter().position(|parameter| parameter == name)? {
                position if position < given => Some(Blame::Position(position)),
                _ => Some(blame),
            },
            _ => Some(blame),
        })
    }
}

/// Describes what the parameter takes, if `value` does not fit it.
fn expected(operation: &str, parameter: &str, value: &Value) -> Option<&'static str> {
    let is_tensor = |item: &Value| matches!(item, Value::Tensor(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_));
    let is_integer = |item: &Value| matches!(item, Value::Int(_));
    let all = |test: &dyn Fn(&Value) -> bool| matches!(value, Value::List(items) if items.iter().all(test));
    let (fits, expected) = match (parameter, value) {
        ("input", _) => (is_tensor(value), "a tensor"),
        (_, Value::None) => return None,
        ("other", _) if ["zip", "chain"].contains(&operation) => return None,
        ("dims", _) if operation == "tensordot" => return None,
        ("target", _) if operation == "lerp_" => return None,
        ("other" | "target" | "weight" | "bias" | "mask" | "attn_mask" | "min" | "max" | "exponent", _) => {
            (is_tensor(value), "a tensor or a number")
        }
        ("dim", Value::List(_)) => (all(&is_integer), "an integer"),
        ("dim" | "dim0" | "dim1" | "start_dim" | "end_dim" | "start" | "length", _) => {
            (is_integer(value), "an integer")
        }
        ("dims", _) if operation == "permute" => (all(&is_integer), "a list of integers"),
        ("shape" | "size" | "sizes" | "dims", _) => (is_integer(value) || all(&is_integer), "a list of integers"),
        ("pad", _) => (all(&is_integer), "a list of integers"),
        ("tensors", _) => (matches!(value, Value::Block(_) | Value::Range(_)) || all(&is_tensor), "a list of tensors"),
        ("list", _) => (matches!(value, Value::Block(_) | Value::Range(_) | Value::List(_)), "an array or a range"),
        ("keepdim", _) => (matches!(value, Value::Bool(_)), "`true` or `false`"),
        ("dtype", _) => (matches!(value, Value::DType(_)), "`f32`, `i32`, `u32`, `u8` or `bool`"),
        _ => return None,
    };
    (!fits).then_some(expected)
}

/// Points `fault` at the argument that it blames, among those that were `written`.
pub fn at_argument<'e>(fault: Fault, written: impl IntoIterator<Item = &'e Expr>) -> Fault {
    let written: Vec<&Expr> = written.into_iter().collect();
    let named =
        |name: &str| written.iter().rfind(|argument| split_named(argument).0.is_some_and(|label| label == name));
    fault.at_blamed(|blame| match blame {
        Blame::Position(position) => Some(written.get(position)?.to_token_stream()),
        Blame::Parameter(name) => Some(named(&name)?.to_token_stream()),
        Blame::Label(name) => Some(split_named(named(&name)?).0.to_token_stream()),
    })
}
