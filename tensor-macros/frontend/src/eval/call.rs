//! Call expressions, and calls of values.

use super::lookup::Method;
use super::value::Callable;
use super::{Arguments, BlockRef, Evaluator, Flow, Stop, Value, at_argument};
use crate::diagnostic::{Fault, Locate, Result, listed, refuse};
use crate::hosts::MemberKind;
use crate::origin::Origin;
use crate::syntax::as_ident;
use syn::Expr;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Flow {
        // A variable that cannot be called does not hide an operation: `let sum = ..; sum(x)` works.
        let is_callable = |value: &Value| matches!(value, Value::Callable(_) | Value::Block(_) | Value::Poisoned);
        let name = as_ident(&call.func).map(ToString::to_string);
        let callee = match name
            .filter(|name| !self.variable(name).is_some_and(|variable| is_callable(&variable.value.borrow())))
        {
            Some(name) => match self.function_named(&name) {
                Some(callable) => Value::Callable(callable),
                None if self.variable(&name).is_some() => self.eval(&call.func)?,
                None => return Err(self.check_also(self.unknown_operation(&name).at(&call.func).into(), &call.args)),
            },
            None => self.eval_beside(&call.func, &call.args)?,
        };
        let arguments = self.arguments(&call.args)?;
        self.mark_line(call.paren_token.span.open());
        let result = self.call_value(&callee, arguments);
        let result = match onnx_operator(&call.func) {
            Some(operator) => result.map(|value| self.folded(value)).map_err(|fault| in_node(fault, operator, call)),
            None => result,
        };
        Ok(result.map_err(|fault| self.at_argument(fault, &call.args))?)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Flow {
        let name = call.method.to_string();
        let is_assignment = name == "assign";
        let mut receiver =
            if is_assignment { self.place(&call.receiver).at(&call.receiver) } else { self.eval(&call.receiver) };
        let mut written_through = None;
        if is_assignment && let Ok(place) = &mut receiver {
            written_through = self.prepare_assignment(place, &call.receiver);
        }
        let method = match receiver {
            Ok(receiver) => self.method_of(receiver, &name).at(&call.method).map_err(Stop::from),
            Err(Stop::Fault(fault)) if self.looks_further(&fault) && !self.is_some_method(&name) => {
                Err(fault.and(self.unknown_operation(&name).at(&call.method)).into())
            }
            Err(stop) => Err(stop),
        };
        let method = method.map_err(|stop| self.check_also(stop, &call.args))?;
        let arguments = self.arguments(&call.args)?;
        let method = self.choose_method(method, &name, &arguments).at(&call.method)?;
        self.mark_line(call.method.span());
        let first = matches!(method, Method::Free(..)).then_some(&*call.receiver);
        let result = self.call_method(method, &name, arguments);
        if let Some(variable) = written_through {
            self.follow_assignment(&variable);
        }
        Ok(result.map_err(|fault| self.at_argument(fault, first.into_iter().chain(&call.args)))?)
    }

    fn call_method(&mut self, method: Method, name: &str, mut arguments: Arguments) -> Result<Value> {
        match method {
            Method::Declared(method, receiver) => self.call_function(&method, Some(receiver), arguments),
            Method::Field(block) => self.call_block(&block, arguments),
            Method::OfGradients(gradients) => self.gradients_method(&gradients, name, arguments),
            Method::Free(callable, receiver) => {
                arguments.positional.insert(0, receiver);
                self.call_value(&Value::Callable(callable), arguments)
            }
        }
    }

    /// The library's own calls pass the blame on, to the user's argument of that name.
    fn at_argument<'e>(&self, fault: Fault, written: impl IntoIterator<Item = &'e Expr>) -> Fault {
        if self.origin() == Origin::Library { fault } else { at_argument(fault, written) }
    }

    pub fn call_value(&mut self, callee: &Value, arguments: Arguments) -> Result<Value> {
        match callee {
            Value::Callable(Callable::Builtin(builtin)) => builtin.call(self, arguments),
            Value::Callable(Callable::Function(function)) => self.call_function(function, None, arguments),
            Value::Callable(Callable::Closure(closure)) => self.call_closure(closure, arguments),
            Value::Block(block) => self.call_block(block, arguments),
            other => refuse!("{} cannot be called", self.describe(other)),
        }
    }

    /// Calls a block's `forward`, or each member of a sequence on the result of the one before.
    fn call_block(&mut self, block: &BlockRef, mut arguments: Arguments) -> Result<Value> {
        if let Some(forward) = self.method(block, "forward")? {
            return self.call_function(&forward, Some(Value::Block(block.clone())), arguments);
        }
        match &block.member.kind {
            MemberKind::Tensor => {
                refuse!("a parameter or buffer is a tensor, so it cannot be called; remove the `(..)`")
            }
            MemberKind::Block(_) => {
                refuse!("{} has no `fn forward(&self, ..)`, so it cannot be called", block.describe())
            }
            MemberKind::Sequence(_) if arguments.positional.is_empty() => {
                refuse!("{} needs an input", block.describe())
            }
            MemberKind::Sequence(_) => {}
        }
        for (position, member) in self.members(block)?.iter().enumerate() {
            self.descend()?;
            let result = self.call_block(member, arguments.clone());
            self.ascend();
            let note = || format!("\nin member {position} of the sequence, {}", member.describe());
            arguments.positional[0] = result.map_err(|fault| fault.followed_by(&note()))?;
        }
        Ok(arguments.positional.swap_remove(0))
    }
}

/// The `Name` of `onnx::Name`.
fn onnx_operator(callee: &Expr) -> Option<&syn::Ident> {
    let Expr::Path(syn::ExprPath { path, .. }) = callee else { return None };
    (path.segments.len() == 2 && path.segments[0].ident == "onnx").then(|| &path.segments[1].ident)
}

/// An imported file has no lines to point at, so the error names the node by its operator and its inputs.
fn in_node(fault: Fault, operator: &syn::Ident, call: &syn::ExprCall) -> Fault {
    let inputs = Vec::from_iter(call.args.iter().filter_map(as_ident).map(|input| format!("`{input}`")));
    if inputs.is_empty() {
        fault
    } else {
        fault.followed_by(&format!("\nin ONNX's {operator} of {}", listed(&inputs, "and")))
    }
}
