//! Several named parts in one file. A part's keys and metadata are those of its own file, after its name and a dot.

use super::part::KIND_PREFIX;
use super::{Checkpoint, Contents, Part, Source, Tensors, fill, fit, write};
use crate::error::{Result, fail};
use crate::text::listed;
use std::path::Path;

/// Writes the named parts as one safetensors file and syncs it to the disk, replacing `path`, or the file that it
/// links to, in one step.
///
/// # Errors
/// If a name is empty, has a dot or is used twice, or the file cannot be written. An earlier one at `path` then
/// stays as it was.
pub fn save(path: impl AsRef<Path>, parts: &[(&str, &dyn Part)]) -> Result<()> {
    check_names(parts.iter().map(|(name, _)| *name).collect())?;
    let mut all = Contents::default();
    for (name, part) in parts {
        let Contents { items, metadata, .. } = part.contents().under(&format!("{name}."));
        all.items.extend(items);
        all.metadata.extend(metadata.into_iter().chain([(format!("{KIND_PREFIX}{name}"), part.kind().into())]));
    }
    // SAFETY: the items are the parts' own, and shared borrows keep writers away.
    unsafe { write(path.as_ref(), all) }
}

/// Returns each part to what [`save`] wrote under its name. The file may have more parts.
///
/// # Errors
/// If the file cannot be read, lacks a name, or has something under it that does not fit. No part changes then.
pub fn restore(source: impl Source, parts: &mut [(&str, &mut dyn Part)]) -> Result<()> {
    check_names(parts.iter().map(|(name, _)| *name).collect())?;
    source.with_checkpoint(|file| restore_from(file, parts))
}

fn restore_from(file: &Checkpoint, parts: &mut [(&str, &mut dyn Part)]) -> Result<()> {
    for (name, part) in parts.iter() {
        let prefix = format!("{name}.");
        check_kind(file, name, part.kind())?;
        part.check(&file.section(&prefix))?;
        fit::check(file, &part.contents().under(&prefix))?;
    }
    for (name, part) in parts {
        let prefix = format!("{name}.");
        // SAFETY: the items are the part's own, and the borrow is exclusive.
        unsafe { fill(file, &part.contents().under(&prefix).items) }?;
        part.adopt(&file.section(&prefix))?;
    }
    Ok(())
}

/// Writes the file that a part has on its own.
pub(crate) fn save_alone(path: &Path, part: &dyn Part) -> Result<()> {
    // SAFETY: the items are the part's own, and a shared borrow keeps writers away.
    unsafe { write(path, part.contents()) }
}

impl Checkpoint<'_> {
    /// Fills a part from a file of its own, or else changes nothing.
    pub(crate) fn restore_alone(&self, part: &mut dyn Part) -> Result<()> {
        self.check_is_no_run()?;
        part.check(&self.section(""))?;
        let mut contents = part.contents();
        contents.items.iter_mut().for_each(|item| item.key = self.stored_key(&item.key).into());
        fit::check(self, &contents)?;
        // SAFETY: the items are the part's own, and the borrow is exclusive.
        unsafe { fill(self, &contents.items) }?;
        drop(contents);
        part.adopt(&self.section(""))
    }
}

fn check_names(names: Vec<&str>) -> Result<()> {
    for (position, name) in names.iter().enumerate() {
        if name.is_empty() || name.contains('.') {
            fail!(Key, "a part of a checkpoint needs a name without a dot, not {name:?}");
        } else if names[..position].contains(name) {
            fail!(Key, "two parts of a checkpoint are named `{name}`");
        }
    }
    Ok(())
}

fn check_kind(file: &Checkpoint, name: &str, wanted: &str) -> Result<()> {
    let (kinds, path) = (file.section(KIND_PREFIX), file.origin());
    match (kinds.text(name), kinds.names()) {
        (Some(kind), _) if kind == wanted => Ok(()),
        (Some(kind), _) => fail!(Checkpoint, "in {path}, `{name}` is of the kind {kind:?}, not {wanted:?}"),
        (None, names) if names.is_empty() => {
            fail!(
                Checkpoint,
                "{path} is not from `checkpoint::save`; a model or optimizer reads its own file with `load`"
            )
        }
        (None, names) => fail!(Checkpoint, "{path} has no part `{name}`; it has {}", listed(names)),
    }
}
