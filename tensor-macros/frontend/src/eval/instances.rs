//! Matches the arguments of a written type, as in `&Block<3, N>` or `impl Block<3, N>`, against an instance.

use super::aliases::arguments_by_parameter;
use super::{BlockRef, Evaluator, Value};
use crate::diagnostic::{Result, refuse};
use crate::hosts::Instance;
use crate::items::{Function, ImplHeader};
use crate::origin::Origin;
use crate::syntax::{self, as_ident, bare, declared_dimension};
use std::rc::Rc;
use syn::{Expr, GenericArgument, Type};

impl Evaluator<'_> {
    /// The const parameters that a method sees, or `None` if its `impl` is for another instance.
    pub fn method_constants(&mut self, method: &Function, instance: &Instance) -> Result<Option<Vec<(String, Value)>>> {
        let mut constants = Vec::new();
        if method.origin == instance.declaration.origin {
            constants.extend(instance.constants.iter().map(|(name, value)| (name.clone(), value.into())));
        } else {
            // Another module's `impl` is for its own alias, and the parameters' names mean nothing there.
            let is_meant = |(origin, alias): &(Origin, _)| *origin == method.origin && method.owner() == Some(alias);
            if !instance.aliases.iter().any(is_meant) {
                return Ok(None);
            }
        }
        let Some(ImplHeader { generics, self_ty: ty }) =
            method.within.as_deref().filter(|_| method.origin != Origin::Library)
        else {
            return Ok(Some(constants));
        };
        self.enter(method.origin, Vec::new())?;
        self.frame_mut().inferred = generics.const_params().map(|parameter| parameter.ident.to_string()).collect();
        let applies = self.through_aliases(ty, |this, ty| this.match_instance(ty, instance)).and_then(|applies| {
            for variable in &self.frame().variables {
                if !self.frame().inferred.contains(&variable.name) {
                    refuse!(at ty, "there is no `{0}` here; declare it, as in `impl<const {0}: usize>`", variable.name);
                }
                constants.push((variable.name.clone(), variable.value.borrow().clone()));
            }
            Ok(applies)
        });
        Ok(self.leave(applies)?.then_some(constants))
    }

    /// Checks the arguments of `ty`, which names the struct of `value`, or `Gradients`.
    pub(super) fn conform_instance(&mut self, value: Value, ty: &Type, what: &str) -> Result<Value> {
        if let Value::Block(block) = &value {
            if let Some(instance) = block.instance()
                && !self.match_instance(ty, instance)?
            {
                let arguments: Vec<String> =
                    instance.constants.iter().map(|(_, constant)| self.show(&constant.into())).collect();
                let name = &instance.declaration.item.ident;
                refuse!("{what} is a `{name}![{}]`, but its type gives other arguments", arguments.join(", "));
            }
            return Ok(value);
        }
        // `Self` is not checked, since a part of a model may step itself with the optimizer of the whole.
        if let Some(GenericArgument::Type(model)) = syntax::generic_arguments(ty).next()
            && syntax::type_name(model).is_some_and(|name| name != "Self")
            && let Some(whole) = self.model_behind(&value)
        {
            self.conform(Value::Block(whole), model, &format!("the model of {what}"))?;
        }
        Ok(value)
    }

    /// A placeholder for the model that an optimizer, or the host's gradients, belong to. Only its type may be used.
    fn model_behind(&self, value: &Value) -> Option<BlockRef> {
        let host = match value {
            Value::Optimizer(optimizer) => self.optimizer_host(optimizer),
            Value::Gradients(gradients) => self.kept_host(gradients)?,
            _ => return None,
        };
        let whole = BlockRef { model: 0, member: Rc::clone(&host.sound().root), training: false, writable: false };
        // Nothing may read the placeholder's tensors, and matching a tuple's members would read them.
        whole.instance().is_some().then_some(whole)
    }

    /// Whether the arguments that `ty` gives are those of `instance`. `ty` may leave any out.
    fn match_instance(&mut self, ty: &Type, instance: &Instance) -> Result<bool> {
        let item = &instance.declaration.item;
        let mut is_same = true;
        for (written, (_, value)) in
            arguments_by_parameter(&item.ident, &item.generics, ty)?.iter().zip(&instance.constants)
        {
            if let Some(written) = written {
                is_same &= self.match_argument(written, &value.into())?;
            }
        }
        Ok(is_same)
    }

    /// Whether `written` is `actual`. `_` is anything, and a new name takes the value.
    pub(super) fn match_argument(&mut self, written: &Expr, actual: &Value) -> Result<bool> {
        if let (Some(_), Value::Int(size)) = (declared_dimension(written), actual) {
            return Ok(self.expected_size(written, Some(size), "this type")? == *size);
        }
        match self.known_argument(written)? {
            Some(wanted) => Ok(matches!(self.equal(&wanted, actual)?, Value::Bool(true))),
            None => {
                as_ident(written).iter().for_each(|name| self.define(&name.to_string(), actual.clone(), false));
                Ok(true)
            }
        }
    }

    /// The value of a type's argument, unless it is `_` or a new name.
    pub(super) fn known_argument(&mut self, written: &Expr) -> Result<Option<Value>> {
        let is_new = |name: &syn::Ident| {
            let name = name.to_string();
            !self.knows(&name) && !["None", "bf16"].contains(&&*name) && syntax::dtype_named(&name).is_none()
        };
        match declared_dimension(written) {
            Some((name, _)) if is_new(name) => Ok(None),
            Some((name, _)) => {
                self.constant(&syntax::replace_declaration(written, &syn::parse_quote!(#name))).map(Some)
            }
            None if matches!(bare(written), Expr::Infer(_)) || as_ident(written).is_some_and(is_new) => Ok(None),
            None => self.constant(written).map(Some),
        }
    }
}
