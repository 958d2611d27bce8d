//! Reads an `#[optimizer]` struct: `pub` hyperparameters, and state for each parameter.

use crate::builtins;
use crate::diagnostic::{Locate, Result, refuse};
use crate::eval::{Evaluator, Value};
use crate::hosts::{Address, Optimizer, Setting, State, Word};
use crate::items::{Items, Struct};
use crate::syntax::{attribute, attribute_value, bare_type, dtype_named, is_public, type_name};
use std::rc::Rc;
use syn::{Field, Type};
use tensor_compiler::graph::DType;

pub(super) fn read(items: &Items, declaration: &Rc<Struct>, address: Address) -> Result<Optimizer> {
    let item = &declaration.item;
    if !item.generics.params.is_empty() {
        refuse!(at item.generics, "an optimizer takes no parameters; its model's type is added for it");
    }
    if declaration.methods_named("update").next().is_none() {
        refuse!(at item.ident, "an optimizer needs `fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor`");
    }
    let mut optimizer =
        Optimizer { declaration: Rc::clone(declaration), address, settings: Vec::new(), states: Vec::new() };
    let mut evaluator = builtins::evaluator(items, declaration.origin);
    item.fields.iter().try_for_each(|field| add_field(&mut optimizer, &mut evaluator, field).at(field))?;
    Ok(optimizer)
}

fn add_field(optimizer: &mut Optimizer, evaluator: &mut Evaluator, field: &Field) -> Result<()> {
    let Some(name) = field.ident.clone() else { refuse!("an optimizer's fields have names") };
    let mut constant = |attribute_name: &str| {
        attribute(&field.attrs, attribute_name).map(|found| evaluator.constant(&attribute_value(found)?)).transpose()
    };
    if let Some(kind) = type_name(&field.ty).filter(|kind| *kind == "State" || *kind == "ScalarState") {
        let if_absent = constant("if_absent")?.map(|value| value.as_number()).transpose()?;
        optimizer.states.push(State { name: name.to_string(), is_scalar: kind == "ScalarState", if_absent });
        return Ok(());
    }
    let (true, Some(default)) = (is_public(&field.vis), constant("default")?) else {
        refuse!("an optimizer's field is a `State`, a `ScalarState`, or a `pub` scalar with a `#[default(..)]`");
    };
    let default = evaluator.conform(default, &field.ty, &format!("`{name}`"))?;
    let (types, defaults, is_tuple): (Vec<&Type>, Vec<Value>, bool) = match bare_type(&field.ty) {
        Type::Tuple(tuple) => (tuple.elems.iter().collect(), default.as_list()?.to_vec(), true),
        scalar => (vec![scalar], vec![default], false),
    };
    let word = |(ty, default): (&Type, Value)| match type_name(ty).and_then(|name| dtype_named(&name.to_string())) {
        Some(DType::Bool) => Ok(Word { dtype: DType::Bool, default: default.as_bool()?.into() }),
        Some(dtype @ (DType::F32 | DType::I32 | DType::U32)) => Ok(Word { dtype, default: default.as_number()? }),
        _ => refuse!(at ty, "a hyperparameter is `f32`, `i32`, `u32`, `bool`, or a tuple of those"),
    };
    let words = types.into_iter().zip(defaults).map(word).collect::<Result<_>>()?;
    optimizer.settings.push(Setting { field: field.clone(), name, is_tuple, words });
    Ok(())
}
