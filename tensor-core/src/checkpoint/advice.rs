//! Guesses what was meant when a source's keys are not the wanted ones.

use super::contents::Item;
use super::tensors::Tensors;
use std::collections::{BTreeMap, HashSet};

/// The closest of `others`, unless more than two thirds of its letters would have to change.
pub(super) fn nearest<'a>(key: &str, others: &[&'a str]) -> Option<&'a str> {
    let distances = others.iter().map(|&other| (strsim::levenshtein(key, other), other));
    let (distance, other) = distances.min_by_key(|(distance, _)| *distance)?;
    (3 * distance <= 2 * key.len().max(other.len())).then_some(other)
}

/// Recognises a file whose keys are those of `items` after a prefix, as `DataParallel` and `torch.compile` add one.
pub(super) fn on_prefix(source: &dyn Tensors, items: &[Item]) -> Option<String> {
    let prefix = commonest_prefix(source.keys().into_iter(), items.iter().map(|item| &*item.key).collect())?;
    Some(format!(
        "its keys have the prefix `{prefix}.`; to strip that, pass `&Checkpoint::open(path)?.strip_prefix({prefix:?})?`"
    ))
}

/// Recognises a file that belongs to a block further inside the model.
pub(super) fn on_block(source: &dyn Tensors, block: &str, items: &[Item]) -> Option<String> {
    let inner = commonest_prefix(items.iter().map(|item| &*item.key), source.keys().into_iter().collect())?;
    let whole = if block.is_empty() { inner.into() } else { format!("{}.{inner}", block.trim_end_matches('.')) };
    Some(format!("its keys are those of a block; pass the prefix {whole:?}"))
}

/// The prefix without which most of the `longer` keys are among the `shorter`.
fn commonest_prefix<'a>(longer: impl Iterator<Item = &'a str>, shorter: HashSet<&str>) -> Option<&'a str> {
    let (most_bytes, mut counts) = (shorter.iter().map(|key| key.len()).max()?, BTreeMap::new());
    for key in longer {
        // Stopping at the longest key keeps the search linear in a name with many dots.
        let dots = key.rmatch_indices('.').map(|(dot, _)| dot).take_while(|dot| key.len() - dot - 1 <= most_bytes);
        for dot in dots.filter(|&dot| dot > 0 && shorter.contains(&key[dot + 1..])) {
            *counts.entry(&key[..dot]).or_insert(0usize) += 1;
        }
    }
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(prefix, _)| prefix)
}
