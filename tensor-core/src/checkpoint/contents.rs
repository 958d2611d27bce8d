//! What a file holds of one value, and the way from the file into memory. Tensors move in small pieces,
//! so neither a file nor one of its tensors is ever held whole.

use super::{Checkpoint, fit, run};
use crate::device::Device;
use crate::error::Result;
use crate::pieces::PIECE;
use crate::slot::Slot;

#[derive(Default)]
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
    pub memory: Box<dyn AnyMemory + 'a>,
    /// What to fill it with if the file lacks it.
    pub if_absent: Option<f32>,
}

/// Lets one file hold tensors of several devices. The contracts are those of the slot's methods.
pub(crate) trait AnyMemory {
    unsafe fn write_from(&self, slot: &Slot, source: &mut dyn FnMut(usize, &mut [u32]) -> Result<()>) -> Result<()>;
    unsafe fn read_into(&self, slot: &Slot, sink: &mut dyn FnMut(usize, &[u32]) -> Result<()>) -> Result<()>;
}

struct MemoryOf<'a, D: Device>(&'a D::Memory);

impl<D: Device> AnyMemory for MemoryOf<'_, D> {
    unsafe fn write_from(&self, slot: &Slot, source: &mut dyn FnMut(usize, &mut [u32]) -> Result<()>) -> Result<()> {
        unsafe { slot.write_from::<D>(self.0, source) }
    }

    unsafe fn read_into(&self, slot: &Slot, sink: &mut dyn FnMut(usize, &[u32]) -> Result<()>) -> Result<()> {
        unsafe { slot.read_into::<D>(self.0, sink) }
    }
}

impl<'a> Item<'a> {
    pub fn new<D: Device>(key: String, slot: Slot, memory: &'a D::Memory) -> Self {
        Item { key, slot, memory: Box::new(MemoryOf::<D>(memory)), if_absent: None }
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
            let mut source = |first: usize, words: &mut [u32]| {
                let Some(filler) = filler else { return self.read(key, slot.element, first, words, &mut bytes) };
                words.fill(filler.to_bits());
                Ok(())
            };
            unsafe { memory.write_from(slot, &mut source) }
        })
    }
}
