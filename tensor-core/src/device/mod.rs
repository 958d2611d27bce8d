//! Devices, and the places where elements can lie.

#[doc(hidden)]
mod backend;
pub(crate) mod streams;

pub use backend::{Backend, Buffer, Launch, Memory};

use crate::checkpoint::Saved;
use crate::error::Result;
use core::fmt::Debug;
use core::sync::atomic::{AtomicUsize, Ordering};
use tensor_kernels::{Gather, Isa};

/// Where models, tensors and workspaces live and run. Clones are the same device.
///
/// Only this crate implements it.
pub trait Device: Location + Clone + Debug + Send + Sync + Backend + Saved {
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
pub struct DeviceId(usize);

impl DeviceId {
    pub(crate) fn fresh() -> DeviceId {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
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
