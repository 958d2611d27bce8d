//! What a model may do, but probably does not mean to.

mod untrained;

use crate::trace::Traced;
use proc_macro2::Span;

pub struct Warning {
    /// rustc shows this name before the message.
    pub name: &'static str,
    pub place: Span,
    pub message: String,
}

pub fn warnings(traced: &Traced) -> Vec<Warning> {
    untrained::warnings(traced).into_iter().collect()
}
