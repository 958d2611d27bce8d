//! Finds the function, method or field that a called name means.

use super::handles::Gradients;
use super::inline::fits_parameters;
use super::value::Callable;
use super::{Arguments, BlockRef, Evaluator, Value};

use crate::diagnostic::{Fault, Result, refuse};
use crate::items::Function;
use crate::origin::Origin;
use std::rc::Rc;

/// What `receiver.name(..)` calls.
pub(super) enum Method {
    Declared(Rc<Function>, Value),
    Field(BlockRef),
    OfGradients(Rc<Gradients>),
    /// A free function, which takes the receiver as its first argument.
    Free(Callable, Value),
}

impl Evaluator<'_> {
    pub(super) fn method_of(&mut self, receiver: Value, name: &str) -> Result<Method> {
        match &receiver {
            Value::Block(block) => {
                if let Some(method) = self.method(block, name)? {
                    return Ok(Method::Declared(method, receiver));
                }
                let is_single = block.instance().is_some();
                let takes_it = self.builtins.takes_blocks(name) || self.items.function(name, self.origin()).is_some();
                if block.has_field(name) || !takes_it && (is_single || self.function_named(name).is_none()) {
                    let hint = || format!("; for the operation, write `x.{name}(..)`");
                    let is_operation = |_: &Fault| self.operation_named(name).is_some();
                    let explained = |fault| if is_operation(&fault) { fault.followed_by(&hint()) } else { fault };
                    return block.field(name).map(Method::Field).map_err(explained);
                }
            }
            Value::Optimizer(optimizer) if let Some(method) = self.optimizer_method(optimizer, name) => {
                return Ok(Method::Declared(method, receiver));
            }
            Value::Gradients(gradients) if Self::gradients_parameters(name).is_some() => {
                return Ok(Method::OfGradients(Rc::clone(gradients)));
            }
            _ => {}
        }
        let callable = match self.operation_named(name) {
            None if self.is_inside(name) => refuse!(
                "inside `fn {name}`, `.{name}(..)` means the library's, and it has none; to recurse, write `{name}(..)`"
            ),
            of_the_library => of_the_library.or_else(|| self.function_named(name)),
        };
        callable.map(|callable| Method::Free(callable, receiver)).ok_or_else(|| self.unknown_operation(name))
    }

    /// Where both the library and the module have a `name`, `receiver.name(..)` is the one that takes the arguments,
    /// and an error if both do. So a call keeps its meaning or fails, whatever names the library gains.
    pub(super) fn choose_method(&mut self, method: Method, name: &str, arguments: &Arguments) -> Result<Method> {
        let Some(of_the_module) = self.items.function(name, self.origin()).filter(|_| !self.is_inside(name)) else {
            return Ok(method);
        };
        let with = |receiver: &Value| {
            let mut all = arguments.clone();
            all.positional.insert(0, receiver.clone());
            all
        };
        let (receiver, library_fits) = match &method {
            Method::Declared(function, receiver) if function.origin == Origin::Library => {
                (receiver.clone(), fits_parameters(function, arguments.clone()))
            }
            Method::Free(Callable::Function(function), receiver) if function.origin == Origin::Library => {
                (receiver.clone(), fits_parameters(function, with(receiver)))
            }
            Method::Free(Callable::Builtin(builtin), receiver) => (receiver.clone(), builtin.fits(with(receiver))),
            Method::OfGradients(gradients) => (Value::Gradients(Rc::clone(gradients)), true),
            _ => return Ok(method),
        };
        if !self.accepts(of_the_module, with(&receiver))? {
            return Ok(method);
        }
        if library_fits {
            let other = match method {
                Method::Free(..) => format!("write `Tensor::{name}(x, ..)`"),
                _ => "rename yours".into(),
            };
            refuse!(
                "`.{name}(..)` could mean your `{name}` or the library's; for yours write `{name}(x, ..)`, and for the library's {other}"
            );
        }
        Ok(Method::Free(Callable::Function(Rc::clone(of_the_module)), receiver))
    }

    /// Inside `fn name`, `.name(..)` is always the library's, so that `fn gelu(x)` can call `x.gelu()`.
    fn is_inside(&self, name: &str) -> bool {
        self.frame().function.as_ref().is_some_and(|function| function == name)
    }

    pub(super) fn method(&mut self, block: &BlockRef, name: &str) -> Result<Option<Rc<Function>>> {
        let Some(instance) = block.instance() else { return Ok(None) };
        for method in instance.declaration.methods_seen(name, self.origin()) {
            if self.method_constants(method, instance)?.is_some() {
                return Ok(Some(Rc::clone(method)));
            }
        }
        Ok(None)
    }

    pub(super) fn function_named(&self, name: &str) -> Option<Callable> {
        let of_the_module = self.items.function(name, self.origin());
        of_the_module.cloned().map(Callable::Function).or_else(|| self.operation_named(name))
    }

    pub(super) fn operation_named(&self, name: &str) -> Option<Callable> {
        let written = self.items.library_function(name, self.origin()).cloned().map(Callable::Function);
        written.or_else(|| self.builtins.named(name, self.origin()).map(Callable::Builtin))
    }

    /// What `self` is, inside a method of a block.
    pub(super) fn self_block(&self) -> Option<BlockRef> {
        if let Value::Block(block) = &*self.variable("self")?.value.borrow() { Some(block.clone()) } else { None }
    }

    pub(super) fn qualified_function(&self, path: &[&str]) -> Option<Callable> {
        let declaration = match *path {
            ["primitive", name] if self.origin() == Origin::Library => {
                return self.builtins.named(name, Origin::Library).map(Callable::Builtin);
            }
            ["onnx", name] if self.items.library.onnx.contains(name) => {
                return self.items.library_function(name, Origin::Library).cloned().map(Callable::Function);
            }
            ["f32" | "Tensor", name] => return self.operation_named(name),
            ["Self", _] => Rc::clone(&self.self_block()?.instance()?.declaration),
            [owner, _] => Rc::clone(self.items.structure(owner, self.origin())?),
            _ => return None,
        };
        declaration.methods_seen(path[1], self.origin()).first().map(|method| Callable::Function(Rc::clone(method)))
    }
}
