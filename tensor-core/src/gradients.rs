#[cfg(not(target_os = "none"))]
use crate::checkpoint::{Contents, Item, Saved};
use crate::device::{Backend, Buffer, Memory};
use crate::error::{Result, fail};
use crate::model::Model;
use alloc::vec::Vec;
use core::fmt;

/// The gradients of a model's trained parameters, kept between calls.
///
/// An entry point takes them as `&mut Gradients<Self>`, to `add` to or `zero` them, or as
/// `&Gradients<Self>`. A step skips each parameter that no gradient has reached since the last `zero`.
pub struct Gradients<M: Model> {
    /// It holds only `f32`s: the gradients, with the parameters' offsets and encodings, and then a mark for each that
    /// is zero until it is reached. So the mean of several allocations with the same encodings is valid as it stands.
    /// It is written only while this is borrowed exclusively.
    memory: <M::Device as Backend>::Memory,
    /// What ranks compare before they average. Their first call computes it.
    pub(crate) layout_hash: Option<u64>,
}

impl<M: Model> Gradients<M> {
    /// Empty gradients for `model`, in one allocation on its device.
    ///
    /// # Errors
    /// If the device has no memory for them.
    pub fn new(model: &M) -> Result<Self> {
        Ok(Gradients { memory: model.store().device.allocate(Self::bytes())?, layout_hash: None })
    }

    /// Empties them, as PyTorch's `zero_grad` does.
    ///
    /// # Errors
    /// If the device fails.
    pub fn zero(&mut self) -> Result<()> {
        // SAFETY: that is the whole allocation, and the borrow is exclusive.
        unsafe { self.memory.clear(Self::bytes()) }
    }

    /// One parameter's gradient, in PyTorch's order. It is all zeros if none has reached it.
    ///
    /// # Errors
    /// If no trained parameter has that key, or there is no memory.
    pub fn get(&self, key: &str) -> Result<Vec<f32>> {
        let info = M::info();
        let Some(slot) = info.trained().find(|slot| slot.key == key) else {
            fail!(Key, "`{}` has no trained parameter `{key}`; it has {}", info.name, info.trained_keys());
        };
        // SAFETY: the memory has every trained slot, and a shared borrow keeps writers away.
        unsafe { slot.get(&self.memory) }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn __buffer(&self, name: &'static str) -> Buffer {
        Buffer::of::<M::Device>(name, &self.memory)
    }

    /// Only a caller that borrows them exclusively may write to it.
    pub(crate) fn memory(&self) -> &<M::Device as Backend>::Memory {
        &self.memory
    }

    pub(crate) fn bytes() -> usize {
        M::info().trained_bytes + size_of::<f32>() * M::info().trained().count()
    }
}

// SAFETY: the memory has every trained slot and then their marks, and writing it takes `&mut self`.
#[cfg(not(target_os = "none"))]
unsafe impl<M: Model> Saved for Gradients<M> {
    fn kind(&self) -> &'static str {
        "gradients"
    }

    fn contents(&self) -> Contents<'_> {
        let (info, memory) = (M::info(), &self.memory);
        let items = info.trained().enumerate().flat_map(|(position, &slot)| {
            let offset = info.trained_bytes + size_of::<f32>() * position;
            [("grad", slot), ("reached", slot.scalar_at(offset))]
                .map(|(name, slot)| Item::new(format!("{}.{name}", slot.key), slot, memory))
        });
        Contents { owner: format!("Gradients<{}>", info.name), items: items.collect(), ..Contents::default() }
    }
}

impl<M: Model> fmt::Debug for Gradients<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Gradients({} bytes for {})", Self::bytes(), M::info().name)
    }
}
