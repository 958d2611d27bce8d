//! `#[mode(eval)]` and `#[mode(train)]` on a function.

use super::{Arguments, Evaluator, Value};
use crate::diagnostic::{Result, refuse};
use crate::items::Function;
use crate::syntax::{as_ident, attribute, attribute_value};

impl Evaluator<'_> {
    /// Sets the mode that `function` asks for, once its frame has its receiver. Gives the arguments in that mode.
    pub(super) fn enter_mode(&mut self, function: &Function, mut arguments: Arguments) -> Result<Arguments> {
        let Some(mode) = attribute(&function.attributes, "mode") else { return Ok(arguments) };
        // A method's own layers follow `self`, whatever else it borrows.
        let lends_training =
            function.signature.receiver().is_none() && arguments.values_mut().any(|argument| is_training(argument));
        match as_ident(&attribute_value(mode)?).map(ToString::to_string).as_deref() {
            Some("eval") => {
                self.set_training(false);
                self.variable("self").iter().for_each(|receiver| set_evaluating(&mut receiver.value.borrow_mut()));
                arguments.values_mut().for_each(set_evaluating);
            }
            Some("train") if self.training() || lends_training => {}
            Some("train") => refuse!(
                at mode,
                "`{}` is called in evaluation mode; a block trains only where the entry point borrows it as `&mut`",
                function.signature.ident
            ),
            _ => refuse!(at mode, "write `#[mode(eval)]` or `#[mode(train)]`"),
        }
        Ok(arguments)
    }
}

fn set_evaluating(value: &mut Value) {
    match value {
        Value::Block(block) => block.training = false,
        Value::List(items) if items.iter().any(is_training) => {
            std::rc::Rc::make_mut(items).iter_mut().for_each(set_evaluating);
        }
        _ => {}
    }
}

fn is_training(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(is_training),
        other => matches!(other, Value::Block(block) if block.training),
    }
}
