//! What a model can do apart from its entry points.

mod caches;
#[cfg(not(target_os = "none"))]
mod files;
mod image;
mod start;
#[doc(hidden)]
pub(crate) mod stored;
mod summary;
#[cfg(not(target_os = "none"))]
mod trained;

pub use image::InPlace;
#[cfg(not(target_os = "none"))]
pub use trained::Trained;

use crate::Cpu;
#[cfg(not(target_os = "none"))]
use crate::checkpoint::{self, Source};
use crate::device::{Device, Memory};
use crate::element::Element;
use crate::error::Result;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
#[cfg(not(target_os = "none"))]
use std::path::Path;
use stored::{Store, Stored};

/// What every `pub struct` of a `#[model]` module can do. It owns its parameters and buffers.
///
/// Keys and element order are PyTorch's, whatever encoding the device stores them in. It prints as a table of its
/// tensors, with totals. Only `#[model]` implements this trait.
pub trait Model: Stored<Self::Device> + Sized + fmt::Debug + fmt::Display + Send + Sync + 'static {
    /// The device that it is on.
    type Device: Device;
    /// The same model on another device.
    type On<D: Device>: Model<Device = D>;

    /// The size of its memory, as for a [`Ram`](crate::Ram).
    const BYTES: usize;

    /// A model whose tensors start as their `#[init]` says. A seed gives the same values on every device.
    ///
    /// # Errors
    /// If the device has no memory for it.
    fn init(device: &Self::Device, seed: u64) -> Result<Self> {
        // SAFETY: the store is made for this model.
        Store::init(Self::info(), device, seed).map(|store| unsafe { Self::from_store(store) })
    }

    /// A model with the tensors of a safetensors file, of the shards that a `.json` index names, of a folder that has
    /// either, or of a [`Checkpoint`](checkpoint::Checkpoint). Floats of 8, 16 and 64 bits are converted.
    ///
    /// # Errors
    /// If the file cannot be read, or has a missing key, a wrong shape, or a key that is neither the
    /// model's nor covered by its `#[ignore_keys]`. The message lists all of them.
    #[cfg(not(target_os = "none"))]
    fn load(device: &Self::Device, source: impl Source) -> Result<Self> {
        let store = source.with_checkpoint(|file| Store::load(Self::info(), device, file))?;
        // SAFETY: the store was made for this model.
        Ok(unsafe { Self::from_store(store) })
    }

    /// Fills each tensor that a file has with the same key and shape, and leaves the others alone. Returns the file's
    /// keys that it skipped, sorted. [`unfilled_keys`](Self::unfilled_keys) then gives the model's keys that are left.
    ///
    /// `prefix` is the block that the file's keys belong to, such as `"backbone"`, or `""` for the whole model.
    ///
    /// # Errors
    /// If the model has nothing under `prefix`, the file cannot be read or would fill nothing, or a tensor that fits
    /// cannot be converted. Nothing changes then.
    #[cfg(not(target_os = "none"))]
    fn load_matching(&mut self, source: impl Source, prefix: &str) -> Result<Vec<String>> {
        source.with_checkpoint(|file| store_mut(self).load_matching(file, prefix))
    }

    /// The keys of the parameters and saved buffers that neither a file nor `set` has filled since `init`, in the
    /// model's order. After one [`load_matching`](Self::load_matching), they are PyTorch's `missing_keys` and the keys
    /// whose shapes differed.
    fn unfilled_keys(&self) -> Vec<&'static str> {
        self.store().unfilled.clone()
    }

    /// Writes a safetensors file and syncs it to the disk, replacing `path`, or the file that it links to, in one step.
    ///
    /// # Errors
    /// If the file cannot be written. An earlier one at `path` then stays as it was.
    #[cfg(not(target_os = "none"))]
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        checkpoint::save_alone(path.as_ref(), self)
    }

    /// The bytes of the file that [`save`](Self::save) writes, for where there are no files.
    ///
    /// # Errors
    /// If the device fails.
    #[cfg(not(target_os = "none"))]
    fn to_bytes(&self) -> Result<Vec<u8>> {
        checkpoint::to_bytes(self)
    }

    /// Its memory as it lies, with every `KvCache` empty, for [`from_image`](Self::from_image). An image suits one
    /// declaration and one release of this crate, so make it in a build script, and keep the checkpoint.
    ///
    /// # Errors
    /// If there is no memory for it.
    fn to_image(&self) -> Result<Vec<u8>>
    where
        Self: Stored<Cpu>,
    {
        Stored::<Cpu>::store(self).to_image()
    }

    /// A model that reads its tensors from `image`, where they lie. Nothing is copied or allocated.
    /// [`include_image!`](crate::include_image) puts one in the program.
    ///
    /// # Errors
    /// If the image is not aligned, is cut short, or is of another model or release.
    fn from_image(cpu: &Cpu, image: &'static [u8]) -> Result<InPlace<Self>>
    where
        Self: Stored<Cpu>,
    {
        let store = Store::over_image(<Self as Stored<Cpu>>::info(), cpu, image)?;
        // SAFETY: the store was made for this model, and `InPlace` never lends it exclusively.
        Ok(InPlace(unsafe { Stored::<Cpu>::from_store(store) }))
    }

    /// Brings all its memory in, so that no call waits for a page of it. See [`Workspace::make_ready`](crate::Workspace::make_ready).
    fn make_ready(&mut self) {
        store_mut(self).memory.touch();
    }

    /// A copy on `device`, with the same elements.
    ///
    /// # Errors
    /// If that device has no memory for it.
    fn to<D: Device>(&self, device: &D) -> Result<Self::On<D>> {
        // SAFETY: a model has the same description on every device.
        self.store().copy_on(device).map(|store| unsafe { <Self::On<D>>::from_store(store) })
    }

    /// A copy on the same device.
    ///
    /// # Errors
    /// If the device has no memory for it.
    fn try_clone(&self) -> Result<Self> {
        // SAFETY: the copy has this model's description.
        self.store().try_clone().map(|store| unsafe { Self::from_store(store) })
    }

    /// The keys of the parameters and saved buffers, in the model's order, as PyTorch's `state_dict` has them.
    fn keys(&self) -> Vec<&'static str> {
        Self::info().saved().map(|slot| slot.key).collect()
    }

    /// The tensors that are not frozen, such as adapters and a new head, to save and load them alone.
    #[cfg(not(target_os = "none"))]
    fn trained(&mut self) -> Trained<'_, Self::Device> {
        Trained(store_mut(self))
    }

    /// Returns each `#[transient]` buffer to its first contents, and empties each `KvCache`.
    ///
    /// # Errors
    /// If the device fails.
    fn reset(&mut self) -> Result<()> {
        store_mut(self).reset()
    }

    /// Keeps the first `length` positions in every slot of each `KvCache`. One that holds fewer stays as it is.
    ///
    /// # Errors
    /// If the device fails.
    fn truncate(&mut self, length: usize) -> Result<()> {
        store_mut(self).truncate(length)
    }

    /// Empties one slot of each `KvCache`.
    ///
    /// # Errors
    /// If the model has no cache, one has no such slot, or the device fails.
    fn reset_slot(&mut self, slot: usize) -> Result<()> {
        self.truncate_slot(slot, 0)
    }

    /// As [`truncate`](Self::truncate), for one slot.
    ///
    /// # Errors
    /// As for [`reset_slot`](Self::reset_slot).
    fn truncate_slot(&mut self, slot: usize, length: usize) -> Result<()> {
        store_mut(self).truncate_slot(slot, length)
    }

    /// Gives the slot `to` of each `KvCache` the sequence that `from` has. It costs that sequence's length.
    ///
    /// # Errors
    /// As for [`reset_slot`](Self::reset_slot).
    fn copy_slot(&mut self, from: usize, to: usize) -> Result<()> {
        store_mut(self).copy_slot(from, to)
    }

    /// How many positions a slot holds, in the `KvCache` where it holds the most.
    ///
    /// # Errors
    /// As for [`reset_slot`](Self::reset_slot).
    fn slot_len(&self, slot: usize) -> Result<usize> {
        self.store().slot_len(slot)
    }

    /// A parameter's or buffer's elements. Integers and `bool`s are converted.
    ///
    /// # Errors
    /// If there is no such key or no memory, or an `f32` cannot hold an integer exactly, as may be so above 2²⁴.
    fn get(&self, key: &str) -> Result<Vec<f32>> {
        self.get_as(key)
    }

    /// As [`get`](Self::get), in any element type: `model.get_as::<u32>("ids")?`.
    ///
    /// # Errors
    /// If there is no such key or no memory, or `E` cannot hold a value exactly.
    fn get_as<E: Element>(&self, key: &str) -> Result<Vec<E>> {
        self.store().get(key)
    }

    /// Overwrites a parameter or buffer.
    ///
    /// # Errors
    /// If there is no such key, the length is wrong, or an integer buffer cannot hold a value.
    /// Nothing changes then.
    fn set(&mut self, key: &str, data: &[f32]) -> Result<()> {
        self.set_as(key, data)
    }

    /// As [`set`](Self::set), from any element type. Integers reach an integer buffer without rounding.
    ///
    /// # Errors
    /// As for `set`.
    fn set_as<E: Element>(&mut self, key: &str, data: &[E]) -> Result<()> {
        store_mut(self).set(key, data)
    }
}

fn store_mut<M: Model>(model: &mut M) -> &mut Store<M::Device> {
    // SAFETY: no method of a store replaces its memory or its description.
    unsafe { model.store_mut() }
}
