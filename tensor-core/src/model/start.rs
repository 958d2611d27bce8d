//! The ways in which a model gets its contents: from its initialisers, or from another model.

use super::stored::{ModelInfo, Store};
use crate::device::{Device, Memory, streams};
use crate::error::Result;
use crate::random::Rng;
use crate::slot::{Slot, SlotRole, copy_bytes};

impl<D: Device> Store<D> {
    pub(super) fn zeroed(info: &'static ModelInfo, device: &D) -> Result<Self> {
        let seeds = (0..info.random_transients().count() as u64).map(streams::stream_seed).collect();
        let memory = device.allocate(info.bytes)?;
        for slot in info.slots.iter().filter(|slot| slot.role == SlotRole::CacheRows) {
            memory.expect_sparse_use(slot.row_major_bytes());
        }
        Ok(Store::over(info, device, memory, seeds))
    }

    pub(super) fn init(info: &'static ModelInfo, device: &D, seed: u64) -> Result<Self> {
        let (mut store, mut random) = (Store::zeroed(info, device)?, Rng::with_seed(seed));
        // Leaving zeros unwritten keeps an empty cache's pages out of memory.
        for slot in info.slots.iter().filter(|slot| !slot.init.is_zero()) {
            let position = store.keyed_seeds().position(|(key, _)| key == slot.key);
            if let Some(position) = position {
                store.seeds.to_mut()[position] = random.get_seed();
            }
            // SAFETY: the memory has the slot, and nothing else has the memory yet.
            unsafe { slot.initialise(&store.memory, &mut random) }?;
        }
        store.unfilled = info.saved().filter(|slot| !slot.counts_batches()).map(|slot| slot.key).collect();
        Ok(store)
    }

    pub(super) fn copy_on<Other: Device>(&self, device: &Other) -> Result<Store<Other>> {
        let copy = self.blank_on(device)?;
        for slot in self.info.slots {
            // SAFETY: both memories have the slot. A shared borrow keeps writers from one, and the other is new.
            unsafe { slot.copy(&self.memory, &copy.memory) }?;
        }
        Ok(copy)
    }

    /// On one device no encoding changes, so the bytes are copied as they lie.
    pub(super) fn try_clone(&self) -> Result<Self> {
        let copy = self.blank_on(&self.device)?;
        // SAFETY: both memories have so many bytes. A shared borrow keeps writers from one, and the other is new.
        unsafe { copy_bytes(0..self.info.bytes, &self.memory, &copy.memory) }.map(|()| copy)
    }

    /// All of a copy but its tensors.
    fn blank_on<Other: Device>(&self, device: &Other) -> Result<Store<Other>> {
        let mut copy = Store::zeroed(self.info, device)?;
        (copy.seeds, copy.unfilled) = (self.seeds.clone(), self.unfilled.clone());
        Ok(copy)
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.restart(|_| true)
    }

    pub(super) fn restart(&mut self, is_wanted: impl Fn(&Slot) -> bool) -> Result<()> {
        let is_transient = |slot: &Slot| matches!(slot.role, SlotRole::Transient | SlotRole::CacheLength);
        self.info.slots.iter().filter(|slot| is_transient(slot) && is_wanted(slot)).try_for_each(|slot| {
            let seed = self.keyed_seeds().find(|(key, _)| *key == slot.key).map_or(0, |(_, seed)| seed);
            // SAFETY: the slot is the store's own, and the borrow is exclusive.
            unsafe { slot.initialise(&self.memory, &mut Rng::with_seed(seed)) }
        })
    }
}
