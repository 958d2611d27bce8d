//! The errors for names that mean nothing where they stand.

use super::{Evaluator, Value};

use crate::diagnostic::{Fault, Topic, advice, hint, suggestion};

impl Evaluator<'_> {
    pub(super) fn unknown_operation(&self, name: &str) -> Fault {
        let habit = advice(Topic::Operation, name);
        let hint = match name.strip_suffix('_').filter(|_| habit.is_empty()) {
            Some(plain) if self.function_named(plain).is_some() => {
                format!(
                    "; none works in place, so write `x = x.{plain}(..)` for a `mut x`, or `assign` the result to a field"
                )
            }
            Some("copy" | "fill" | "zero") => "; write a buffer with `self.field.assign(value)`".into(),
            Some(plain) => format!("; none works in place{}", advice(Topic::Operation, plain)),
            None if self.items.structure(name, self.origin()).is_some() => declare_a_field(name),
            None if self.self_block().is_some_and(|block| block.has_member(name)) => {
                format!("; write `self.{name}(..)`")
            }
            None => hint(Topic::Operation, name, self.operation_names()),
        };
        format!("there is no operation named `{name}`{hint}").into()
    }

    pub(super) fn unknown_variable(&self, name: &str) -> Fault {
        let module = self.items.module(self.origin());
        let variables = self.frame().variables.iter().map(|variable| &variable.name);
        let known = variables.chain(module.constants.keys()).chain(module.imports.keys()).map(String::as_str);
        let hints = [
            if self.self_block().is_some_and(|block| block.has_member(name)) {
                format!("; write `self.{name}`")
            } else {
                advice(Topic::Type, name)
            },
            if self.items.structure(name, self.origin()).is_some() { declare_a_field(name) } else { String::new() },
            hint(Topic::Name, name, known),
        ];
        let outside = "; a model sees only its own constants, and those that it imports from a `#[model]` module";
        let hint = hints.into_iter().find(|hint| !hint.is_empty());
        let hint = hint.unwrap_or_else(|| if name.contains(char::is_lowercase) { "" } else { outside }.into());
        format!("there is no `{name}` here{hint}").into()
    }

    pub(super) fn unknown_path(&self, segments: &[&str]) -> Fault {
        let (first, last) = (segments.first().unwrap_or(&""), segments.last().unwrap_or(&""));
        let is_prefix = !advice(Topic::Name, first).is_empty();
        let hint = match *first {
            _ if is_prefix && self.function_named(last).is_some() => format!("; write `{last}`, with no prefix"),
            _ if is_prefix && !advice(Topic::Type, last).is_empty() => advice(Topic::Type, last),
            _ if self.items.structure(last, self.origin()).is_some() => declare_a_field(last),
            _ if is_prefix || *first == "Tensor" => hint(Topic::Operation, last, self.operation_names()),
            "f32" | "f64" => "; floats have constants such as `f32::INFINITY` and `f32::consts::PI`".into(),
            _ if !advice(Topic::Type, first).is_empty() => advice(Topic::Type, first),
            _ => match self.items.structure(first, self.origin()) {
                Some(_) if ["new", "init", "default"].contains(last) => declare_a_field(first),
                Some(block) => suggestion(last, block.member_names().iter().map(String::as_str)),
                None if *first == "Self" => {
                    "; constants and const parameters go by their bare names, and methods are `self.name(..)`".into()
                }
                None => "; a model names an item of another by importing it with `use`".into(),
            },
        };
        format!("there is no `{}` here{hint}", segments.join("::")).into()
    }

    /// The error for a field of a value that is neither a block nor an optimizer.
    pub(super) fn unknown_field(&self, base: &Value, name: &str) -> Fault {
        let hint = match advice(Topic::Field, name) {
            hint if hint.is_empty() && self.function_named(name).is_some() => format!("; write `.{name}()`"),
            _ if name.parse::<usize>().is_ok() && matches!(base, Value::Tensor(_)) => "; it is not a tuple".into(),
            hint => hint,
        };
        format!("{} has no field `{name}`{hint}", self.describe(base)).into()
    }

    /// Whether `.name(..)` could mean something, on some receiver.
    pub(super) fn is_some_method(&self, name: &str) -> bool {
        self.function_named(name).is_some()
            || Self::gradients_parameters(name).is_some()
            || self.items.structures().any(|block| block.member_names().iter().any(|member| member == name))
    }

    fn operation_names(&self) -> impl Iterator<Item = &str> {
        let module = self.items.module(self.origin());
        let functions = module.functions.keys().chain(module.imports.keys());
        let operations = self.items.library.public_functions().chain(self.builtins.public_names()).chain(["clip_norm"]);
        functions.map(String::as_str).chain(operations.map(|name| -> &str { name }))
    }
}

fn declare_a_field(block: &str) -> String {
    format!("; a block is declared as a field, as in `layer: {block}![..]`, and called as `self.layer(x)`")
}
