//! What a checkpoint holds of a model, and how a model takes that on.

use super::stored::{ModelInfo, Seeds, Store};
use super::{Model, store_mut};
use crate::checkpoint::{Checkpoint, Contents, Item, Saved, Section, check_values, fill};
use crate::device::Device;
use crate::error::Result;
use crate::slot::Slot;
use std::collections::HashSet;

/// In a file's metadata, this and the key of a random `#[transient]` buffer give the seed of its first contents.
const SEED_PREFIX: &str = "seed:";

impl<D: Device> Store<D> {
    pub(super) fn load(info: &'static ModelInfo, device: &D, file: &Checkpoint) -> Result<Self> {
        file.check_graph(info.name, info.onnx_graphs, "")?;
        let mut store = Store::zeroed(info, device)?;
        store.seeds = store.seeds_in(&file.section(""))?;
        let mut contents = store.contents();
        contents.items.iter_mut().for_each(|item| item.key = file.stored_key(&item.key).into());
        // SAFETY: the items are the store's own slots, and nothing else has it yet.
        unsafe { file.load(&contents) }?;
        drop(contents);
        store.restart(|slot| !slot.init.is_zero()).map(|()| store)
    }

    pub(super) fn load_matching(&mut self, file: &Checkpoint, prefix: &str) -> Result<Vec<String>> {
        file.check_graph(self.info.name, self.info.onnx_graphs, prefix)?;
        let slots = self.info.saved_under(prefix)?.into_iter();
        let items = slots.map(|(key, &slot)| Item::new(file.stored_key(key).into(), slot, &self.memory));
        let (fitting, skipped) = file.matching(self.info.name, prefix, items.collect())?;
        check_values(file, &fitting)?;
        self.renew_stamp();
        // SAFETY: the items are the store's own slots, and the borrow is exclusive.
        unsafe { fill(file, &fitting) }?;
        let filled: HashSet<&str> = fitting.iter().map(|item| item.slot.key).collect();
        self.unfilled.retain(|key| !filled.contains(key));
        Ok(skipped)
    }

    pub(super) fn contents(&self) -> Contents<'_> {
        // Restoring and broadcasting write through these.
        self.renew_stamp();
        let item = |&slot: &Slot| {
            let if_absent = slot.counts_batches().then_some(0.0);
            Item { if_absent, ..Item::new(slot.key.into(), slot, &self.memory) }
        };
        Contents {
            owner: self.info.name.into(),
            items: self.info.saved().map(item).collect(),
            metadata: self.keyed_seeds().map(|(key, seed)| (format!("{SEED_PREFIX}{key}"), seed.to_string())).collect(),
            ignored: self.info.ignored_keys,
            ..Contents::default()
        }
    }

    /// Where the file has no seed, the present one stays.
    pub(super) fn seeds_in(&self, section: &Section) -> Result<Seeds> {
        let seed_of = |key: &str| section.parsed::<u64>(&format!("{SEED_PREFIX}{key}"));
        self.keyed_seeds().map(|(key, seed)| Ok(seed_of(key)?.unwrap_or(seed))).collect()
    }

    /// Completes a restore, once the saved tensors have been filled.
    pub(super) fn adopt(&mut self, section: &Section) -> Result<()> {
        self.seeds = self.seeds_in(section)?;
        self.unfilled.clear();
        self.reset()
    }
}

// SAFETY: the items are the model's own slots, and writing those takes `&mut self`.
unsafe impl<M: Model> Saved for M {
    fn kind(&self) -> &'static str {
        "model"
    }

    fn contents(&self) -> Contents<'_> {
        self.store().contents()
    }

    fn check(&self, section: &Section) -> Result<()> {
        self.store().seeds_in(section).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        store_mut(self).adopt(section)
    }
}
