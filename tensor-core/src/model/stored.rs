//! What the macro records about a model, and the memory that its type wraps.

use crate::device::{Buffer, Device};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::slot::{Slot, SlotRole};
use crate::text::listed;
use alloc::borrow::Cow;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// # Safety
/// Only `#[model]` implements this. Every slot lies within `bytes`, the trained ones within
/// `trained_bytes`, and `store` and `store_mut` give what `from_store` took. `info` is the same on every device.
pub unsafe trait Stored<D: Device> {
    fn info() -> &'static ModelInfo;

    /// # Safety
    /// `store` was allocated for `info`.
    unsafe fn from_store(store: Store<D>) -> Self;

    fn store(&self) -> &Store<D>;

    /// # Safety
    /// The caller does not swap it for another model's.
    unsafe fn store_mut(&mut self) -> &mut Store<D>;
}

pub struct ModelInfo {
    pub name: &'static str,
    pub slots: &'static [Slot],
    pub bytes: usize,
    pub trained_bytes: usize,
    pub ignored_keys: &'static [&'static str],
    /// The key of each block that an ONNX file has made, and the fingerprint of that file's graph.
    pub onnx_graphs: &'static [(&'static str, &'static str)],
    /// A fingerprint of where its tensors lie, for images.
    pub layout: u64,
}

impl ModelInfo {
    pub(crate) fn trained(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().filter(|slot| slot.role == SlotRole::Trained)
    }

    pub(super) fn saved(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().filter(|slot| slot.role.is_saved())
    }

    pub(super) fn random_transients(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().filter(|slot| slot.role == SlotRole::Transient && slot.init.constant().is_none())
    }

    /// Lists the keys of the trained parameters, for a message.
    pub(crate) fn trained_keys(&self) -> String {
        listed(self.trained().map(|slot| slot.key))
    }

    fn slot(&self, key: &str) -> Result<&Slot> {
        let Some(slot) = self.slots.iter().find(|slot| slot.key == key) else {
            fail!(
                Key,
                "`{}` has no tensor `{key}`; it has {}",
                self.name,
                listed(self.slots.iter().map(|slot| slot.key))
            );
        };
        Ok(slot)
    }

    /// The tensors that a file of the block at `prefix` would hold, by their keys in that file.
    pub(super) fn saved_under(&self, prefix: &str) -> Result<BTreeMap<&str, &Slot>> {
        let start = if prefix.is_empty() || prefix.ends_with('.') { prefix.into() } else { format!("{prefix}.") };
        let slots: BTreeMap<_, _> =
            self.saved().filter_map(|slot| Some((slot.key.strip_prefix(&start)?, slot))).collect();
        if slots.is_empty() && !prefix.is_empty() {
            let keys = listed(self.slots.iter().map(|slot| slot.key));
            fail!(Key, "`{}` has no tensors under `{prefix}`; it has {keys}", self.name);
        }
        Ok(slots)
    }
}

/// The state that the generator has at the start of each of `random_transients`. An image lends its own.
pub(super) type Seeds = Cow<'static, [u64]>;

/// A model's memory. It is written only while the model is borrowed exclusively.
pub struct Store<D: Device> {
    pub(super) info: &'static ModelInfo,
    pub(crate) device: D,
    /// It has every slot of `info`.
    pub(super) memory: D::Memory,
    pub(super) seeds: Seeds,
    pub(super) unfilled: Vec<&'static str>,
    /// A number that no other store has had. It is renewed when a saved tensor may change, which tells workspaces that
    /// their tables are stale.
    stamp: AtomicUsize,
}

impl<D: Device> Store<D> {
    /// `memory` has every slot of `info`.
    pub(super) fn over(info: &'static ModelInfo, device: &D, memory: D::Memory, seeds: Seeds) -> Self {
        Store { info, device: device.clone(), memory, seeds, unfilled: Vec::new(), stamp: fresh_stamp().into() }
    }

    pub(super) fn keyed_seeds(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.seeds.iter().zip(self.info.random_transients()).map(|(&seed, slot)| (slot.key, seed))
    }

    pub(super) fn renew_stamp(&self) {
        self.stamp.store(fresh_stamp(), Relaxed);
    }

    /// For a call that `changes` a saved tensor, or that does not.
    #[inline(always)]
    pub fn buffer_for_a_call(&self, name: &'static str, changes: bool) -> Buffer {
        let before = self.stamp.load(Relaxed);
        if changes {
            self.renew_stamp();
        }
        Buffer { stamps: [before, self.stamp.load(Relaxed)], ..self.buffer(name) }
    }

    #[inline(always)]
    pub(super) fn buffer(&self, name: &'static str) -> Buffer {
        Buffer::of::<D>(name, &self.memory)
    }

    pub(super) fn get<E: Element>(&self, key: &str) -> Result<Vec<E>> {
        // SAFETY: the slot is the store's own, and a shared borrow keeps writers away.
        unsafe { self.info.slot(key)?.get(&self.memory) }
    }

    pub(super) fn set<E: Element>(&mut self, key: &str, data: &[E]) -> Result<()> {
        self.renew_stamp();
        // SAFETY: the slot is the store's own, and the borrow is exclusive.
        unsafe { self.info.slot(key)?.set(&self.memory, data) }?;
        self.unfilled.retain(|other| *other != key);
        Ok(())
    }
}

fn fresh_stamp() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl<D: Device> fmt::Debug for Store<D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.device.fmt(f)
    }
}
