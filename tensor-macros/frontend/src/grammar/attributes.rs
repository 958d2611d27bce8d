//! Which attributes each place takes, and in which forms.

use crate::diagnostic::{Result, Topic, hint, refuse};
use crate::syntax::{as_ident, attribute_values, autocast_rounds};
use syn::{Attribute, Meta};

/// The attributes for tools, which change nothing in Rust's meaning either.
const FOR_TOOLS: [&str; 8] = ["doc", "allow", "expect", "warn", "deny", "rustfmt", "clippy", "inline"];
/// The attributes that may be repeated, each adding to the ones before it.
const LISTS: [&str; 3] = ["init", "ignore_keys", "requires"];
const WITHOUT_VALUES: [&str; 4] = ["checkpoint", "transient", "optimizer", "inspect"];

pub const OF_A_FUNCTION: &[&str] = &["autocast", "check", "checkpoint", "inspect", "mode"];
pub const OF_A_PARAMETER: &[&str] = &["default"];
pub const OF_A_BLOCK: &[&str] = &["optimizer", "ignore_keys", "onnx", "onnx_graph", "bf16", "int8", "int4"];
pub const OF_AN_ALIAS: &[&str] = &["bf16", "int8", "int4"];
pub const OF_AN_OPTIMIZER: &[&str] = &["optimizer", "requires"];
pub const OF_A_FIELD: &[&str] = &[
    "init",
    "when",
    "frozen",
    "trained",
    "bf16",
    "int8",
    "int4",
    "packed",
    "summed_dim",
    "fewest_bits",
    "key",
    "transient",
];
pub const OF_A_HYPERPARAMETER: &[&str] = &["default"];
pub const OF_A_STATE: &[&str] = &["if_absent"];

/// Refuses the last of `attributes` unless all of it has an effect. Only the `known` attributes have one here.
pub fn check_last(attributes: &[Attribute], known: &[&str]) -> Result<()> {
    let Some((attribute, earlier)) = attributes.split_last() else { return Ok(()) };
    let segments: Vec<String> = attribute.path().segments.iter().map(|segment| segment.ident.to_string()).collect();
    let name = &*segments.join("::");
    if name == "inline" && attribute_values(attribute)?.iter().filter_map(as_ident).any(|how| how == "never") {
        refuse!(at attribute, "every call in a model is inlined; remove this");
    }
    if FOR_TOOLS.contains(&&*segments[0]) {
        return Ok(());
    }
    if !known.contains(&name) {
        refuse!(at attribute, "`#[{name}]` has no meaning here{}", hint(Topic::Attribute, name, known.iter().copied()));
    }
    if WITHOUT_VALUES.contains(&name) && !matches!(attribute.meta, Meta::Path(_)) {
        refuse!(at attribute, "`#[{name}]` takes no arguments");
    }
    if name == "autocast" {
        autocast_rounds(attribute)?;
    }
    if LISTS.contains(&name) {
        if attribute_values(attribute)?.is_empty() {
            refuse!(at attribute, "`#[{name}(..)]` needs at least one value");
        }
    } else if earlier.iter().any(|other| other.path().is_ident(name)) {
        let hint = match name {
            "when" | "frozen" | "trained" | "bf16" | "int8" | "int4" => "; join the conditions with `&&` or `||`",
            "check" => refuse!(at attribute, "an entry point has one `#[check(..)]`; `finite` includes `not_nan`"),
            _ => "",
        };
        refuse!(at attribute, "`#[{name}]` is given twice{hint}");
    }
    Ok(())
}
