//! One parameter or buffer: what its declaration says, and how its elements reach a device's memory and come back.

mod encoding;
mod init;
mod pieces;
mod quantized;
mod rounded;
#[cfg(test)]
pub(crate) mod testing;
mod transfer;

pub use init::Init;
pub(crate) use pieces::{Cut, Order, Piece};
pub(crate) use rounded::{Grid, Rounded};
pub(crate) use transfer::copy_bytes;

use crate::device::Memory;
use core::ops::Range;
use tensor_abi::{DType, Encoding, Quantization};

/// It is the same on every device.
#[derive(Clone, Copy)]
pub struct Slot {
    pub key: &'static str,
    pub shape: &'static [usize],
    pub dtype: DType,
    /// A layer's weight has its outputs along this axis, and the device chooses its encoding.
    pub packed_axis: Option<usize>,
    /// With this, its elements are `f32` outside and are stored as codes and scales.
    pub quantization: Option<Quantization>,
    /// The room that starts at this byte suffices for every encoding. What an encoding leaves unused stays zero.
    pub offset: usize,
    pub init: Init,
    /// A row that starts at zero whatever `init` says.
    pub zero_row: Option<usize>,
    pub role: SlotRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlotRole {
    Trained,
    Frozen,
    Buffer,
    FrozenBuffer,
    Transient,
    /// A `u32` that counts a cache's rows.
    CacheLength,
    /// What lies beyond the length is never read.
    CacheRows,
}

impl SlotRole {
    pub(crate) fn is_saved(self) -> bool {
        matches!(self, SlotRole::Trained | SlotRole::Frozen | SlotRole::Buffer | SlotRole::FrozenBuffer)
    }

    /// Whether it is saved, and training can change it.
    pub(crate) fn is_learned(self) -> bool {
        matches!(self, SlotRole::Trained | SlotRole::Buffer)
    }
}

impl Slot {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Where it lies, if it is neither packed nor quantised.
    pub(crate) fn row_major_bytes(&self) -> Range<usize> {
        self.offset..self.offset + self.len() * self.dtype.bytes()
    }

    /// How its elements are stored, for a message.
    pub(crate) fn type_name(&self) -> &'static str {
        self.quantization.map_or(self.dtype.name(), Quantization::name)
    }

    pub(crate) fn encoding(&self, memory: &dyn Memory) -> Encoding {
        self.packed_axis.map_or(Encoding::RowMajor, |axis| memory.weight_encoding(self.shape.len()).along(axis))
    }

    /// One number about this slot, such as its count of steps, at the byte `offset` of another allocation.
    pub(crate) fn scalar_at(&self, offset: usize) -> Slot {
        Slot { shape: &[], packed_axis: None, offset, ..*self }
    }

    /// Whether it is a batch norm's count of batches. PyTorch accepts a file without one, as older models have none.
    pub(crate) fn counts_batches(&self) -> bool {
        let is_buffer = matches!(self.role, SlotRole::Buffer | SlotRole::FrozenBuffer);
        let is_counter = is_buffer && self.dtype == DType::U32 && self.shape.is_empty();
        is_counter && self.key.rsplit('.').next() == Some("num_batches_tracked")
    }
}
