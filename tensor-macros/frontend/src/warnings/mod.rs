//! What a model may do, but probably does not mean to.

mod untrained;

use crate::trace::Traced;
use proc_macro2::Span;
use std::collections::BTreeMap;

const WRAPS: &str = "some of these differences are negative, so they wrap around as `u32`s do; convert one side with \
                     `as f32` first, or write `a.sub(b)` if that is meant";

pub struct Warning {
    /// rustc shows it before the message.
    pub name: &'static str,
    pub place: Span,
    pub message: String,
}

pub fn warnings(traced: &Traced) -> Vec<Warning> {
    let wraps = traced.entries.iter().flat_map(|entry| &entry.body).flat_map(|body| &body.interface.wraps);
    // An operator is met each time that its function is inlined.
    let places: BTreeMap<_, _> = wraps.map(|&place| (place.start(), place)).collect();
    let wraps = places.into_values().map(|place| Warning { name: "WRAPS", place, message: WRAPS.into() });
    wraps.chain(untrained::warnings(traced)).collect()
}
