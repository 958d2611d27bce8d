//! What a file holds of one value, and the way from the file into memory. Tensors move in small pieces,
//! so neither a file nor one of its tensors is ever held whole.

use super::{Checkpoint, fit, run};
use crate::device::Memory;
use crate::error::Result;
use crate::slot::{PIECE, Slot};

#[derive(Default)]
#[doc(hidden)]
pub struct Contents<'a> {
    /// What they belong to, for a message.
    pub(crate) owner: String,
    /// What every key starts with.
    pub(crate) prefix: String,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) metadata: Vec<(String, String)>,
    /// Patterns of keys that a file may have besides, after the prefix.
    pub(crate) ignored: &'static [&'static str],
}

/// A tensor that a file has, and its place in memory.
pub(crate) struct Item<'a> {
    pub key: String,
    pub slot: Slot,
    pub memory: &'a dyn Memory,
    /// What to fill it with if the file lacks it.
    pub if_absent: Option<f32>,
}

impl<'a> Item<'a> {
    pub fn new(key: String, slot: Slot, memory: &'a dyn Memory) -> Self {
        Item { key, slot, memory, if_absent: None }
    }
}

impl Contents<'_> {
    pub(super) fn under(mut self, prefix: &str) -> Self {
        let keys = self.items.iter_mut().map(|item| &mut item.key);
        keys.chain(self.metadata.iter_mut().map(|(key, _)| key)).for_each(|key| key.insert_str(0, prefix));
        Contents { prefix: prefix.into(), ..self }
    }
}

impl Checkpoint {
    /// Fills every item, of a value that is thrown away if this fails.
    ///
    /// # Safety
    /// Each item's memory has its slot, and nothing else uses those meanwhile.
    pub(crate) unsafe fn load(&self, contents: &Contents) -> Result<()> {
        run::check_is_no_run(self)?;
        fit::check(self, contents)?;
        unsafe { self.fill(&contents.items) }
    }

    /// Fails wherever `fill` would, but changes nothing. The file's shapes are those of the items.
    pub(crate) fn rehearse(&self, items: &[Item]) -> Result<()> {
        let (mut words, mut bytes) = (Vec::new(), Vec::new());
        for Item { key, slot, .. } in items.iter().filter(|item| self.tensor(&item.key).is_some()) {
            for first in (0..slot.len()).step_by(PIECE) {
                words.resize(PIECE.min(slot.len() - first), 0);
                self.read(key, slot.element, first, &mut words, &mut bytes)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `load`.
    pub(crate) unsafe fn fill(&self, items: &[Item]) -> Result<()> {
        let mut bytes = Vec::new();
        items.iter().try_for_each(|Item { key, slot, memory, if_absent }| {
            let filler = if_absent.filter(|_| self.tensor(key).is_none());
            let source = |first: usize, words: &mut [u32]| {
                let Some(filler) = filler else { return self.read(key, slot.element, first, words, &mut bytes) };
                words.fill(filler.to_bits());
                Ok(())
            };
            unsafe { slot.write_from(*memory, source) }
        })
    }
}
