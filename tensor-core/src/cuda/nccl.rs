//! Sums over the ranks' GPUs with NCCL, in the order of the device's stream.
//!
//! An exchange whose network or peer fails never ends, and NCCL reports that only when it is asked. So a sum is watched
//! until it is done, and no other wait ever has an exchange ahead of it.

use super::driver::Handle;
use super::gpu::{Gpu, Module, Queue};
use super::library::{self, functions};
use super::memory::CudaMemory;
use crate::device::Memory;
use crate::error::{Error, ErrorKind, Result, fail};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};
use tensor_abi::cuda::THREADS;

/// Where the ranks meet. Rank 0 makes it.
type Address = [u8; NCCL_UNIQUE_ID_BYTES];

#[repr(C)]
pub(super) struct UniqueId(Address);

functions! {
    struct Functions;
    fn ncclGetUniqueId(*mut UniqueId) -> u32;
    fn ncclCommInitRank(*mut Handle, c_int, UniqueId, c_int) -> u32;
    fn ncclCommGetAsyncError(Handle, *mut u32) -> u32;
    fn ncclCommAbort(Handle) -> u32;
    fn ncclCommDestroy(Handle) -> u32;
    fn ncclAllReduce(*const c_void, *mut c_void, usize, u32, u32, Handle, Handle) -> u32;
    fn ncclGetLastError(Handle) -> *const c_char;
}

const NCCL_UNIQUE_ID_BYTES: usize = 128;
const NCCL_SUCCESS: u32 = 0;
const NCCL_INVALID_USAGE: u32 = 5;
const NCCL_FLOAT32: u32 = 7;
const NCCL_SUM: u32 = 0;

// SAFETY: the signatures are those of `nccl.h`.
static NCCL: LazyLock<Result<Functions, String>> =
    LazyLock::new(|| unsafe { Functions::load(library::open("libnccl.so.2")?) });

pub(crate) struct Communicator {
    nccl: &'static Functions,
    gpu: Arc<Gpu>,
    scale: Module,
    /// The handle is null until it is connected, and after it is aborted.
    handle: Cell<Handle>,
}

impl Communicator {
    /// Does all that involves no other rank, on the GPU that has `memory`.
    pub fn prepare(memory: &CudaMemory) -> Result<Communicator> {
        let gpu = &memory.gpu;
        let nccl = NCCL.as_ref().map_err(|cause| {
            let message = format!(
                "NCCL cannot be loaded ({cause}); install NCCL 2.13 or later, as from NVIDIA's `nvidia-nccl-cu{}` \
                 wheel, and put its library folder on LD_LIBRARY_PATH",
                gpu.compiler.cuda_major()
            );
            Error::new(ErrorKind::Device, message)
        })?;
        let image = gpu.compiler.compile(include_str!("scale.cuh"), false)?;
        let mut communicator =
            Communicator { nccl, gpu: Arc::clone(gpu), scale: Module::default(), handle: Cell::default() };
        // SAFETY: the context is current, and the image is the compiler's.
        let loaded = gpu.enter().and_then(|_current| unsafe { communicator.scale.load(&image, ["scale".into()]) });
        loaded.map(|()| communicator)
    }

    pub fn new_address(&self) -> Result<Address> {
        let (_current, mut id) = (self.gpu.lock()?, UniqueId([0; _]));
        // SAFETY: the pointer is to a local.
        self.check("ncclGetUniqueId", unsafe { (self.nccl.ncclGetUniqueId)(&mut id) }).map(|()| id.0)
    }

    /// Waits for all the ranks.
    pub fn connect(&mut self, address: Address, rank: usize, ranks: usize) -> Result<()> {
        let (_current, mut handle) = (self.gpu.lock()?, null_mut());
        // SAFETY: the pointer is to a local. NCCL takes the GPU from the current context.
        let result =
            unsafe { (self.nccl.ncclCommInitRank)(&mut handle, ranks as c_int, UniqueId(address), rank as c_int) };
        self.check("ncclCommInitRank", result).map(|()| self.handle.set(handle))
    }

    /// Replaces each float by the sum over the ranks of it times that rank's `weight`, and waits for that.
    ///
    /// # Safety
    /// `memory` has that many `floats`, at least one, and is borrowed exclusively. After an error, the caller ends the
    /// process or calls `abort`.
    pub unsafe fn weighted_sum(&self, memory: &CudaMemory, floats: usize, mut weight: f32) -> Result<()> {
        if memory.gpu.id != self.gpu.id {
            fail!(Device, "`gradients` are on another `Cuda` than the first that this group averaged; use its clones");
        }
        let handle = self.handle.get();
        if handle.is_null() {
            fail!(Device, "NCCL was stopped after an earlier exchange failed");
        }
        let queue = self.gpu.lock()?;
        let (mut start, mut count) = (memory.pointer().cast::<c_void>(), floats as u64);
        let blocks = count.div_ceil(THREADS as u64) as u32;
        let mut parameters = [(&raw mut start).cast(), (&raw mut count).cast(), (&raw mut weight).cast()];
        // SAFETY: those are the kernel's parameters, and the memory is freed only after the stream has drained.
        self.check("ncclAllReduce", unsafe {
            queue.launch(self.scale.functions[0], blocks, &mut parameters)?;
            (self.nccl.ncclAllReduce)(start, start, floats, NCCL_FLOAT32, NCCL_SUM, handle, queue.stream)
        })?;
        self.watch(&queue)
    }

    fn watch(&self, queue: &Queue) -> Result<()> {
        loop {
            // NCCL is asked last, because an exchange that it gave up may also have left the stream idle.
            let (is_done, mut state) = (queue.is_idle()?, NCCL_SUCCESS);
            // SAFETY: the communicator is connected, and the pointer is to a local.
            let asked = unsafe { (self.nccl.ncclCommGetAsyncError)(self.handle.get(), &mut state) };
            self.check("ncclCommGetAsyncError", asked)?;
            self.check("ncclAllReduce", state)?;
            if is_done {
                return Ok(());
            }
            std::thread::yield_now();
        }
    }

    /// Ends an exchange that has failed, so that the stream can drain.
    pub fn abort(&self) {
        let handle = self.handle.take();
        if let (false, Ok(_current)) = (handle.is_null(), self.gpu.lock()) {
            // SAFETY: it owned the handle.
            unsafe { (self.nccl.ncclCommAbort)(handle) };
        }
    }

    /// Waits for the GPU's work, to learn whether the GPU has failed.
    pub fn check_device(&self) -> Result<()> {
        self.gpu.lock()?.synchronize()
    }

    fn check(&self, function: &str, result: u32) -> Result<()> {
        if result == NCCL_SUCCESS {
            return Ok(());
        }
        // SAFETY: it ignores its argument, and gives a string that NCCL keeps.
        let cause = unsafe { CStr::from_ptr((self.nccl.ncclGetLastError)(null_mut())) }.to_string_lossy();
        let advice = match result {
            NCCL_INVALID_USAGE => "give each rank a GPU of its own, as with `Cuda::new(group.local_rank())`",
            _ => "NCCL_DEBUG=INFO shows more",
        };
        fail!(Device, "NCCL's {function} failed with code {result} ({}); {advice}", cause.trim())
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: it owns both, and they are idle.
        self.gpu.release(|_| unsafe {
            if !self.handle.get().is_null() {
                (self.nccl.ncclCommDestroy)(self.handle.get());
            }
            self.scale.unload();
        });
    }
}
