//! NVIDIA GPUs. The driver and NVRTC are loaded at run time, so building needs no toolkit.
//!
//! One stream orders all of a device's calls and copies, and a second brings large inputs ahead of their call. Nothing
//! that is queued refers to memory that the caller owns: host data is staged, or waited for, before a function returns.

mod compile;
mod driver;
mod event;
mod frame;
mod gpu;
mod graph;
mod ladder;
mod library;
mod memory;
mod nccl;
mod nvrtc;
mod nvrtc_names;
mod replay;
mod staging;
mod transfer;

pub use memory::Pinned;

pub(crate) use memory::CudaMemory;
pub(crate) use nccl::Communicator;

use crate::device::streams::Streams;
use crate::device::{Backend, Device, DeviceId, Launch, Location, Sealed};
use crate::element::Element;
use crate::entry::EntryInfo;
use crate::error::Result;
use gpu::Gpu;
use replay::Replay;
use std::fmt;
use std::sync::Arc;
use tensor_kernels::Gather;

/// An NVIDIA GPU. A workspace on it holds its kernels as a graph, which calls replay.
///
/// A call that returns only tensors on the device, and checks no values, does not wait for its work.
#[derive(Clone)]
pub struct Cuda {
    gpu: Arc<Gpu>,
    tf32: bool,
    streams: Streams,
}

impl Cuda {
    /// The GPU with this number, counting from 0.
    ///
    /// # Errors
    /// If there is no driver, no NVRTC that suits it, or no such GPU. The message says what to install.
    pub fn new(ordinal: usize) -> Result<Cuda> {
        Ok(Cuda { gpu: Arc::new(Gpu::open(ordinal)?), tf32: false, streams: Streams::default() })
    }

    /// The same device, on which new workspaces may multiply matrices on TF32 tensor cores. That rounds
    /// each factor to 11 significant bits. It is off at first, and before Ampere.
    #[must_use]
    pub fn with_tf32(&self, allow: bool) -> Cuda {
        Cuda { tf32: allow && self.gpu.compiler.architecture >= 80, ..self.clone() }
    }

    /// Zeroed host memory that this device copies to and from directly, at the bus's full rate.
    ///
    /// # Errors
    /// If the system cannot lock that much memory.
    pub fn pinned<E: Element>(&self, length: usize) -> Result<Pinned<E>> {
        Pinned::new(&self.gpu, length)
    }

    /// Whether a call has reported a fault after which CUDA works again only in a new process, such as an
    /// uncorrectable memory error. Every later call on any `Cuda` repeats that error, so a server should exit.
    pub fn needs_restart(&self) -> bool {
        driver::check_usable().is_err()
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Gpu { name, compiler, .. } = &*self.gpu;
        f.debug_struct("Cuda").field("name", name).field("compiler", compiler).field("tf32", &self.tf32).finish()
    }
}

impl Device for Cuda {
    fn synchronize(&self) -> Result<()> {
        self.gpu.lock()?.synchronize()
    }
}

impl Sealed for Cuda {}

impl Location for Cuda {
    type Context = Arc<Gpu>;

    const IS_HOST: bool = false;

    fn id(gpu: &Arc<Gpu>) -> Option<DeviceId> {
        Some(gpu.id)
    }

    fn ordinal(gpu: &Arc<Gpu>) -> Option<usize> {
        Some(gpu.ordinal)
    }

    unsafe fn download(gpu: &Arc<Gpu>, source: *const u8, target: *mut u8, bytes: usize) -> Result<()> {
        unsafe { gpu.lock()?.download(source as u64, target, bytes) }
    }

    unsafe fn gather(gpu: &Arc<Gpu>, source: *const u8, gather: &Gather, target: *mut u8) -> Result<()> {
        let mut queue = gpu.lock()?;
        unsafe {
            if gather.is_adjacent() {
                queue.download(source as u64, target, gather.bytes())
            } else {
                queue.download_strided(source as u64, gather, target)
            }
        }
    }
}

impl Backend for Cuda {
    const KIND: tensor_abi::Backend = tensor_abi::Backend::Cuda;

    type Memory = CudaMemory;
    type Runner = Replay;

    fn context(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    fn context_of(memory: &CudaMemory) -> &Arc<Gpu> {
        &memory.gpu
    }

    fn streams(&self) -> &Streams {
        &self.streams
    }

    fn allocate(&self, bytes: usize) -> Result<CudaMemory> {
        CudaMemory::new(&self.gpu, bytes)
    }

    fn working_bytes(&self, entry: &EntryInfo) -> usize {
        replay::working_bytes(entry)
    }

    unsafe fn prepare(&self, entry: &'static EntryInfo, workspace: *mut u8) -> Result<Replay> {
        Replay::new(&self.gpu, entry, workspace as u64, self.tf32)
    }

    unsafe fn run<const BUFFERS: usize>(&self, replay: &mut Replay, launch: Launch) -> Result<Option<(usize, u32)>> {
        unsafe { replay.run(launch) }
    }
}
