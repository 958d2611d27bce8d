//! Sums over the ranks' GPUs with NCCL, in the order of the device's stream.
//!
//! The types and signatures are cudarc's, but not its loader. That never tries `libnccl.so.2`, which is the only name
//! that NVIDIA's wheels and run-time packages install.

use super::compile::compile;
use super::driver::{Gpu, Module};
use super::memory::CudaMemory;
use crate::device::Memory;
use crate::error::{Error, ErrorKind, Result, fail};
use cudarc::nccl::sys::{self, cudaStream_t, ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclResult_t, ncclUniqueId};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};
use tensor_kernels::cuda::THREADS;

/// Where the ranks meet. Rank 0 makes it.
type Address = [u8; size_of::<ncclUniqueId>()];

/// Declares `Library` with these functions, and checks them against cudarc's. A result is kept as a number, since a
/// later NCCL may have more than cudarc's enum.
macro_rules! library {
    ($($name:ident($($parameter:ty),*) -> $result:ty as $kept:ty;)*) => {
        #[allow(non_snake_case)]
        struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) -> $kept,)*
            _loaded: libloading::Library,
        }

        $(const _: unsafe fn($($parameter),*) -> $result = sys::$name;)*

        impl Library {
            fn open() -> Result<Library, libloading::Error> {
                // SAFETY: NCCL's initialisers ask nothing of us, and the pointers are kept beside the library.
                unsafe {
                    let loaded = libloading::Library::new("libnccl.so.2")?;
                    Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
                }
            }
        }
    };
}

library! {
    ncclGetUniqueId(*mut ncclUniqueId) -> ncclResult_t as u32;
    ncclCommInitRank(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> ncclResult_t as u32;
    ncclCommDestroy(ncclComm_t) -> ncclResult_t as u32;
    ncclAllReduce(*const c_void, *mut c_void, usize, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t)
        -> ncclResult_t as u32;
    ncclGetLastError(ncclComm_t) -> *const c_char as *const c_char;
}

static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(Library::open);

pub(crate) struct Communicator {
    library: &'static Library,
    gpu: Arc<Gpu>,
    scale: Module,
    /// Null until it is connected.
    handle: ncclComm_t,
}

impl Communicator {
    /// Does all that involves no other rank, on the GPU that has `memory`.
    pub fn prepare(memory: &CudaMemory) -> Result<Communicator> {
        let library = LIBRARY.as_ref().map_err(|error| {
            let cause = std::error::Error::source(error).unwrap_or(error);
            let advice = "install NCCL 2.13 or later, as from NVIDIA's `nvidia-nccl-cu13` wheel, and put its library \
                          folder on LD_LIBRARY_PATH";
            Error::new(ErrorKind::Device, format!("NCCL cannot be loaded ({cause}); {advice}"))
        })?;
        let gpu = &memory.gpu;
        let cubin = compile(include_str!("scale.cuh"), gpu.architecture, false)?;
        let mut own = Communicator { library, gpu: Arc::clone(gpu), scale: Module::default(), handle: null_mut() };
        // SAFETY: the lock makes the context current, and the cubin is NVRTC's.
        let loaded = gpu.lock().and_then(|_current| unsafe { own.scale.load(&cubin, ["scale".into()]) });
        loaded.map(|()| own)
    }

    pub fn new_address(&self) -> Result<Address> {
        let (_current, mut id) = (self.gpu.lock()?, ncclUniqueId { internal: [0; _] });
        // SAFETY: the pointer is to a local.
        self.check("ncclGetUniqueId", unsafe { (self.library.ncclGetUniqueId)(&mut id) })?;
        Ok(bytemuck::cast(id.internal))
    }

    /// Waits for all the ranks.
    pub fn connect(&mut self, address: Address, rank: usize, ranks: usize) -> Result<()> {
        let (id, mut handle) = (ncclUniqueId { internal: bytemuck::cast(address) }, null_mut());
        let _current = self.gpu.lock()?;
        // SAFETY: the pointer is to a local. NCCL takes the GPU from the current context.
        let result = unsafe { (self.library.ncclCommInitRank)(&mut handle, ranks as c_int, id, rank as c_int) };
        self.check("ncclCommInitRank", result).map(|()| self.handle = handle)
    }

    /// Queues the replacement of each float by the sum over the ranks of it times that rank's `weight`.
    ///
    /// # Safety
    /// It is connected. `memory` has that many `floats`, at least one, and is borrowed exclusively.
    pub unsafe fn weighted_sum(&self, memory: &CudaMemory, floats: usize, mut weight: f32) -> Result<()> {
        if memory.gpu.id != self.gpu.id {
            fail!(Device, "`gradients` are on another `Cuda` than the first that this group averaged; use its clones");
        }
        let (queue, mut start, mut count) = (self.gpu.lock()?, memory.pointer().cast::<c_void>(), floats as u64);
        let blocks = count.div_ceil(THREADS.into()) as u32;
        let mut parameters = [(&raw mut start).cast(), (&raw mut count).cast(), (&raw mut weight).cast()];
        let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        // SAFETY: those are the kernel's parameters, and the memory is freed only after the stream has drained.
        self.check("ncclAllReduce", unsafe {
            queue.launch(self.scale.functions[0], blocks, &mut parameters)?;
            (self.library.ncclAllReduce)(start, start, floats, float, sum, self.handle, queue.stream.cast())
        })
    }

    fn check(&self, function: &str, result: u32) -> Result<()> {
        if result == ncclResult_t::ncclSuccess as u32 {
            return Ok(());
        }
        // SAFETY: it ignores its argument, and gives a string that NCCL keeps.
        let cause = unsafe { CStr::from_ptr((self.library.ncclGetLastError)(null_mut())) }.to_string_lossy();
        let advice = match result == ncclResult_t::ncclInvalidUsage as u32 {
            true => "give each rank a GPU of its own, as with `Cuda::new(group.local_rank())`",
            false => "NCCL_DEBUG=INFO shows more",
        };
        fail!(Device, "NCCL's {function} failed with code {result} ({}); {advice}", cause.trim())
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: it owns both, and they are idle.
        self.gpu.release(|_| unsafe {
            if !self.handle.is_null() {
                (self.library.ncclCommDestroy)(self.handle);
            }
            self.scale.unload();
        });
    }
}
