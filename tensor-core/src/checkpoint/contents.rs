//! What a checkpoint holds of one value.

use crate::device::Memory;
use crate::slot::Slot;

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
