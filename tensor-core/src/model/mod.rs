//! What a model can do apart from its entry points.

#[doc(hidden)]
pub(crate) mod stored;
mod summary;

use crate::checkpoint::{self, Checkpoint, Contents, Item, Saved, Section};
use crate::device::{Backend, Device, Memory};
use crate::error::{Result, fail};
use crate::slot::{Slot, SlotRole};
use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use stored::{Store, Stored};

/// What every `pub struct` of a `#[model]` module can do. It owns its parameters and buffers.
///
/// Keys and element order are PyTorch's, whatever layout the kernels use. It prints as a table of its
/// tensors, with totals. Only `#[model]` implements this trait.
pub trait Model: Stored<Self::Device> + Sized + fmt::Debug + fmt::Display + Send + Sync + 'static {
    /// The device that it is on.
    type Device: Device;
    /// The same model on another device.
    type On<D: Device>: Model<Device = D>;

    /// A model whose tensors start as their `#[init]` says. A seed gives the same values on every device.
    ///
    /// # Errors
    /// If the device has no memory for it.
    fn init(device: &Self::Device, seed: u64) -> Result<Self> {
        let (mut model, mut random) = (zeroed::<Self>(device)?, fastrand::Rng::with_seed(seed));
        for slot in Self::info().slots {
            write(&mut model, slot, &slot.initial_words(&mut random))?;
        }
        Ok(model)
    }

    /// A model with the tensors of a safetensors file, or of the shards that a `.json` index names.
    /// Floats of 16 and 64 bits are converted.
    ///
    /// # Errors
    /// If the file cannot be read, or has a missing key, a wrong shape, or a key that is neither the
    /// model's nor covered by its `#[ignore_keys]`. The message lists all of them.
    fn load(device: &Self::Device, path: impl AsRef<Path>) -> Result<Self> {
        let (file, mut model) = (Checkpoint::open(path.as_ref())?, zeroed::<Self>(device)?);
        let mut contents = Saved::contents(&model);
        contents.items.iter_mut().for_each(|item| item.key = file.stored_key(&item.key).into());
        // SAFETY: the items are the model's own slots, and nothing else has it yet.
        unsafe { file.load(&contents) }?;
        drop(contents);
        model.reset().map(|()| model)
    }

    /// Fills each tensor that a safetensors file has with the same key and shape, and leaves the
    /// others alone. Returns the file's keys that it skipped, sorted.
    ///
    /// `prefix` is the block that the file's keys belong to, such as `"backbone"`, or `""` for the whole model.
    ///
    /// # Errors
    /// If the model has nothing under `prefix`, the file cannot be read, or a tensor that fits
    /// cannot be converted. Nothing changes then.
    fn load_matching(&mut self, path: impl AsRef<Path>, prefix: &str) -> Result<Vec<String>> {
        let slots = Self::info().saved_under(prefix)?;
        let (file, memory) = (Checkpoint::open(path.as_ref())?, &self.store().memory);
        let stored = slots.into_iter().map(|(key, slot)| (file.stored_key(key), slot));
        let fitting: Vec<Item> = stored
            .filter(|(key, slot)| file.tensor(key).is_some_and(|tensor| tensor.shape == slot.shape))
            .map(|(key, &slot)| Item::new(key.into(), slot, memory))
            .collect();
        file.rehearse(&fitting)?;
        // SAFETY: the items are the model's own slots, and the borrow is exclusive.
        unsafe { file.fill(&fitting) }?;
        let used: HashSet<&str> = fitting.iter().map(|item| &*item.key).collect();
        Ok(file.tensors().map(|(key, _)| key).filter(|key| !used.contains(key)).map(String::from).collect())
    }

    /// Writes a safetensors file and syncs it to the disk, replacing `path` in one step.
    ///
    /// # Errors
    /// If the file cannot be written. An earlier one at `path` then stays as it was.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        // SAFETY: the items are the model's own slots, and writing those takes `&mut self`.
        unsafe { checkpoint::write(path.as_ref(), Saved::contents(self)) }
    }

    /// A copy on `device`.
    ///
    /// # Errors
    /// If that device has no memory for it.
    fn to<D: Device>(&self, device: &D) -> Result<Self::On<D>> {
        let mut copy = zeroed::<Self::On<D>>(device)?;
        for (from, to) in Self::info().slots.iter().zip(<Self::On<D>>::info().slots) {
            write(&mut copy, to, &read(self, from)?)?;
        }
        Ok(copy)
    }

    /// Returns each `#[transient]` buffer to its first contents, and empties each `KvCache`.
    ///
    /// # Errors
    /// If the device fails.
    fn reset(&mut self) -> Result<()> {
        let slots = Self::info().slots.iter();
        let mut transients = slots.filter(|slot| matches!(slot.role, SlotRole::Transient | SlotRole::CacheLength));
        // SAFETY: the slots are the model's own, and the borrow is exclusive.
        transients.try_for_each(|slot| unsafe { slot.restart(&self.store().memory) })
    }

    /// Keeps the first `length` positions of each `KvCache`. One that holds fewer stays as it is.
    ///
    /// # Errors
    /// If the device fails.
    fn truncate(&mut self, length: usize) -> Result<()> {
        let memory = &self.store().memory;
        for slot in Self::info().slots.iter().filter(|slot| slot.role == SlotRole::CacheLength) {
            let mut own = [0; 4];
            // SAFETY: the slot is the model's own and holds one `u32`, and the borrow is exclusive.
            unsafe {
                memory.read(slot.offset, &mut own)?;
                memory.upload(slot.offset, &(length.min(u32::from_ne_bytes(own) as usize) as u32).to_ne_bytes())?;
            }
        }
        Ok(())
    }

    /// A parameter's or buffer's elements. Integers and `bool`s are converted.
    ///
    /// # Errors
    /// If there is no such key.
    fn get(&self, key: &str) -> Result<Vec<f32>> {
        let slot = Self::info().slot(key)?;
        Ok(read(self, slot)?.into_iter().map(|word| slot.element.decode(word)).collect())
    }

    /// Overwrites a parameter or buffer.
    ///
    /// # Errors
    /// If there is no such key, the length is wrong, or an integer buffer cannot hold a value.
    /// Nothing changes then.
    fn set(&mut self, key: &str, data: &[f32]) -> Result<()> {
        let slot = Self::info().slot(key)?;
        if data.len() != slot.len() {
            fail!(
                Shape,
                "`data` has {} elements, but `{key}` has shape {:?}, which is {}",
                data.len(),
                slot.shape,
                slot.len()
            );
        }
        let word = |&number: &f32| match slot.element.encode(number.into()) {
            Some(word) => Ok(word),
            None => fail!(OutOfRange, "`{key}` holds {}, so it cannot take {number}", slot.element),
        };
        write(self, slot, &data.iter().map(word).collect::<Result<Vec<u32>>>()?)
    }
}

