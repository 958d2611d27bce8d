//! Remembers which lists came from a range.
//!
//! `(0..2).rev()` and `[1, 0]` are equal lists. As a tensor's index, though, the first is meant as two rows, and the
//! second is one element.

use super::{Evaluator, Value};
use crate::origin::Origin;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

/// The lists are known by their addresses, which the weak references keep from being used again.
#[derive(Default)]
pub(super) struct Counted(HashMap<*const Value, Weak<[Value]>>);

impl Counted {
    pub fn has(&self, value: &Value) -> bool {
        match value {
            Value::List(items) => self.0.contains_key(&items.as_ptr()),
            other => matches!(other, Value::Range(_)),
        }
    }
}

impl Evaluator<'_> {
    /// Gives `result`, which counts as coming from a range if one of its `sources` does.
    pub fn derived_from<'v>(&mut self, sources: impl IntoIterator<Item = &'v Value>, result: Value) -> Value {
        if let Value::List(items) = &result
            && self.origin() != Origin::Library
            && sources.into_iter().any(|source| self.counted.has(source))
        {
            self.counted.0.insert(items.as_ptr(), Rc::downgrade(items));
        }
        result
    }
}
