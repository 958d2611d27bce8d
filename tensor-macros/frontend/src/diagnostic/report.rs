//! Collects a module's errors.

use super::Result;
use proc_macro2::{LineColumn, Span};
use std::collections::BTreeMap;

/// Several entry points may reach one mistake, which is reported once.
#[derive(Default)]
pub struct Report {
    errors: BTreeMap<LineColumn, syn::Error>,
    has_failure: bool,
}

impl Report {
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        let fault = match result {
            Ok(value) => return Some(value),
            Err(fault) => fault,
        };
        self.has_failure = true;
        for error in fault.mistakes.into_iter().map(|mistake| mistake.into_error()) {
            self.errors.entry(error.span().start()).or_insert(error);
        }
        None
    }

    pub fn is_clean(&self) -> bool {
        !self.has_failure
    }

    /// The errors are in the order of the source.
    pub fn into_result(self) -> syn::Result<()> {
        let combined = self.errors.into_values().reduce(|mut all, error| {
            all.combine(error);
            all
        });
        combined.or_else(|| self.has_failure.then(|| our_bug("an error was lost"))).map_or(Ok(()), Err)
    }
}

pub fn our_bug(detail: &str) -> syn::Error {
    let message =
        format!("this is a bug in tensor-core, not in your model; please report it with this module: {detail}");
    syn::Error::new(Span::call_site(), message)
}
