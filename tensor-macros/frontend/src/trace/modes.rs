//! Finds the entry points whose `&mut` may be meant only for state, and would also put a layer in training mode.

use super::entry::{Attempt, Trace};
use crate::diagnostic::{Result, listed, refuse};
use crate::syntax::attribute;

/// An entry point trains if it takes a gradient, or has no other reason for its `&mut`. Any other must say which mode
/// it means, if the two modes give different graphs.
pub fn check(attempt: &Attempt, as_borrowed: &Trace) -> Result<()> {
    let function = &attempt.signature.function;
    let is_stated = attribute(&function.attributes, "mode").is_some();
    let has_no_state = as_borrowed.body.is_ok() && as_borrowed.written.is_empty();
    let mutable: Vec<String> = attempt.mutable_models().collect();
    if is_stated || has_no_state || mutable.is_empty() || !as_borrowed.trains_without_gradients {
        return Ok(());
    }
    let evaluating = |models: &[String]| Attempt { evaluating: models.to_vec(), ..attempt.clone() }.run();
    let mut evaluated = evaluating(&mutable);
    let stateful = std::mem::take(&mut evaluated.written);
    if stateful.is_empty() {
        return Ok(());
    }
    if stateful != mutable {
        evaluated = evaluating(&stateful);
    }
    // The mode is also in doubt if the code fails only in training, as a batch norm of one sample does.
    let is_in_doubt = match (&evaluated.body, &as_borrowed.body) {
        (Err(_), _) => false,
        (Ok(evaluated), Err(_)) => !evaluated.interface.training.takes_gradients,
        (Ok(evaluated), Ok(trained)) => evaluated.graph.to_string() != trained.graph.to_string(),
    };
    if is_in_doubt {
        let models: Vec<String> = stateful.iter().map(|name| format!("`{name}`")).collect();
        refuse!(
            "which mode is meant? `{}` borrows {} as `&mut` to write its state, and takes no gradient, but `&mut` also \
             means training mode, which changes what it computes; put `#[mode(eval)]` or `#[mode(train)]` on it",
            function.signature.ident,
            listed(&models, "and")
        );
    }
    Ok(())
}