fn zeroed<M: Model>(device: &M::Device) -> Result<M> {
    let memory = device.allocate(M::info().bytes)?;
    // SAFETY: it was just allocated for this model.
    Ok(unsafe { M::from_store(Store { device: device.clone(), memory }) })
}

/// `slot` is one of `M`'s, here and in `write`.
fn read<M: Model>(model: &M, slot: &Slot) -> Result<Vec<u32>> {
    // SAFETY: a shared borrow keeps writers away.
    unsafe { slot.read(&model.store().memory) }
}

fn write<M: Model>(model: &mut M, slot: &Slot, words: &[u32]) -> Result<()> {
    // SAFETY: the borrow is exclusive.
    unsafe { slot.write(&model.store().memory, words) }
}

// SAFETY: the items are the model's own slots, and writing those takes `&mut self`.
unsafe impl<M: Model> Saved for M {
    fn kind(&self) -> &'static str {
        "model"
    }

    fn contents(&self) -> Contents<'_> {
        let (info, memory) = (M::info(), &self.store().memory);
        let saved = info.slots.iter().filter(|slot| slot.role.is_saved());
        let items = saved.map(|&slot| Item::new(slot.key.into(), slot, memory)).collect();
        Contents { owner: info.name.into(), items, ignored: info.ignored_keys, ..Contents::default() }
    }

    fn adopt(&mut self, _: &Section) -> Result<()> {
        self.reset()
    }
}
