//! Checks a value against a written type.

use super::{Evaluator, Value, are_wide_integers};
use crate::diagnostic::{Locate, Result, Topic, hint, refuse};
use crate::items::Struct;
use crate::syntax::{self, TensorType, bare_type, declared_dimension, dtype_named, type_name};
use quote::{ToTokens, format_ident, quote};
use std::rc::Rc;
use syn::{Expr, Type};
use tensor_compiler::graph::DType;
use tensor_compiler::size::{Dim, ShapeText, Size};

impl Evaluator<'_> {
    /// Gives `value` as `ty` holds it, and defines the dimensions that `ty` names for the first time.
    /// `what` names the value in an error.
    pub fn conform(&mut self, value: Value, ty: &Type, what: &str) -> Result<Value> {
        self.descend()?;
        let conformed = self.through_aliases(ty, |this, ty| this.conform_plain(value, bare_type(ty), what));
        self.ascend();
        conformed
    }

    fn conform_plain(&mut self, value: Value, ty: &Type, what: &str) -> Result<Value> {
        let name = type_name(ty).map(ToString::to_string).unwrap_or_default();
        let expected = match (ty, &*name, &value) {
            (Type::Reference(reference), ..) => {
                if reference.mutability.is_some() {
                    self.check_borrowed_mutably(&value)?;
                }
                return self.conform(value, &reference.elem, what);
            }
            (Type::Infer(_), ..) | (_, "Option", Value::None) => return Ok(value),
            (Type::ImplTrait(_) | Type::FnPtr(_), _, Value::Callable(_) | Value::Block(_)) => {
                return Ok(self.conform_function(value, ty));
            }
            (Type::ImplTrait(_) | Type::FnPtr(_), ..) => "a function".into(),
            (_, "Option", _) => match syntax::generic_arguments(ty).next() {
                Some(syn::GenericArgument::Type(inner)) => return self.conform(value, inner, what),
                _ => return Ok(value),
            },
            (Type::Tuple(_) | Type::Array(_) | Type::Slice(_), _, Value::Block(_)) => {
                let members = Value::List(self.elements(&value)?.into());
                return self.conform_plain(members, ty, what).map(|_| value);
            }
            (Type::Tuple(tuple), _, Value::List(items)) if items.len() == tuple.elems.len() => {
                let items = items.iter().zip(&tuple.elems).map(|(item, ty)| self.conform(item.clone(), ty, what));
                return items.collect::<Result<_>>().map(Value::List);
            }
            (Type::Tuple(tuple), ..) => format!("a tuple of {}", tuple.elems.len()),
            (Type::Array(syn::TypeArray { elem, .. }) | Type::Slice(syn::TypeSlice { elem, .. }), ..) => {
                let length =
                    if let Type::Array(array) = ty { Some(self.constant(&array.len)?.as_count()?) } else { None };
                match value.as_list().ok().filter(|items| length.is_none_or(|length| length == items.len())) {
                    Some(items) => {
                        let items = items.iter().map(|item| self.conform(item.clone(), elem, what));
                        let items = Value::List(items.collect::<Result<_>>()?);
                        return Ok(self.derived_from([&value], items));
                    }
                    None => length.map_or("an array".into(), |length| format!("an array of {length}")),
                }
            }
            (Type::Macro(call), "Tensor", Value::Tensor(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_)) => {
                return self.conform_tensor(&value, &call.mac, what);
            }
            (_, "Tensor", Value::Tensor(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_)) => {
                return self.tensor(&value).map(Value::Tensor);
            }
            (_, "Tensor", _) => "a tensor".into(),
            (_, "f32" | "f64", Value::Float(_) | Value::Int(_)) => return self.convert(&value, DType::F32),
            (_, "usize" | "u32" | "u8", Value::Int(size)) if size.bound() < 0 => "a size, which is not negative".into(),
            (_, "u32" | "u8" | "i32", Value::Int(size))
                if syntax::integer_limit(&name).is_some_and(|limit| size.range().0 > limit) =>
            {
                format!("within the range of `{name}`")
            }
            (_, "usize" | "u32" | "u8" | "isize" | "i32" | "i64", Value::Int(_))
            | (_, "bool", Value::Bool(_))
            | (_, "str", Value::Text(_))
            | (_, "DType", Value::DType(_)) => return Ok(value),
            (_, "Gradients", Value::Gradients(_)) => return self.conform_instance(value, ty, what),
            (_, _, Value::Tensor(tensor)) if let Some(dtype) = dtype_named(&name) => {
                let node = &self.graph[*tensor];
                if serves_as(node.dtype, dtype) && node.shape.iter().all(|size| size.is(1)) {
                    let scalar = self.graph.reshape(*tensor, &[]);
                    return Ok(Value::Tensor(self.converted(scalar, dtype)));
                }
                format!("one `{name}`")
            }
            (_, "usize" | "isize" | "i32" | "i64", _) => "an integer".into(),
            (_, "str", _) => "a string".into(),
            (_, "DType", _) => "`f32`, `i32`, `u32`, `u8` or `bool`".into(),
            (_, "Self", Value::Block(_)) => {
                let expected = self.self_block().and_then(|block| Some(Rc::clone(&block.instance()?.declaration)));
                match expected
                    .filter(|expected| self.declaration_of(&value).is_none_or(|given| !Rc::ptr_eq(given, expected)))
                {
                    Some(expected) => format!("`{}`", expected.item.ident),
                    None => return Ok(value),
                }
            }
            (_, "bool", _) => "`true` or `false`".into(),
            (_, "f32" | "f64", _) => "a number".into(),
            (_, "u32" | "u8", _) => "an integer".into(),
            (_, _, Value::Block(_) | Value::Optimizer(_)) if let Some(declaration) = self.declaration_of(&value) => {
                match self.items.structure(&name, self.origin()) {
                    Some(named) if Rc::ptr_eq(named, declaration) => return self.conform_instance(value, ty, what),
                    Some(named) if named.item.ident == declaration.item.ident => format!("another module's `{name}`"),
                    None if declaration.item.ident == name => {
                        refuse!(at ty, "there is no `{name}` here; import it with `use`")
                    }
                    _ => format!("`{name}`"),
                }
            }
            (Type::Path(_) | Type::Macro(_), ..)
                if !["Self", "Gradients"].contains(&&*name) && self.items.structure(&name, self.origin()).is_none() =>
            {
                let blocks = self.items.module(self.origin()).structs.keys().map(String::as_str);
                let hint = hint(Topic::Type, &name, blocks.chain(["Tensor", "usize", "bool", "f32", "i32", "u32"]));
                refuse!(at ty, "there is no type `{name}` here{hint}")
            }
            _ => format!("`{}`", if name.is_empty() { ty.to_token_stream().to_string() } else { name.clone() }),
        };
        let hint = match (&*name, &value) {
            ("f32", Value::Tensor(tensor)) if !self.graph[*tensor].shape.is_empty() => {
                "; reduce it with `mean()` or `sum()`"
            }
            ("f32", Value::Tensor(_)) => "; convert it with `as f32`",
            ("usize" | "isize", Value::Float(_)) => "; convert it with `as usize`",
            _ => "",
        };
        refuse!("{what} should be {expected}, but it is {}{hint}", self.describe(&value))
    }

    /// Wraps `function` in a closure that has the types of `ty`, so that each call is checked against them.
    fn conform_function(&mut self, function: Value, ty: &Type) -> Value {
        let Some((inputs, output)) = syntax::function_type(ty) else { return function };
        let names: Vec<syn::Ident> = (0..inputs.len()).map(|position| format_ident!("argument{position}")).collect();
        let output = if let syn::ReturnType::Type(_, ty) = output { quote!(#ty) } else { quote!(()) };
        self.define("__function", function, false);
        let checked = self.closure(&syn::parse_quote!(|#(#names: #inputs),*| -> #output { __function(#(#names),*) }));
        self.frame_mut().variables.pop();
        checked
    }

    fn declaration_of<'v>(&'v self, value: &'v Value) -> Option<&'v Rc<Struct>> {
        match value {
            Value::Block(block) => Some(&block.instance()?.declaration),
            Value::Optimizer(optimizer) => Some(self.optimizer_declaration(optimizer)),
            _ => None,
        }
    }

    fn conform_tensor(&mut self, value: &Value, written: &syn::Macro, what: &str) -> Result<Value> {
        let (sizes, dtype) = TensorType::in_model(&written.tokens)?;
        let tensor = if matches!(value, Value::Int(_)) { self.tensor_as(value, dtype)? } else { self.tensor(value)? };
        let (shape, given) = (self.graph[tensor].shape.clone(), self.graph[tensor].dtype);
        let mut expected = Vec::new();
        for (axis, size) in sizes.iter().enumerate() {
            expected.push(self.expected_size(size, shape.get(axis).filter(|_| shape.len() == sizes.len()), what)?);
        }
        if expected != shape {
            refuse!("{what} should have shape {}, but it has shape {}", ShapeText(&expected), ShapeText(&shape));
        }
        if !serves_as(given, dtype) {
            refuse!(
                "{what} should hold {0}, but it holds {1}; declare `dtype = {1}`, or convert with `as {0}`",
                dtype.name(),
                given.name()
            );
        }
        Ok(Value::Tensor(self.converted(tensor, dtype)))
    }

    /// Evaluates a written size. A new name in it is defined so that the result is `actual`, if possible.
    pub(super) fn expected_size(&mut self, written: &Expr, actual: Option<&Size>, what: &str) -> Result<Size> {
        let placeholder = |name: String| Size::dim(Dim { index: usize::MAX, name, bound: u32::MAX.into() });
        if let Expr::Infer(_) = syntax::bare(written) {
            return Ok(actual.cloned().unwrap_or_else(|| placeholder("_".into())));
        }
        let declared = declared_dimension(written);
        let is_new = |name: &&syn::Ident| !self.knows(&name.to_string());
        let Some(name) = declared.map(|(name, _)| name).or(syntax::as_ident(written).filter(is_new)) else {
            return self.constant(written)?.as_size().at(written);
        };
        let (plain, text) = (syntax::replace_declaration(written, &syn::parse_quote!(#name)), name.to_string());
        if self.variable(&text).is_none() {
            self.define(&text, Value::Int(placeholder(text.clone())), false);
            let pattern = self.constant(&plain)?.as_size()?;
            if let (Some(actual), Some((_, scale @ 1.., offset))) = (actual, pattern.as_scaled_dim()) {
                self.define(&text, Value::Int((actual - offset).quotient(&scale.into())), false);
            }
        }
        if let (Some((_, bound)), Some(_)) = (declared, actual) {
            let (size, bound) =
                (self.constant(&syn::parse_quote!(#name))?.as_size()?, self.constant(bound)?.as_size()?);
            let rule =
                || format!("{what} allows `{name}` up to {bound}, but it is {size}, which can reach {}", size.bound());
            self.graph.require(&bound - &size, rule)?;
        }
        self.constant(&plain)?.as_size()
    }
}

fn serves_as(given: DType, declared: DType) -> bool {
    given == declared || are_wide_integers(given, declared)
}
