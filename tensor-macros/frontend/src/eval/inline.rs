//! Inlines a function or a closure: binds its arguments, evaluates its body and checks its result.

use super::value::Closure;
use super::{Arguments, Callee, Evaluator, Flow, Stop, Value};
use crate::diagnostic::{Blame, Fault, Locate, Result, Topic, advice, refuse};
use crate::items::Function;
use crate::origin::Origin;
use crate::syntax::{as_name, attribute, attribute_value, autocast_rounds};
use syn::{FnArg, Pat, ReturnType, Stmt};

impl Evaluator<'_> {
    pub(super) fn call_closure(&mut self, closure: &Closure, arguments: Arguments) -> Result<Value> {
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
        self.frame_mut().function.clone_from(&closure.function);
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
        let (provenance, given) =
            (self.graph.provenance, (self.origin() != Origin::Library).then(|| arguments.clone()));
        self.enter(function.origin, Vec::new())?;
        let result = self
            .bind_parameters(function, receiver, arguments)
            .and_then(|()| returned(self.block(&function.body)))
            .and_then(|value| self.check_result(function, value));
        self.graph.provenance = provenance;
        match (self.leave(result), given) {
            (Err(fault), Some(given)) => Err(self.leave_call(fault, function, given)),
            (result, _) => result,
        }
    }

    fn leave_call(&self, mut fault: Fault, function: &Function, given: Arguments) -> Fault {
        let is_entry = self.frames.len() == 1;
        if function.origin == Origin::User && !is_entry {
            let name = function.signature.ident.span();
            // An ONNX file's `forward` has no lines, so all its tokens are at the attribute.
            if name.start() == function.signature.fn_token.span.start() {
                fault = fault.not_at(name);
            }
            fault = fault.called_from(self.graph.provenance.line);
        }
        let names: Vec<String> = parameters(function).map(|parameter| pattern_name(&parameter.pat)).collect();
        let (name, is_operation) = (&callee_name(function), function.origin == Origin::Library);
        self.explain(fault, &Callee { name, parameters: &as_strs(&names), is_operation }, given)
    }

    /// Whether the call of a free function would get as far as its body.
    pub(super) fn accepts(&mut self, function: &Function, arguments: Arguments) -> Result<bool> {
        let (required, named) = (self.graph.requirements.len(), self.graph.names.len());
        self.enter(function.origin, Vec::new())?;
        let is_bound = self.bind_arguments(function, arguments).is_ok();
        self.graph.requirements.truncate(required);
        self.graph.names.truncate(named);
        self.leave(Ok(is_bound))
    }

    fn bind_parameters(&mut self, function: &Function, receiver: Option<Value>, arguments: Arguments) -> Result<()> {
        self.bind_receiver(function, receiver)?;
        if function.origin == Origin::Library {
            return self.bind_arguments(function, arguments);
        }
        self.frame_mut().function = function.within.is_none().then(|| function.signature.ident.clone());
        self.apply_marks(function)?;
        let arguments = self.enter_mode(function, arguments)?;
        self.bind_arguments(function, arguments)
    }

    /// Gives the following nodes the marks that `function`'s attributes ask for. `call_function`
    /// restores the caller's marks.
    fn apply_marks(&mut self, function: &Function) -> Result<()> {
        if attribute(&function.attributes, "checkpoint").is_some() {
            let call = self.graph.node_count();
            self.graph.provenance.marks.checkpoint.get_or_insert(call);
        }
        if let Some(autocast) = attribute(&function.attributes, "autocast") {
            self.graph.provenance.marks.may_round = autocast_rounds(autocast)?;
        }
        Ok(())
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
            && let Some(instance) = block.instance()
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
        let inferred = function.signature.generics.const_params().map(|parameter| parameter.ident.to_string());
        self.frame_mut().inferred = inferred.collect();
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
}

/// Whether `arguments` name only parameters of `function`, and leave out only those that have a default.
pub(super) fn fits_parameters(function: &Function, arguments: Arguments) -> bool {
    let names: Vec<String> = parameters(function).map(|parameter| pattern_name(&parameter.pat)).collect();
    arguments.bind("", &as_strs(&names)).is_ok_and(|given| {
        parameters(function)
            .zip(given)
            .all(|(parameter, given)| given.is_some() || attribute(&parameter.attrs, "default").is_some())
    })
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
