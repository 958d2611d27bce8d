//! The ways in which a model gets its contents: from its initialisers, or from another model.

use super::stored::{ModelInfo, Store};
use crate::device::{Device, Memory, streams};
use crate::error::Result;
use crate::random::Rng;
use crate::slot::{Slot, SlotRole};

impl<D: Device> Store<D> {
    pub(super) fn zeroed(info: &'static ModelInfo, device: &D) -> Result<Self> {
        let random = info.slots.iter().filter(|slot| is_random_transient(slot));
        let seeds = random.zip(0..).map(|(slot, number)| (slot.key, streams::stream_seed(number))).collect();
        let memory = device.allocate(info.bytes)?;
        for slot in info.slots.iter().filter(|slot| slot.role == SlotRole::CacheRows) {
            memory.expect_sparse_use(slot.offset..slot.offset + slot.len() * slot.dtype.bytes());
        }
        let mut store = Store::over(info, device, memory);
        store.seeds = seeds;
        Ok(store)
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

    pub(super) fn copy_on<Other: Device>(&self, device: &Other) -> Result<Store<Other>> {
        let mut copy = Store::zeroed(self.info, device)?;
        for slot in self.info.slots {
            // SAFETY: both memories have the slot. A shared borrow keeps writers from one, and the other is new.
            unsafe { slot.copy(&self.memory, &copy.memory) }?;
        }
        (copy.seeds, copy.unfilled) = (self.seeds.clone(), self.unfilled.clone());
        Ok(copy)
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.restart(|_| true)
    }

    pub(super) fn restart(&mut self, is_wanted: impl Fn(&Slot) -> bool) -> Result<()> {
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
