//! Results that nothing uses. Their expression was probably meant to change something in place.

use super::{Evaluator, Flow, Value};
use crate::diagnostic::{Result, refuse};
use crate::origin::Origin;
use crate::syntax::{bare, words};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::{Expr, Local, Stmt};

impl Evaluator<'_> {
    /// Evaluates a statement. It may drop `()`, or a constant or size if it has also done something else. It
    /// may drop tensors if it has appended to a cache, as reading a prompt does.
    pub(super) fn discard(&mut self, expr: &Expr) -> Flow {
        let (before, cache_writes) = (self.effects, self.state.cache_writes);
        let value = self.eval(expr)?;
        let has_appended = self.state.cache_writes > cache_writes;
        let is_plain = |part: &Value| match part {
            Value::Tensor(_) => has_appended,
            _ => matches!(part, Value::Int(_)) || part.is_constant(),
        };
        let had_effect = self.effects > before || self.origin() == Origin::Library;
        if !any_part(&value, &|part| !(had_effect && is_plain(part))) {
            return Ok(Value::unit());
        }
        self.check_dropped(&value, expr)?;
        let advice = match value {
            Value::Gradients(_) => "pass them to `opt.step(self, ..)`",
            _ => "no operation works in place, so assign it to a variable, or remove the `;` to return it",
        };
        refuse!(at expr, "this gives {}, and nothing uses the result; {advice}", self.describe(&value))
    }

    /// Not even `_` may take a block, since `_ = model.eval()` is a habit from PyTorch.
    pub(super) fn check_dropped(&self, value: &Value, expr: &Expr) -> Result<()> {
        if any_part(value, &|part| matches!(part, Value::Block(_))) {
            refuse!(
                at expr,
                "this gives {}, and nothing uses the result; `eval()` changes nothing in place, so call what it gives, \
                 as in `self.layer.eval()(x)`, or put `#[mode(eval)]` on the function",
                self.describe(value)
            );
        }
        Ok(())
    }

    /// Counts an assertion or an assignment as an effect, unless it is in the library.
    pub(super) fn note_effect(&mut self) {
        self.effects += usize::from(self.origin() != Origin::Library);
    }
}

/// Whether `local` binds the result of `eval()` and `rest` never reads it, as if it were a guard that set the mode.
pub(super) fn is_unread_mode(local: &Local, rest: &[Stmt]) -> bool {
    fn sets_mode(expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Tuple(tuple) => tuple.elems.iter().any(sets_mode),
            other => matches!(other, Expr::MethodCall(call) if call.method == "eval"),
        }
    }
    local.init.as_ref().is_some_and(|init| sets_mode(&init.expr)) && {
        let (mut bound, mut read) = (BTreeSet::new(), BTreeSet::new());
        words(local.pat.to_token_stream(), &mut bound);
        rest.iter().for_each(|statement| words(statement.to_token_stream(), &mut read));
        bound.intersection(&read).all(|word| word == "_" || word == "mut")
    }
}

/// Whether `test` holds for `value`, or for any element of it if it is a list.
fn any_part(value: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    if let Value::List(items) = value { items.iter().any(|item| any_part(item, test)) } else { test(value) }
}
