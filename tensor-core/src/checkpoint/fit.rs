//! Checks a source's keys, shapes, types and values against the slots that it is to fill.

use super::contents::{Contents, Item};
use super::reader::{self, Reader};
use super::tensors::{TensorInfo, Tensors};
use super::{advice, folder};
use crate::error::{Result, fail};
use crate::slot::{Cut, Piece, Slot};
use std::collections::HashSet;
use wildmatch::WildMatch;

/// The search for near names stops after so many pairs of letters, which take a fraction of a second.
const MAX_COMPARISONS: usize = 50_000_000;

/// Fails wherever `fill` would, or if the source has other tensors than these contents. It changes nothing.
pub(super) fn check(source: &dyn Tensors, contents: &Contents) -> Result<()> {
    check_headers(source, contents)?;
    check_values(source, &contents.items)
}

/// The part of `check` that reads no tensor. The error has a line for each wrong key.
pub(super) fn check_headers(source: &dyn Tensors, contents: &Contents) -> Result<()> {
    let Contents { owner, prefix, items, ignored, .. } = contents;
    let wanted: HashSet<&str> = items.iter().map(|item| &*item.key).collect();
    let ignored: Vec<WildMatch> = ignored.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let mut unexpected = source.keys();
    unexpected.retain(|key| {
        let is_covered = |rest: &str| ignored.iter().any(|pattern| pattern.matches(rest));
        !wanted.contains(key) && key.strip_prefix(prefix).is_some_and(|rest| !is_covered(rest))
    });
    let letters: usize = unexpected.iter().map(|key| key.len()).sum();
    let described = |key: &str| format!("`{key}` {:?}", source.info(key).expect("the source listed the key").shape);

    let (mut lines, mut comparisons) = (Vec::new(), 0usize);
    for Item { key, slot, if_absent, .. } in items {
        let Some(tensor) = source.info(key) else {
            if if_absent.is_none() {
                comparisons = comparisons.saturating_add(letters.saturating_mul(key.len()));
                let nearest = if comparisons <= MAX_COMPARISONS { advice::nearest(key, &unexpected) } else { None };
                let hint = nearest.map(|other| format!("; the nearest name is {}", described(other)));
                lines.push(format!("missing: `{key}` {:?}{}", slot.shape, hint.unwrap_or_default()));
            }
            continue;
        };
        if !has_shape(tensor, slot) {
            lines.push(format!("wrong shape: `{key}` is {:?} in the file, not {:?}", tensor.shape, slot.shape));
        }
        lines.extend(reader::wrong_type(tensor.format, slot).map(|why| format!("wrong type: `{key}` {why}")));
    }
    lines.extend(unexpected.iter().map(|key| format!("unexpected: {}", described(key))));
    if lines.is_empty() {
        return Ok(());
    }
    let is_missing = |item: &Item| !source.has(&item.key);
    if items.iter().all(is_missing) {
        lines.extend(advice::on_prefix(source, items));
    }
    if items.iter().any(is_missing) && folder::is_shard(source.origin()) {
        lines.push("it is one shard of several; pass their folder".into());
    }
    fail!(Checkpoint, "{} does not fit `{owner}`:\n  {}", source.origin(), lines.join("\n  "));
}

/// The part of `check` that reads each tensor through. Those that the source has, it has with the items' shapes.
pub(crate) fn check_values(source: &dyn Tensors, items: &[Item]) -> Result<()> {
    let mut elements = Vec::new();
    for item in items {
        let Some(tensor) = source.info(&item.key) else { continue };
        let mut reader = Reader::new(source, item, tensor)?;
        for piece in Piece::all(item.slot.shape, Cut::Consecutive) {
            elements.resize(piece.len() * item.slot.dtype.bytes(), 0);
            reader.read(&piece, &mut elements)?;
        }
    }
    Ok(())
}

/// As in PyTorch, a scalar may be stored as a vector of one element.
pub(super) fn has_shape(tensor: TensorInfo, slot: &Slot) -> bool {
    tensor.shape == slot.shape || slot.shape.is_empty() && tensor.shape == [1]
}
