//! Slots that no macro made, in memory whose encoding a test chooses.

use super::{Init, Slot, SlotRole};
use crate::device::{Backend, Buffer, Memory};
use crate::error::Result;
use crate::{Cpu, Element};
use tensor_abi::{ALIGNMENT, DType, Encoding};
use tensor_kernels::Gather;

pub const ENCODINGS: [Encoding; 3] = [Encoding::RowMajor, Encoding::Panels, Encoding::ChannelsLast];
/// The last three take several pieces: of whole bands, of some columns of a band, and of some columns of a row.
pub const SHAPES: [&[usize]; 5] = [&[5], &[17, 3, 2], &[701, 25, 4], &[18, 205, 4, 5], &[3, 7283, 9]];

pub fn weight(dtype: DType, shape: &'static [usize]) -> Slot {
    let init = Init::Uniform { low: 0.0, high: 0.0 };
    Slot {
        key: "w",
        shape,
        dtype,
        packed_axis: Some(0),
        quantization: None,
        offset: ALIGNMENT,
        init,
        zero_row: None,
        role: SlotRole::Frozen,
    }
}

/// Numbers that the slot's type holds exactly, negative ones too if it can. Their period divides no size.
pub fn counting(slot: &Slot) -> Vec<i32> {
    let (least, most) = slot.dtype.range().unwrap_or((i64::MIN, i64::MAX));
    let least = least.max(-100);
    (0..slot.len() as i64).map(|position| (least + position % 251).min(most) as i32).collect()
}

/// It has room for one slot in any encoding, and a margin on each side.
pub struct TestMemory {
    memory: <Cpu as Backend>::Memory,
    length: usize,
    pub encoding: Encoding,
}

impl TestMemory {
    pub fn new(slot: &Slot, encoding: Encoding) -> TestMemory {
        let length = slot.offset + Encoding::Panels.elements(slot.shape) * slot.dtype.bytes() + ALIGNMENT;
        TestMemory { memory: Cpu::with_threads(1).allocate(length).unwrap(), length, encoding }
    }

    pub fn holding<E: Element>(slot: &Slot, encoding: Encoding, values: &[E]) -> TestMemory {
        let memory = TestMemory::new(slot, encoding);
        memory.set(slot, values).unwrap();
        memory
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.length];
        // SAFETY: that is the whole allocation.
        unsafe { self.read(0, &mut bytes) }.unwrap();
        bytes
    }

    pub fn get<E: Element>(&self, slot: &Slot) -> Result<Vec<E>> {
        // SAFETY: `read` checks the range, and a test keeps its memory on one thread.
        unsafe { slot.get(self) }
    }

    pub fn set<E: Element>(&self, slot: &Slot, values: &[E]) -> Result<()> {
        // SAFETY: `upload` checks the range, and a test keeps its memory on one thread.
        unsafe { slot.set(self, values) }
    }
}

impl Memory for TestMemory {
    fn pointer(&self) -> *mut u8 {
        self.memory.pointer()
    }

    fn weight_encoding(&self, _: usize) -> Encoding {
        self.encoding
    }

    unsafe fn upload(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        assert!(offset + bytes.len() <= self.length);
        unsafe { self.memory.upload(offset, bytes) }
    }

    unsafe fn clear(&self, bytes: usize) -> Result<()> {
        unsafe { self.memory.clear(bytes) }
    }

    unsafe fn fill(&self, offset: usize, source: Buffer, gather: &Gather) -> Result<()> {
        unsafe { self.memory.fill(offset, source, gather) }
    }

    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        assert!(offset + bytes.len() <= self.length);
        unsafe { self.memory.read(offset, bytes) }
    }
}
