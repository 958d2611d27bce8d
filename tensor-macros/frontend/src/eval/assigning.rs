//! What may stand before `.assign`: a field, a variable that holds one, or a view of either.

use super::{Evaluator, Value};
use crate::syntax::{as_ident, bare};
use syn::Expr;
use tensor_compiler::graph;

/// A variable through which a field is written, and the contents of the field that it held.
pub(super) struct WrittenThrough {
    name: String,
    old: graph::Value,
}

impl Evaluator<'_> {
    /// Marks `place`, which `receiver` gave, as assignable if it is.
    pub(super) fn prepare_assignment(&mut self, place: &mut Value, receiver: &Expr) -> Option<WrittenThrough> {
        let &mut Value::Tensor(view) = place else { return None };
        let old = self.graph.viewed_value(view, |value| self.field_behind(value).is_some())?;
        let (root, has_a_field) = root_of(receiver, false);
        let name = as_ident(root).map(ToString::to_string);
        let name = name.filter(|name| self.variable(name).is_some_and(|variable| holds(&variable.value.borrow(), old)));
        // A variable that holds only a view would keep its old elements, so nothing is written through one.
        if has_a_field || name.is_some() {
            self.state.assigned_parts.insert(view);
            if view == old {
                *place = self.field_behind(old)?;
            }
        }
        Some(WrittenThrough { name: name?, old })
    }

    /// Gives the variable the field's new contents, as a reference would have them.
    pub(super) fn follow_assignment(&mut self, WrittenThrough { name, old }: &WrittenThrough) {
        let Some(new) = self.field_behind(*old).map(|field| self.read_place(field)) else { return };
        if let Some(variable) = self.variable(name) {
            variable.value.replace_with(|held| replaced(held, *old, &new));
        }
    }
}

/// The expression that a chain of indices, methods and fields starts from, and whether it has a field.
fn root_of(expr: &Expr, has_a_field: bool) -> (&Expr, bool) {
    match bare(expr) {
        Expr::Index(index) => root_of(&index.expr, has_a_field),
        Expr::MethodCall(call) => root_of(&call.receiver, has_a_field),
        Expr::Field(field) => root_of(&field.base, true),
        other => (other, has_a_field),
    }
}

fn holds(value: &Value, tensor: graph::Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(|item| holds(item, tensor)),
        other => matches!(other, Value::Tensor(own) if *own == tensor),
    }
}

fn replaced(value: &Value, old: graph::Value, new: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(|item| replaced(item, old, new)).collect()),
        _ if holds(value, old) => new.clone(),
        _ => value.clone(),
    }
}
