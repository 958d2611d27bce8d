//! Calls: finding what a name means, and inlining it.

use super::value::{Callable, Closure};
use super::{Arguments, BlockRef, Evaluator, Flow, Stop, Value};
use crate::blocks::{Instance, MemberKind};
use crate::builtins::{self, Builtin};
use crate::diagnostic::{Locate, Result, refuse, suggestion};
use crate::items::{Function, Origin};
use crate::syntax::{self, as_ident, attribute, attribute_value};
use std::rc::Rc;
use syn::{FnArg, Pat, ReturnType, Stmt};

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Flow {
        // A variable that cannot be called does not hide an operation: `let sum = ..; sum(x)` works.
        let is_callable = |value: &Value| matches!(value, Value::Callable(_) | Value::Block(_));
        let name = as_ident(&call.func).map(ToString::to_string);
        let callee = match name
            .filter(|name| !self.variable(name).is_some_and(|variable| is_callable(&variable.value.borrow())))
        {
            Some(name) => Value::Callable(
                self.function_named(&name).map_or_else(|| self.unknown_operation(&name), Ok).at(&call.func)?,
            ),
            None => self.eval(&call.func)?,
        };
        let arguments = self.arguments(&call.args)?;
        self.mark_line(call.paren_token.span.open());
        Ok(self.call_value(&callee, arguments)?)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Flow {
        let name = call.method.to_string();
        let receiver =
            if name == "assign" { self.place(&call.receiver).at(&call.receiver)? } else { self.eval(&call.receiver)? };
        let mut arguments = self.arguments(&call.args)?;
        self.mark_line(call.method.span());
        match &receiver {
            Value::Block(block) => {
                if let Some(method) = self.method(block, &name)? {
                    return Ok(self.call_function(&method, Some(receiver), arguments)?);
                }
                if block.has_field(&name) || !builtins::takes_blocks(&name) && self.function_named(&name).is_none() {
                    return Ok(self.call_block(&block.field(&name).at(&call.method)?, arguments)?);
                }
            }
            Value::Optimizer(optimizer) => {
                if let Some(method) = self.optimizer_method(optimizer, &name) {
                    return Ok(self.call_function(&method, Some(receiver), arguments)?);
                }
            }
            Value::Gradients(gradients) if Self::gradients_parameters(&name).is_some() => {
                return Ok(self.gradients_method(gradients, &name, arguments)?);
            }
            _ => {}
        }
        // The library comes first, so that `fn gelu(x)` can call `x.gelu()`.
        let callable = self.operation_named(&name).or_else(|| self.function_named(&name));
        let callable = callable.map_or_else(|| self.unknown_operation(&name), Ok).at(&call.method)?;
        arguments.positional.insert(0, receiver);
        Ok(self.call_value(&Value::Callable(callable), arguments)?)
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
        let (MemberKind::Sequence(_), false) = (&block.member.kind, arguments.positional.is_empty()) else {
            refuse!("{} has no `forward` for these arguments, so it cannot be called", block.describe());
        };
        for member in block.members()? {
            arguments.positional[0] = self.call_block(&member, arguments.clone())?;
        }
        Ok(arguments.positional.swap_remove(0))
    }

    fn call_closure(&mut self, closure: &Closure, arguments: Arguments) -> Result<Value> {
        let patterns: Vec<&Pat> = closure.syntax.inputs.iter().collect();
        let names: Vec<String> = patterns.iter().map(|pattern| pattern_name(pattern)).collect();
        let given = arguments.bind("closure", &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        let Some(given) = given.into_iter().collect::<Option<Vec<Value>>>() else {
            refuse!("this closure takes {} arguments", names.len())
        };
        self.enter(closure.origin, closure.captured.clone())?;
        let bound = patterns.into_iter().zip(given).try_for_each(|(pattern, value)| self.bind(pattern, value));
        let result = bound.and_then(|()| returned(self.eval(&closure.syntax.body))).and_then(|value| {
            match &closure.syntax.output {
                ReturnType::Type(_, ty) => self.conform(value, ty, "the result").at(ty),
                ReturnType::Default => Ok(value),
            }
        });
        self.leave(result)
    }

    pub fn call_function(
        &mut self,
        function: &Function,
        receiver: Option<Value>,
        arguments: Arguments,
    ) -> Result<Value> {
        let line = self.graph.line;
        self.enter(function.origin, Vec::new())?;
        let result = self.bind_receiver(function, receiver).and_then(|()| self.bind_arguments(function, arguments));
        let result = result
            .and_then(|()| returned(self.block(&function.body)))
            .and_then(|value| self.check_result(function, value));
        self.graph.line = line;
        self.leave(result)
    }

    fn bind_receiver(&mut self, function: &Function, receiver: Option<Value>) -> Result<()> {
        let name = &function.signature.ident;
        let receiver = match (function.signature.receiver(), receiver) {
            (Some(_), Some(receiver)) => receiver,
            (None, None) => return Ok(()),
            (Some(_), None) => refuse!("`{name}` is a method; call it as `block.{name}(..)`"),
            (None, Some(_)) => refuse!("`{name}` takes no `self`; call it as `Self::{name}(..)`"),
        };
        if let Value::Block(block) = &receiver
            && let MemberKind::Block(instance) = &block.member.kind
        {
            self.set_training(block.training);
            for (name, value) in self.method_constants(function, instance)?.into_iter().flatten() {
                self.define(&name, value, false);
            }
        }
        self.define("self", receiver, false);
        Ok(())
    }

    fn bind_arguments(&mut self, function: &Function, arguments: Arguments) -> Result<()> {
        let callee = function.signature.ident.to_string();
        let inputs = function.signature.inputs.iter();
        let parameters: Vec<_> =
            inputs.filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None }).collect();
        let names: Vec<String> = parameters.iter().map(|parameter| pattern_name(&parameter.pat)).collect();
        let given = arguments.bind(&callee, &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        for ((parameter, name), given) in parameters.into_iter().zip(&names).zip(given) {
            let value = match (given, attribute(&parameter.attrs, "default")) {
                (Some(value), _) => value,
                (None, Some(default)) => self.constant(&attribute_value(default)?)?,
                (None, None) => refuse!("`{callee}` needs the argument `{name}`"),
            };
            let value = self.conform(value, &parameter.ty, &format!("`{name}` of `{callee}`"))?;
            self.bind(&parameter.pat, value)?;
        }
        Ok(())
    }

    fn check_result(&mut self, function: &Function, value: Value) -> Result<Value> {
        let what = format!("the result of `{}`", function.signature.ident);
        let checked = match &function.signature.output {
            // The library's functions also fold constants, whatever they declare.
            _ if function.origin == Origin::Library => Ok(value),
            ReturnType::Type(_, ty) => self.conform(value, ty, &what),
            ReturnType::Default if value.as_list().is_ok_and(<[Value]>::is_empty) => Ok(value),
            ReturnType::Default => Err(format!("{what} is {}, but no `->` declares one", self.describe(&value)).into()),
        };
        match function.body.stmts.last() {
            Some(Stmt::Expr(tail, None)) => checked.at(tail),
            _ => checked.at(&function.signature.output),
        }
    }

    fn method(&mut self, block: &BlockRef, name: &str) -> Result<Option<Rc<Function>>> {
        let MemberKind::Block(instance) = &block.member.kind else { return Ok(None) };
        for method in instance.declaration.methods_seen(name, self.origin()) {
            if self.method_constants(method, instance)?.is_some() {
                return Ok(Some(Rc::clone(method)));
            }
        }
        Ok(None)
    }

    /// The const parameters that a method sees, or `None` if its `impl` is for another instance.
    pub fn method_constants(&mut self, method: &Function, instance: &Instance) -> Result<Option<Vec<(String, Value)>>> {
        // Another module's `impl` is for its own alias, and the parameters' names mean nothing there.
        if method.origin != instance.declaration.origin {
            let is_meant = |(origin, alias): &(Origin, _)| *origin == method.origin && method.owner() == Some(alias);
            return Ok(instance.aliases.iter().any(is_meant).then(Vec::new));
        }
        let mut constants = instance.constants.clone();
        let Some((generics, ty)) = method.within.as_deref().filter(|_| !constants.is_empty()) else {
            return Ok(Some(constants));
        };
        self.enter(method.origin, Vec::new())?;
        let applies = self.through_aliases(ty, |this, ty| {
            let mut applies = true;
            for (position, argument) in syntax::type_arguments(ty)?.into_iter().enumerate() {
                let is_meant = |&(index, (name, _)): &(usize, &(String, Value))| {
                    argument.name.as_ref().map_or(index == position, |written| *written == name.to_lowercase())
                };
                let Some((_, (_, value))) = instance.constants.iter().enumerate().find(is_meant) else {
                    refuse!(at argument.value, "`{}` has no such parameter", instance.declaration.item.ident);
                };
                match as_ident(&argument.value)
                    .filter(|name| generics.const_params().any(|declared| declared.ident == **name))
                {
                    Some(name) => constants.push((name.to_string(), value.clone())),
                    None => {
                        let wanted = this.constant(&argument.value)?;
                        applies &=
                            this.operate(syn::BinOp::Eq(Default::default()), wanted, value.clone())?.as_bool()?;
                    }
                }
            }
            Ok(applies)
        });
        Ok(self.leave(applies)?.then_some(constants))
    }

    pub(super) fn function_named(&self, name: &str) -> Option<Callable> {
        let own = self.items.function(name, self.origin());
        own.cloned().map(Callable::Function).or_else(|| self.operation_named(name))
    }

    fn operation_named(&self, name: &str) -> Option<Callable> {
        let written = self.items.library_function(name, self.origin()).cloned().map(Callable::Function);
        written.or_else(|| Builtin::named(name, self.origin()).map(Callable::Builtin))
    }

    pub(super) fn qualified_function(&self, path: &[&str]) -> Option<Callable> {
        let declaration = match *path {
            ["primitive", name] if self.origin() == Origin::Library => {
                return Builtin::named(name, Origin::Library).map(Callable::Builtin);
            }
            ["f32" | "Tensor", name] => return self.operation_named(name),
            ["Self", _] => match &*self.variable("self")?.value.borrow() {
                Value::Block(BlockRef { member, .. }) => match &member.kind {
                    MemberKind::Block(instance) => Rc::clone(&instance.declaration),
                    _ => return None,
                },
                _ => return None,
            },
            [owner, _] => Rc::clone(self.items.structure(owner, self.origin())?),
            _ => return None,
        };
        declaration.methods_seen(path[1], self.origin()).first().map(|method| Callable::Function(Rc::clone(method)))
    }

    fn unknown_operation<T>(&self, name: &str) -> Result<T> {
        let library = self.items.library_functions.iter().filter(|(_, function)| function.is_public);
        let module = self.items.module(self.origin());
        let functions = library.map(|(name, _)| name).chain(module.functions.keys()).chain(module.imports.keys());
        let functions = functions.map(String::as_str);
        refuse!(
            "there is no operation named `{name}`{}",
            suggestion(name, functions.chain(Builtin::public_names().map(|name| -> &str { name })))
        )
    }
}

fn returned(flow: Flow) -> Result<Value> {
    flow.or_else(|stop| if let Stop::Return(value) = stop { Ok(value) } else { Err(stop.into_fault()) })
}

fn pattern_name(pattern: &Pat) -> String {
    match pattern {
        Pat::Ident(name) => name.ident.to_string(),
        Pat::Type(typed) => pattern_name(&typed.pat),
        _ => "_".into(),
    }
}
