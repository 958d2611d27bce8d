//! What the rest of the crate needs of a device: memory, and a way to run a call.

use super::streams::Streams;
use super::{Device, DeviceId, Location};
use crate::entry::EntryInfo;
use crate::error::Result;
use core::ops::Range;
use tensor_abi::Encoding;
use tensor_kernels::Gather;

pub trait Backend: Location {
    const KIND: tensor_abi::Backend;

    type Memory: Memory;
    /// What a workspace keeps besides its memory.
    type Runner: Send + Sync;

    fn context(&self) -> &Self::Context;

    fn context_of(memory: &Self::Memory) -> &Self::Context;

    fn streams(&self) -> &Streams;

    /// The memory is zeroed. It is aligned to `ALIGNMENT`, or to 16 bytes if it has fewer than that.
    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;

    /// What a workspace needs on this device after the results: the arena of its plan, and then scratch.
    fn working_bytes(&self, entry: &EntryInfo) -> usize;

    /// # Safety
    /// `workspace` has `entry.result_bytes` and then `working_bytes`, and outlives every run.
    unsafe fn prepare(&self, entry: &'static EntryInfo, workspace: *mut u8) -> Result<Self::Runner>;

    /// Gives the first guard that failed, with its value. `BUFFERS` is `entry.buffers`.
    ///
    /// # Safety
    /// `launch` has what its entry point was compiled for, and the workspace that `runner` was
    /// prepared with. Whatever the call writes is borrowed exclusively.
    unsafe fn run<const BUFFERS: usize>(
        &self,
        runner: &mut Self::Runner,
        launch: Launch,
    ) -> Result<Option<(usize, u32)>>;
}

/// One call. Each buffer is on the workspace's device, except that a tensor may be the host's.
pub struct Launch<'a> {
    pub(crate) entry: &'static EntryInfo,
    pub(crate) workspace: *mut u8,
    pub(crate) dims: &'a [usize],
    pub(crate) words: &'a mut [u32],
    pub(crate) states: &'a [Buffer],
    /// The inputs, and then the outputs.
    pub(crate) tensors: &'a [Buffer],
    /// Whether the tables in the workspace must be computed first. A device that keeps none ignores this.
    pub(crate) sets_up: bool,
    /// With these, the steps run one at a time, and each adds its time to its own.
    #[cfg(any(unix, windows))]
    pub(crate) nanoseconds: Option<&'a [core::sync::atomic::AtomicU64]>,
}

/// An owned allocation. Whoever holds it decides, by its own borrows, who may write through the pointer.
pub trait Memory: Send + Sync {
    fn pointer(&self) -> *mut u8;

    /// How its device stores a layer's weight that has so many dimensions.
    fn weight_encoding(&self, rank: usize) -> Encoding;

    /// Says that those bytes fill from many places at once, so that they should take memory in small steps.
    fn expect_sparse_use(&self, _bytes: Range<usize>) {}

    /// Brings all its pages into memory, where a system does that lazily.
    fn touch(&mut self) {}

    /// # Safety
    /// The range is inside the allocation, and nothing else uses it meanwhile.
    unsafe fn upload(&self, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Zeroes its first `bytes`.
    ///
    /// # Safety
    /// As for `upload`.
    unsafe fn clear(&self, bytes: usize) -> Result<()>;

    /// Copies the elements of `gather`, the first of them to the byte `offset`.
    ///
    /// # Safety
    /// They lie at `source`, which is the host's or this device's, and there is at least one. Their targets are inside
    /// the allocation, which nothing else uses meanwhile.
    unsafe fn fill(&self, offset: usize, source: Buffer, gather: &Gather) -> Result<()>;

    /// # Safety
    /// The range is inside the allocation, and nothing writes it meanwhile.
    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()>;
}

/// Memory that a call uses.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub(crate) name: &'static str,
    pub(crate) pointer: *mut u8,
    /// `None` for the host's own memory.
    pub(crate) device: Option<DeviceId>,
    /// For a model's memory, its stamp before the call and after it.
    pub(crate) stamps: [usize; 2],
}

impl Buffer {
    #[inline(always)]
    pub fn of<D: Device>(name: &'static str, memory: &D::Memory) -> Buffer {
        Buffer::at(name, memory.pointer(), D::id(D::context_of(memory)))
    }

    #[inline(always)]
    pub(crate) fn at(name: &'static str, pointer: *mut u8, device: Option<DeviceId>) -> Buffer {
        Buffer { name, pointer, device, stamps: [0; 2] }
    }
}
