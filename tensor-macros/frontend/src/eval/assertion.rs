//! `assert!` and `assert_eq!` over constants and sizes, which fail the build with their message.

use super::{Evaluator, Flow, Stop, Value};
use crate::diagnostic::{Fault, Locate, Result, Topic, hint, refuse};
use crate::included;
use crate::origin::Origin;
use crate::syntax::{bare, comma_separated};
use quote::ToTokens;
use std::collections::btree_map::Entry;
use std::rc::Rc;
use syn::{BinOp, Expr};

impl Evaluator<'_> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Flow {
        let name = call.path.to_token_stream().to_string();
        if name == included::MACRO {
            return Ok(Value::Text(included::read(&call.tokens, &mut Default::default())?.into()));
        }
        if name == "rust" {
            return self.foreign_call(call);
        }
        if !["assert", "assert_eq"].contains(&&*name) {
            let hint = hint(Topic::Macro, &name, ["assert", "assert_eq", included::MACRO, "rust"]);
            refuse!(at call.path, "a model has only the macros `assert!`, `assert_eq!`, `include_json!` and `rust!`{hint}");
        }
        self.note_effect();
        match (&*name, &self.macro_arguments(call)?[..]) {
            ("assert", [condition, message @ ..]) => self.assert(condition, message, condition)?,
            (_, [left, right, message @ ..]) => {
                let sides = [self.eval(left)?, self.eval(right)?];
                let holds = self.operate(BinOp::Eq(Default::default()), sides[0].clone(), sides[1].clone())?;
                if !matches!(holds, Value::Bool(true)) {
                    let reason = self.message(message)?.map_or(String::new(), |reason| format!("{reason}: "));
                    return Err(self.failed(format!(
                        "{reason}{} should equal {}",
                        self.show(&sides[0]),
                        self.show(&sides[1])
                    )));
                }
            }
            _ => refuse!("`{name}!` needs more arguments"),
        }
        Ok(Value::unit())
    }

    /// The library's assertions are parsed once and cached. The user's are not, so that errors
    /// point at their own spans.
    fn macro_arguments(&mut self, call: &syn::Macro) -> Result<Rc<[Expr]>> {
        if self.origin() != Origin::Library {
            return Ok(comma_separated(&call.tokens)?.into());
        }
        Ok(Rc::clone(match self.assertions.entry(call.tokens.to_string()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(comma_separated(&call.tokens)?.into()),
        }))
    }

    /// An inequality of sizes must hold at the bounds, and is checked at each call. Anything else
    /// must be proved for all sizes.
    fn assert(&mut self, condition: &Expr, message: &[Expr], whole: &Expr) -> Flow<()> {
        let holds = match bare(condition) {
            Expr::Binary(both @ syn::ExprBinary { op: BinOp::And(_), .. }) => {
                self.assert(&both.left, message, whole)?;
                return self.assert(&both.right, message, whole);
            }
            Expr::Binary(
                order @ syn::ExprBinary { op: BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_), .. },
            ) => {
                let (left, right) = (self.eval(&order.left)?, self.eval(&order.right)?);
                if let (Value::Int(left), Value::Int(right)) = (&left, &right) {
                    let gap = if matches!(order.op, BinOp::Lt(_) | BinOp::Le(_)) { right - left } else { left - right };
                    let slack = gap - i64::from(matches!(order.op, BinOp::Lt(_) | BinOp::Gt(_)));
                    if slack.range().0 < 0 {
                        let rule = self.failure(message, whole)?;
                        self.graph.require(slack, || rule).map_err(|rule| self.failed(rule))?;
                    }
                    return Ok(());
                }
                self.operate(order.op, left, right)?
            }
            _ => self.eval(condition)?,
        };
        match holds {
            Value::Bool(true) => Ok(()),
            Value::Bool(false) | Value::Tensor(_) => Err(self.failure(message, whole).map(|rule| self.failed(rule))?),
            other => Ok(other.mismatch("a `bool`").at(condition)?),
        }
    }

    /// The user's code after an assertion relies on it, so a failure there stops the search for more mistakes.
    fn failed(&self, rule: String) -> Stop {
        let fault = Fault::from(rule);
        Stop::Fault(if self.origin() == Origin::Library { fault } else { fault.made_final() })
    }

    fn failure(&mut self, message: &[Expr], condition: &Expr) -> Result<String> {
        Ok(self
            .message(message)?
            .unwrap_or_else(|| format!("`{}` must hold for all sizes", condition.to_token_stream())))
    }

    /// Fills each `{}` with the next argument, and each `{name}` with that variable. A string is
    /// quoted, except in `{name:words}`.
    fn message(&mut self, parts: &[Expr]) -> Result<Option<String>> {
        let Some((template, arguments)) = parts.split_first() else { return Ok(None) };
        let (template_value, mut arguments) = (self.constant(template)?, arguments.iter());
        let (mut rest, mut text) = (template_value.as_text().at(template)?, String::new());
        while let Some((before, (inside, after))) =
            rest.split_once('{').and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            let value = match inside.split(':').next().filter(|name| !name.is_empty()) {
                Some(name) if self.knows(name) => Some(self.constant(&syn::parse_str(name).expect("it is a name"))?),
                Some(_) => None,
                None => arguments.next().map(|argument| self.constant(argument)).transpose()?,
            };
            let Some(value) = value else { refuse!(at template, "this message has no value for `{{{inside}}}`") };
            text += before;
            match &value {
                Value::Text(words) if inside.ends_with(":words") => text += words,
                _ => text += &self.show(&value),
            }
            rest = after;
        }
        Ok(Some(text + rest))
    }
}
