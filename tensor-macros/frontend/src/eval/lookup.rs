//! Finds the function, method or field that a called name means.

use super::gradients::Gradients;
use super::value::Callable;
use super::{BlockRef, Evaluator, Value};
use crate::builtins::{self, Builtin};
use crate::diagnostic::{Fault, Result, refuse};
use crate::hosts::{Constant, Instance};
use crate::items::Function;
use crate::origin::Origin;
use crate::syntax::{self, as_ident};
use std::rc::Rc;

/// What `receiver.name(..)` calls.
pub(super) enum Method {
    Own(Rc<Function>, Value),
    Field(BlockRef),
    OfGradients(Rc<Gradients>),
    /// The receiver is its first argument.
    Free(Callable, Value),
}

impl Evaluator<'_> {
    pub(super) fn method_of(&mut self, receiver: Value, name: &str) -> Result<Method> {
        match &receiver {
            Value::Block(block) => {
                if let Some(method) = self.method(block, name)? {
                    return Ok(Method::Own(method, receiver));
                }
                let is_single = block.instance().is_some();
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

    pub(super) fn method(&mut self, block: &BlockRef, name: &str) -> Result<Option<Rc<Function>>> {
        let Some(instance) = block.instance() else { return Ok(None) };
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
        let mut constants: Vec<_> =
            instance.constants.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        let Some((generics, ty)) = method.within.as_deref().filter(|_| !constants.is_empty()) else {
            return Ok(Some(constants));
        };
        self.enter(method.origin, Vec::new())?;
        let applies = self.through_aliases(ty, |this, ty| {
            let mut applies = true;
            for (position, argument) in syntax::type_arguments(ty)?.into_iter().enumerate() {
                let is_meant = |&(index, (name, _)): &(usize, &(String, Constant))| {
                    argument.name.as_ref().map_or(index == position, |written| *written == name.to_lowercase())
                };
                let Some((_, (_, value))) = instance.constants.iter().enumerate().find(is_meant) else {
                    refuse!(at argument.value, "`{}` has no such parameter", instance.declaration.item.ident);
                };
                match as_ident(&argument.value)
                    .filter(|name| generics.const_params().any(|declared| declared.ident == **name))
                {
                    Some(name) => constants.push((name.to_string(), value.into())),
                    None => {
                        let wanted = this.constant(&argument.value)?;
                        applies &= this.operate(syn::BinOp::Eq(Default::default()), wanted, value.into())?.as_bool()?;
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

    /// What `self` is, inside a method of a block.
    pub(super) fn own_block(&self) -> Option<BlockRef> {
        if let Value::Block(block) = &*self.variable("self")?.value.borrow() { Some(block.clone()) } else { None }
    }

    pub(super) fn qualified_function(&self, path: &[&str]) -> Option<Callable> {
        let declaration = match *path {
            ["primitive", name] if self.origin() == Origin::Library => {
                return Builtin::named(name, Origin::Library).map(Callable::Builtin);
            }
            ["f32" | "Tensor", name] => return self.operation_named(name),
            ["Self", _] => Rc::clone(&self.own_block()?.instance()?.declaration),
            [owner, _] => Rc::clone(self.items.structure(owner, self.origin())?),
            _ => return None,
        };
        declaration.methods_seen(path[1], self.origin()).first().map(|method| Callable::Function(Rc::clone(method)))
    }
}
