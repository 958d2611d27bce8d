//! A number that tells a module from every other. Its exported macros are named after it.

use super::{Name, hash};
use proc_macro2::Span;
use quote::ToTokens;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use syn::ItemMod;

/// The module's id, which follows from its crate, place, text and imports.
pub fn of(module: &ItemMod, offers: &[Vec<Name>]) -> u64 {
    let package = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_CRATE_NAME"].map(|name| std::env::var(name).ok());
    let place = (Span::call_site().file(), Span::call_site().start());
    let alike = hash((package, place, module.to_token_stream().to_string(), offers));
    hash((alike, if proc_macro::is_available() { count_expansion(alike) } else { 0 }))
}

/// One `macro_rules!` can stamp out modules with the same crate, place, text and imports, so those are numbered. A
/// compiler that forgot the count between them would report a macro as defined twice.
fn count_expansion(alike: u64) -> usize {
    static COUNTS: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    *counts.entry(alike).and_modify(|count| *count += 1).or_default()
}
