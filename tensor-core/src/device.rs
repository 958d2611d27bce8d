//! What every device provides, and memory on one.

use crate::argument::Buffer;
use crate::entry::EntryInfo;
use crate::error::Result;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use tensor_kernels::{Gather, Isa};

/// Where models, tensors and workspaces live and run. Clones are the same device.
///
/// Only this crate implements it.
pub trait Device: Location + Clone + Debug + Send + Sync + Backend {
    /// Waits for all work that was given to this device.
    ///
    /// # Errors
    /// If some of that work failed.
    fn synchronize(&self) -> Result<()>;
}

/// The place of a [`View`](crate::View) of an ordinary slice, which every device accepts.
#[derive(Debug)]
pub enum Host {}

/// Tells instances of a device apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId(u64);

impl DeviceId {
    pub(crate) fn fresh() -> DeviceId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        DeviceId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Where the elements of a view lie: a [`Device`], or the [`Host`].
pub trait Location: Sealed + 'static {
    /// What memory there needs to remember of its owner.
    #[doc(hidden)]
    type Context: Send + Sync;

    /// Whether that memory is the host's.
    #[doc(hidden)]
    const IS_HOST: bool = true;

    /// `None` for the host.
    #[doc(hidden)]
    fn id(context: &Self::Context) -> Option<DeviceId>;

    /// The number of the GPU, if it is one.
    #[doc(hidden)]
    fn ordinal(_: &Self::Context) -> Option<usize> {
        None
    }

    /// # Safety
    /// `source` is `bytes` of this location's memory, and `target` as many of the host's.
    #[doc(hidden)]
    #[inline]
    unsafe fn download(_: &Self::Context, source: *const u8, target: *mut u8, bytes: usize) -> Result<()> {
        unsafe { source.copy_to_nonoverlapping(target, bytes) };
        Ok(())
    }

    /// # Safety
    /// This location has the elements of `gather` at `source`, and the host may write them at `target`, where its
    /// strides leave no gaps. There is at least one.
    #[doc(hidden)]
    unsafe fn gather(_: &Self::Context, source: *const u8, gather: &Gather, target: *mut u8) -> Result<()> {
        unsafe { gather.run(source, target, Isa::best(), None) };
        Ok(())
    }
}

pub trait Sealed {}

impl Sealed for Host {}
impl Sealed for crate::Cpu {}
#[cfg(feature = "cuda")]
impl Sealed for crate::Cuda {}

impl Location for Host {
    type Context = ();

    #[inline]
    fn id((): &()) -> Option<DeviceId> {
        None
    }
}

/// A location whose elements can be borrowed as a slice: the [`Cpu`](crate::Cpu), or the [`Host`].
pub trait HostReadable: Location {}

impl HostReadable for Host {}

#[doc(hidden)]
pub trait Backend: Location {
    type Memory: Memory;
    /// What a workspace keeps besides its memory.
    type Runner: Send + Sync;

    fn context(&self) -> &Self::Context;

    fn context_of(memory: &Self::Memory) -> &Self::Context;

    /// Zeroed, and aligned to 64 bytes, or to 16 if it has fewer than 64.
    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;

    /// What a workspace needs on this device beyond `entry.bytes`.
    fn scratch_bytes(&self, entry: &EntryInfo) -> usize;

    /// # Safety
    /// `workspace` has `entry.bytes` and then `scratch_bytes`, and outlives every run.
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
    /// With these, the steps run one at a time, and each adds its time to its own.
    pub(crate) nanoseconds: Option<&'a [AtomicU64]>,
}

/// An owned allocation. Whoever holds it decides, by its own borrows, who may write through the pointer.
#[doc(hidden)]
pub trait Memory: Send + Sync {
    fn pointer(&self) -> *mut u8;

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
