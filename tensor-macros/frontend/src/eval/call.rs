//! Calls: finding what a name means, and inlining it.

use super::gradients::Gradients;
use super::value::{Callable, Closure};
use super::{Arguments, BlockRef, Callee, Evaluator, Flow, Stop, Value, at_argument};
use crate::blocks::{Instance, MemberKind};
use crate::builtins::{self, Builtin};
use crate::diagnostic::{Blame, Fault, Locate, Result, Topic, advice, refuse};
use crate::items::{Function, Origin};
use crate::syntax::{self, as_ident, as_name, attribute, attribute_value};
use std::rc::Rc;
use syn::{Expr, FnArg, Pat, ReturnType, Stmt};

/// What `receiver.name(..)` calls.
enum Method {
    Own(Rc<Function>, Value),
    Field(BlockRef),
    OfGradients(Rc<Gradients>),
    /// The receiver is its first argument.
    Free(Callable, Value),
}

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Flow {
        // A variable that cannot be called does not hide an operation: `let sum = ..; sum(x)` works.
        let is_callable = |value: &Value| matches!(value, Value::Callable(_) | Value::Block(_) | Value::Spoilt);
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
        Ok(self.call_value(&callee, arguments).map_err(|fault| self.at_argument(fault, &call.args))?)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Flow {
        let name = call.method.to_string();
        let receiver =
            if name == "assign" { self.place(&call.receiver).at(&call.receiver) } else { self.eval(&call.receiver) };
        let method = match receiver {
            Ok(receiver) => self.method_of(receiver, &name).at(&call.method).map_err(Stop::from),
            Err(Stop::Fault(fault)) if self.looks_further(&fault) && !self.is_some_method(&name) => {
                Err(fault.and(self.unknown_operation(&name).at(&call.method)).into())
            }
            Err(stop) => Err(stop),
        };
        let method = method.map_err(|stop| self.check_also(stop, &call.args))?;
        let arguments = self.arguments(&call.args)?;
        self.mark_line(call.method.span());
        let first = matches!(method, Method::Free(..)).then_some(&*call.receiver);
        let result = self.call_method(method, &name, arguments);
        Ok(result.map_err(|fault| self.at_argument(fault, first.into_iter().chain(&call.args)))?)
    }

    fn method_of(&mut self, receiver: Value, name: &str) -> Result<Method> {
        match &receiver {
            Value::Block(block) => {
                if let Some(method) = self.method(block, name)? {
                    return Ok(Method::Own(method, receiver));
                }
                let is_single = matches!(block.member.kind, MemberKind::Block(_));
                let takes_it = builtins::takes_blocks(name) || self.items.function(name, self.origin()).is_some();
                if block.has_field(name) || !takes_it && (is_single || self.function_named(name).is_none()) {
                    let hint = || format!("; for the operation, write `x.{name}(..)`");
                    let is_operation = |_: &Fault| self.operation_named(name).is_some();
                    let explained = |fault| if is_operation(&fault) { fault.followed_by(&hint()) } else { fault };
                    return block.field(name).map(Method::Field).map_err(explained);
                }
            }
            Value::Optimizer(optimizer) if let Some(method) = self.optimizer_method(optimizer, name) => {
                return Ok(Method::Own(method, receiver));
            }
            Value::Gradients(gradients) if Self::gradients_parameters(name).is_some() => {
                return Ok(Method::OfGradients(Rc::clone(gradients)));
            }
            _ => {}
        }
        // The library comes first, so that `fn gelu(x)` can call `x.gelu()`.
        let callable = self.operation_named(name).or_else(|| self.function_named(name));
        callable.map(|callable| Method::Free(callable, receiver)).ok_or_else(|| self.unknown_operation(name))
    }

    fn call_method(&mut self, method: Method, name: &str, mut arguments: Arguments) -> Result<Value> {
        match method {
            Method::Own(method, receiver) => self.call_function(&method, Some(receiver), arguments),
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

    fn call_closure(&mut self, closure: &Closure, arguments: Arguments) -> Result<Value> {
        let patterns: Vec<&Pat> = closure.syntax.inputs.iter().collect();
        let names: Vec<String> = patterns.iter().map(|pattern| pattern_name(pattern)).collect();
        let (taken, count) = (names.len(), arguments.positional.len());
        let given = if count > taken { vec![None] } else { arguments.bind("closure", &as_strs(&names))? };
        let Some(given) = given.into_iter().collect::<Option<Vec<Value>>>() else {
            refuse!(
                "the closure `|{}|` is called with {count} argument{}",
                names.join(", "),
                if count == 1 { "" } else { "s" }
            )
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
        let (line, given) = (self.graph.line, (self.origin() != Origin::Library).then(|| arguments.clone()));
        self.enter(function.origin, Vec::new())?;
        let result = self.bind_receiver(function, receiver).and_then(|()| self.bind_arguments(function, arguments));
        let result = result
            .and_then(|()| returned(self.block(&function.body)))
            .and_then(|value| self.check_result(function, value));
        self.graph.line = line;
        match (self.leave(result), given) {
            (Err(fault), Some(given)) => Err(self.leave_call(fault, function, given)),
            (result, _) => result,
        }
    }

    fn leave_call(&self, mut fault: Fault, function: &Function, given: Arguments) -> Fault {
        let is_entry = self.frames.len() == 1;
        if function.origin == Origin::User && !is_entry {
            fault = fault.called_from(self.graph.line);
        }
        let names: Vec<String> = parameters(function).map(|parameter| pattern_name(&parameter.pat)).collect();
        let (name, is_operation) = (&callee_name(function), function.origin == Origin::Library);
        self.explain(fault, &Callee { name, parameters: &as_strs(&names), is_operation }, given)
    }

    fn bind_receiver(&mut self, function: &Function, receiver: Option<Value>) -> Result<()> {
        let name = &function.signature.ident;
        let receiver = match (function.signature.receiver(), receiver) {
            (Some(_), Some(receiver)) => receiver,
            (None, None) => return Ok(()),
            (Some(_), None) => refuse!("`{name}` is a method; call it as `block.{name}(..)`"),
            (None, Some(_)) => refuse!("`{name}` takes no `self`; give it `&self`, or call it as `Self::{name}(..)`"),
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
        let callee = callee_name(function);
        let names: Vec<String> = parameters(function).map(|parameter| pattern_name(&parameter.pat)).collect();
        let given = arguments.bind(&callee, &as_strs(&names))?;
        for ((parameter, name), given) in parameters(function).zip(&names).zip(given) {
            let value = match (given, attribute(&parameter.attrs, "default")) {
                (Some(value), _) => value,
                (None, Some(default)) => self.constant(&attribute_value(default)?)?,
                (None, None) => {
                    let usage = advice(Topic::Usage, if function.origin == Origin::Library { &callee } else { "" });
                    refuse!("`{callee}({})` needs the argument `{name}`{usage}", names.join(", "))
                }
            };
            let value = self.conform(value, &parameter.ty, &format!("`{name}` of `{callee}`"));
            let value = value.map_err(|fault| fault.blaming(Blame::Parameter(name.clone())))?;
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
}

fn returned(flow: Flow) -> Result<Value> {
    flow.or_else(|stop| if let Stop::Return(value) = stop { Ok(value) } else { Err(stop.into_fault()) })
}

/// A layer of the library goes by its own name, since the user never wrote `forward`.
fn callee_name(function: &Function) -> String {
    let name = &function.signature.ident;
    function.owner().filter(|_| function.origin == Origin::Library && name == "forward").unwrap_or(name).to_string()
}

fn parameters(function: &Function) -> impl Iterator<Item = &syn::PatType> {
    function
        .signature
        .inputs
        .iter()
        .filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None })
}

fn pattern_name(pattern: &Pat) -> String {
    as_name(pattern).map_or("_".into(), ToString::to_string)
}

fn as_strs(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
