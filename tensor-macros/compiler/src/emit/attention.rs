//! The description of attention that both back ends' routines take, field by field.

use crate::plan::{Attention, Rows};

const SIZES: [&str; 7] = ["batches", "heads", "key_heads", "queries", "keys", "width", "value_width"];
const TENSORS: [&str; 10] =
    ["query", "key", "value", "mask", "output", "log_sum", "delta", "query_gradient", "key_gradient", "value_gradient"];

impl Attention {
    /// Each size's name and code.
    pub(super) fn named_sizes(&self) -> impl Iterator<Item = (&str, String)> {
        SIZES.into_iter().zip(self.sizes.iter().map(|size| size.code()))
    }

    /// Each tensor's name and, if it is there, its place.
    pub(super) fn named_tensors(&self) -> impl Iterator<Item = (&str, Option<&Rows>)> {
        TENSORS
            .into_iter()
            .map(|name| (name, self.read.iter().chain(&self.written).find(|own| own.0 == name).map(|own| &own.1)))
    }

    /// With no causal mask, the diagonal lies beyond every key.
    pub(super) fn diagonal_code(&self) -> String {
        match &self.diagonal {
            Some(at) => at.address.looked_up(at.operand, &(&self.sizes[4] + 1)).code(),
            None if self.is_causal => "0".into(),
            None => self.sizes[4].code(),
        }
    }

    pub(super) fn widest(&self) -> i64 {
        self.sizes[5].bound().max(self.sizes[6].bound())
    }
}
