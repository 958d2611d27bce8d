//! Images: a model's memory as the CPU's kernels read it, so that it can be used where it lies.
//!
//! An image is `MAGIC`, the fingerprint of the model's layout, zeros up to `ALIGNMENT`, the memory, and the seeds.

use super::stored::{ModelInfo, Seeds, Store};
use crate::Cpu;
use crate::device::Memory;
use crate::error::{Result, fail};
use crate::slot::SlotRole;
use crate::tensor::zeroed_vec;
use alloc::vec::Vec;
use core::ops::Deref;
use tensor_abi::{ALIGNMENT, DType};

const MAGIC: [u8; 8] = *b"tc-image";

/// A model that reads its tensors where its image lies, such as in flash. It derefs to the model, and cannot be written.
#[derive(Debug)]
pub struct InPlace<M>(pub(super) M);

impl<M> Deref for InPlace<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

/// As `include_bytes!`, with the alignment that [`Model::from_image`](crate::Model::from_image) needs.
#[macro_export]
macro_rules! include_image {
    ($path:expr) => {{
        #[repr(C, align(64))]
        struct Aligned<Bytes: ?Sized>(Bytes);
        static IMAGE: &Aligned<[u8]> = &Aligned(*::core::include_bytes!($path));
        &IMAGE.0
    }};
}

impl ModelInfo {
    /// In this machine's byte order, like the memory.
    fn image_header(&self) -> [u8; ALIGNMENT] {
        let mut header = [0; ALIGNMENT];
        header[..16].copy_from_slice([MAGIC, self.layout.to_ne_bytes()].as_flattened());
        header
    }
}

impl Store<Cpu> {
    pub(super) fn to_image(&self) -> Result<Vec<u8>> {
        let own_seeds: &[u8] = bytemuck::cast_slice(&self.seeds[..]);
        let mut image: Vec<u8> = zeroed_vec(&[ALIGNMENT + self.info.bytes + own_seeds.len()])?;
        let (header, rest) = image.split_at_mut(ALIGNMENT);
        let (memory, seeds) = rest.split_at_mut(self.info.bytes);
        header.copy_from_slice(&self.info.image_header());
        seeds.copy_from_slice(own_seeds);
        // SAFETY: that is the whole allocation, and a shared borrow keeps writers away.
        unsafe { self.memory.read(0, memory) }?;
        for slot in self.info.slots {
            if matches!(slot.role, SlotRole::CacheLength | SlotRole::CacheRows) {
                memory[slot.row_major_bytes()].fill(0);
            }
        }
        Ok(image)
    }

    /// Nothing may write the result.
    pub(super) fn over_image(info: &'static ModelInfo, cpu: &Cpu, image: &'static [u8]) -> Result<Self> {
        let name = info.name;
        let Some((header, rest)) = image.split_first_chunk().filter(|_| image.starts_with(&MAGIC)) else {
            fail!(Checkpoint, "these bytes are not from `to_image`; for safetensors, pass a `Checkpoint` to `load`");
        };
        if *header != info.image_header() {
            fail!(
                Checkpoint,
                "the image is not of `{name}` as this release lays it out; make it again from the checkpoint"
            );
        }
        let (memory, seeds) = rest.split_at(info.bytes.min(rest.len()));
        // Safety rests on the values of these two kinds of tensor. Any other may hold any bits.
        let is_valid = || {
            info.slots.iter().all(|slot| {
                let most = match (slot.role, slot.dtype) {
                    (SlotRole::CacheLength, _) => 0,
                    (_, DType::Bool) => 1,
                    _ => return true,
                };
                memory[slot.row_major_bytes()].iter().all(|&byte| byte <= most)
            })
        };
        if rest.len() != info.bytes + size_of::<u64>() * info.random_transients().count() || !is_valid() {
            fail!(Checkpoint, "the image of `{name}` is cut short or damaged");
        }
        match cpu.borrow(memory).zip(bytemuck::try_cast_slice::<u8, u64>(seeds).ok()) {
            Some((memory, seeds)) => Ok(Store::over(info, cpu, memory, Seeds::Borrowed(seeds))),
            None => fail!(Checkpoint, "an image must start at a multiple of 64 bytes, as `include_image!` places it"),
        }
    }
}
