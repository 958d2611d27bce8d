//! Safetensors files, with PyTorch's keys, layouts and element types. Tensors move in small pieces,
//! so neither a file nor one of its tensors is ever held whole.

mod convert;
mod fit;
mod open;
mod save;

pub(crate) use open::Checkpoint;
pub(crate) use save::save;

use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::pieces::PIECE;
use crate::slot::Slot;
use std::fmt::Display;
use std::path::Path;

/// A message that offers keys lists at most so many.
const MAX_LISTED: usize = 20;

/// A tensor that a file has, and its place in memory.
pub(crate) struct Item<'a, D: Device> {
    pub key: String,
    pub slot: Slot,
    pub memory: &'a D::Memory,
    /// What to fill it with if the file lacks it.
    pub if_absent: Option<f32>,
}

impl Checkpoint {
    /// Fills every item. `owner` names what they belong to, and `ignored` are patterns of keys that
    /// the file may have besides.
    ///
    /// # Safety
    /// Each item's memory has its slot, and nothing else uses those meanwhile.
    pub unsafe fn load<D: Device>(&self, owner: &str, items: &[Item<D>], ignored: &[&str]) -> Result<()> {
        fit::check(self, owner, items, ignored)?;
        unsafe { self.fill(items) }
    }

    /// Fills items whose keys and shapes the file has. A rehearsal comes first, so that a tensor that
    /// cannot be read or converted changes nothing.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn overwrite<D: Device>(&self, items: &[Item<D>]) -> Result<()> {
        let (mut words, mut bytes) = (vec![0; PIECE], Vec::new());
        for Item { key, slot, .. } in items {
            for first in (0..slot.len()).step_by(words.len()) {
                let length = words.len().min(slot.len() - first);
                self.read(key, slot.element, first, &mut words[..length], &mut bytes)?;
            }
        }
        unsafe { self.fill(items) }
    }

    unsafe fn fill<D: Device>(&self, items: &[Item<D>]) -> Result<()> {
        let mut bytes = Vec::new();
        items.iter().try_for_each(|Item { key, slot, memory, if_absent }| {
            let filler = if_absent.filter(|_| self.tensor(key).is_none());
            let source = |first: usize, words: &mut [u32]| {
                let Some(filler) = filler else { return self.read(key, slot.element, first, words, &mut bytes) };
                words.fill(filler.to_bits());
                Ok(())
            };
            unsafe { slot.write_from::<D>(memory, source) }
        })
    }
}

pub(crate) fn listed<'a>(keys: impl ExactSizeIterator<Item = &'a str>) -> String {
    let rest = (keys.len() > MAX_LISTED).then(|| format!("and {} more", keys.len() - MAX_LISTED));
    keys.take(MAX_LISTED).map(String::from).chain(rest).collect::<Vec<_>>().join("; ")
}

fn file_error(action: &str, path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Checkpoint, format!("cannot {action} {}: {cause}", path.display()))
}
