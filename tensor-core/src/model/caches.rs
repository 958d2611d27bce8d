//! What the host can do with the sequences in a model's `KvCache`s.

use super::stored::{ModelInfo, Store};
use crate::device::{Buffer, Device, Memory};
use crate::error::{Result, fail};
use crate::slot::{Slot, SlotRole};
use tensor_abi::MAX_RANK;
use tensor_kernels::Gather;

/// One `KvCache`. The keys and values are `[heads, slots * rows, width]`, and there is a `u32` length for each slot.
#[derive(Clone, Copy)]
struct Cache {
    keys_and_values: [&'static Slot; 2],
    lengths: &'static Slot,
}

impl Cache {
    fn slots(self) -> usize {
        self.lengths.len()
    }

    fn length_at(self, slot: usize) -> usize {
        self.lengths.offset + slot * size_of::<u32>()
    }
}

impl ModelInfo {
    fn caches(&self) -> impl Iterator<Item = Cache> + Clone + use<> {
        let declared = self.slots.array_windows::<3>().filter(|[.., lengths]| lengths.role == SlotRole::CacheLength);
        declared.map(|[keys, values, lengths]| Cache { keys_and_values: [keys, values], lengths })
    }

    /// Its caches, if each has that slot.
    fn caches_with(&self, slot: usize) -> Result<impl Iterator<Item = Cache> + use<>> {
        match self.caches().map(Cache::slots).min() {
            None => fail!(Key, "`{}` has no `KvCache`", self.name),
            Some(slots) if slot >= slots => {
                fail!(OutOfRange, "`{}` has no slot {slot}: each must be below {slots}", self.name)
            }
            Some(_) => Ok(self.caches()),
        }
    }
}

impl<D: Device> Store<D> {
    pub(super) fn slot_len(&self, slot: usize) -> Result<usize> {
        self.info.caches_with(slot)?.try_fold(0, |longest, cache| Ok(self.length(cache, slot)?.max(longest)))
    }

    pub(super) fn truncate(&mut self, length: usize) -> Result<()> {
        self.info
            .caches()
            .try_for_each(|cache| (0..cache.slots()).try_for_each(|slot| self.shorten(cache, slot, length)))
    }

    pub(super) fn truncate_slot(&mut self, slot: usize, length: usize) -> Result<()> {
        self.info.caches_with(slot)?.try_for_each(|cache| self.shorten(cache, slot, length))
    }

    pub(super) fn copy_slot(&mut self, from: usize, to: usize) -> Result<()> {
        for cache in self.info.caches_with(from.max(to))?.filter(|_| from != to) {
            let length = self.length(cache, from)?;
            for tensor in cache.keys_and_values.into_iter().filter(|_| length > 0) {
                let &[heads, rows, width] = tensor.shape else { unreachable!("a cache has heads, rows and a width") };
                let (element_bytes, slot_rows) = (tensor.dtype.bytes(), rows / cache.slots());
                let mut gather = Gather::adjacent(element_bytes, length.min(slot_rows) * width);
                gather.sizes[MAX_RANK - 2] = heads;
                (gather.strides[MAX_RANK - 2], gather.target_strides[MAX_RANK - 2]) = (rows * width, rows * width);
                let start = |slot: usize| tensor.offset + slot * slot_rows * width * element_bytes;
                let whole = self.buffer(tensor.key);
                let source = Buffer { pointer: whole.pointer.wrapping_add(start(from)), ..whole };
                // SAFETY: the two slots are apart in the store's own tensor, and the borrow is exclusive.
                unsafe { self.memory.fill(start(to), source, &gather.merged()) }?;
            }
            self.set_length(cache, to, length)?;
        }
        Ok(())
    }

    fn shorten(&mut self, cache: Cache, slot: usize, most: usize) -> Result<()> {
        // Reading would wait for the device, and an empty slot needs no old length.
        let length = if most == 0 { 0 } else { self.length(cache, slot)?.min(most) };
        self.set_length(cache, slot, length)
    }

    fn length(&self, cache: Cache, slot: usize) -> Result<usize> {
        let mut bytes = [0; 4];
        // SAFETY: the cache is the store's own and has that slot, and a shared borrow keeps writers away.
        unsafe { self.memory.read(cache.length_at(slot), &mut bytes) }?;
        Ok(u32::from_ne_bytes(bytes) as usize)
    }

    fn set_length(&mut self, cache: Cache, slot: usize, length: usize) -> Result<()> {
        // SAFETY: the cache is the store's own and has that slot, and the borrow is exclusive.
        unsafe { self.memory.upload(cache.length_at(slot), &(length as u32).to_ne_bytes()) }
    }
}
