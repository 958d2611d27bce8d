//! Compares a file's keys, shapes and types with those that are wanted.

use super::{Checkpoint, Item, convert};
use crate::device::Device;
use crate::error::{Result, fail};
use safetensors::tensor::TensorInfo;
use std::collections::HashSet;
use wildmatch::WildMatch;

/// The error has a line for each wrong key.
pub(super) fn check<D: Device>(file: &Checkpoint, owner: &str, items: &[Item<D>], ignored: &[&str]) -> Result<()> {
    let wanted: HashSet<&str> = items.iter().map(|item| &*item.key).collect();
    let ignored: Vec<WildMatch> = ignored.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let is_unexpected = |key: &str| !wanted.contains(key) && !ignored.iter().any(|pattern| pattern.matches(key));
    let unexpected: Vec<_> = file.tensors().filter(|(key, _)| is_unexpected(key)).collect();

    let mut lines = Vec::new();
    for Item { key, slot, if_absent, .. } in items {
        let Some(tensor) = file.tensor(key) else {
            if if_absent.is_none() {
                let hint = nearest(key, &unexpected);
                let hint = hint.map(|(other, tensor)| format!("; the nearest name is `{other}` {:?}", tensor.shape));
                lines.push(format!("missing: `{key}` {:?}{}", slot.shape, hint.unwrap_or_default()));
            }
            continue;
        };
        if tensor.shape != slot.shape {
            lines.push(format!("wrong shape: `{key}` is {:?} in the file, not {:?}", tensor.shape, slot.shape));
        }
        if let Err(why) = convert::decoder(tensor.dtype, slot.element) {
            lines.push(format!("wrong type: `{key}` {why}"));
        }
    }
    lines.extend(unexpected.iter().map(|(key, tensor)| format!("unexpected: `{key}` {:?}", tensor.shape)));
    if !lines.is_empty() {
        fail!(Checkpoint, "{} does not fit `{owner}`:\n  {}", file.path().display(), lines.join("\n  "));
    }
    Ok(())
}

/// The closest of `others`, unless more than two thirds of its letters would have to change.
fn nearest<'a>(key: &str, others: &[(&'a str, &'a TensorInfo)]) -> Option<(&'a str, &'a TensorInfo)> {
    let distances = others.iter().map(|&other| (strsim::levenshtein(key, other.0), other));
    let (distance, other) = distances.min_by_key(|(distance, _)| *distance)?;
    (3 * distance <= 2 * key.len().max(other.0.len())).then_some(other)
}
