//! The ways in which a model gets its contents: from its initialisers, from a file, or from another model.

use super::stored::{ModelInfo, Seeds, Store};
use crate::checkpoint::{Checkpoint, Contents, Item, Section, check_values, fill};
use crate::device::{Device, Memory, streams};
use crate::error::Result;
use crate::random::Rng;
use crate::slot::{Slot, SlotRole};
use std::collections::HashSet;

/// In a file's metadata, this and the key of a random `#[transient]` buffer give the seed of its first contents.
const SEED_PREFIX: &str = "seed:";

impl<D: Device> Store<D> {
    fn zeroed(info: &'static ModelInfo, device: &D) -> Result<Self> {
        let random = info.slots.iter().filter(|slot| is_random_transient(slot));
        let seeds = random.zip(0..).map(|(slot, number)| (slot.key, streams::stream_seed(number))).collect();
        let memory = device.allocate(info.bytes)?;
        for slot in info.slots.iter().filter(|slot| slot.role == SlotRole::CacheRows) {
            memory.expect_sparse_use(slot.offset..slot.offset + slot.len() * slot.dtype.bytes());
        }
        Ok(Store { info, device: device.clone(), memory, seeds, unfilled: Vec::new() })
    }

    pub(super) fn init(info: &'static ModelInfo, device: &D, seed: u64) -> Result<Self> {
        let (mut store, mut random) = (Store::zeroed(info, device)?, Rng::with_seed(seed));
        // Leaving zeros unwritten keeps an empty cache's pages out of memory.
        for slot in info.slots.iter().filter(|slot| !slot.init.is_zero()) {
            if is_random_transient(slot) {
                store.seeds.insert(slot.key, random.get_seed());
            }
            // SAFETY: the memory has the slot, and nothing else has the memory yet.
            unsafe { slot.initialise(&store.memory, &mut random) }?;
        }
        store.unfilled = info.saved().filter(|slot| !slot.counts_batches()).map(|slot| slot.key).collect();
        Ok(store)
    }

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
        // SAFETY: the items are the store's own slots, and the borrow is exclusive.
        unsafe { fill(file, &fitting) }?;
        let filled: HashSet<&str> = fitting.iter().map(|item| item.slot.key).collect();
        self.unfilled.retain(|key| !filled.contains(key));
        Ok(skipped)
    }

    pub(super) fn copy_on<Other: Device>(&self, device: &Other) -> Result<Store<Other>> {
        let copy = Store::zeroed(self.info, device)?;
        for slot in self.info.slots {
            // SAFETY: both memories have the slot. A shared borrow keeps writers from one, and the other is new.
            unsafe { slot.copy(&self.memory, &copy.memory) }?;
        }
        Ok(Store { seeds: self.seeds.clone(), unfilled: self.unfilled.clone(), ..copy })
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.restart(|_| true)
    }

    pub(super) fn contents(&self) -> Contents<'_> {
        let item = |&slot: &Slot| {
            let if_absent = slot.counts_batches().then_some(0.0);
            Item { if_absent, ..Item::new(slot.key.into(), slot, &self.memory) }
        };
        Contents {
            owner: self.info.name.into(),
            items: self.info.saved().map(item).collect(),
            metadata: self.seeds.iter().map(|(key, seed)| (format!("{SEED_PREFIX}{key}"), seed.to_string())).collect(),
            ignored: self.info.ignored_keys,
            ..Contents::default()
        }
    }

    /// Where the file has no seed, the present one stays.
    pub(super) fn seeds_in(&self, section: &Section) -> Result<Seeds> {
        let seed_of = |key: &str| section.parsed(&format!("{SEED_PREFIX}{key}"));
        self.seeds.iter().map(|(&key, &seed)| Ok((key, seed_of(key)?.unwrap_or(seed)))).collect()
    }

    /// Completes a restore, once the saved tensors have been filled.
    pub(super) fn adopt(&mut self, section: &Section) -> Result<()> {
        self.seeds = self.seeds_in(section)?;
        self.unfilled.clear();
        self.reset()
    }

    fn restart(&mut self, is_wanted: impl Fn(&Slot) -> bool) -> Result<()> {
        let is_transient = |slot: &Slot| matches!(slot.role, SlotRole::Transient | SlotRole::CacheLength);
        self.info.slots.iter().filter(|slot| is_transient(slot) && is_wanted(slot)).try_for_each(|slot| {
            let mut random = Rng::with_seed(self.seeds.get(slot.key).copied().unwrap_or(0));
            // SAFETY: the slot is the store's own, and the borrow is exclusive.
            unsafe { slot.initialise(&self.memory, &mut random) }
        })
    }
}

fn is_random_transient(slot: &Slot) -> bool {
    slot.role == SlotRole::Transient && slot.init.constant().is_none()
}
