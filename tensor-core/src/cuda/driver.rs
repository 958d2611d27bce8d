//! One GPU's context and stream, and the driver's errors.
//!
//! This uses cudarc's raw bindings. Its safe layer allocates at each launch, panics where a library
//! is missing, and tracks events in a way that graph capture forbids.

use super::compile::compile;
use super::transfer::Staging;
use crate::device::DeviceId;
use crate::error::{Error, ErrorKind, Result, fail};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tensor_kernels::Gather;

/// Calls the driver, and turns a failure into an error that names the function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::cuda::driver::checked(cudarc::driver::sys::$function($($argument),*), stringify!($function))
    };
}
pub(super) use call;

/// The first driver with every function that is used here.
const OLDEST_DRIVER: i32 = 12_000;

pub(super) fn checked(result: CUresult, function: &str) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let (kind, advice) = match result {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            (ErrorKind::OutOfMemory, "; lower the model's bounds, or free memory on the GPU")
        }
        CUresult::CUDA_ERROR_NO_DEVICE => (ErrorKind::Device, "; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        CUresult::CUDA_ERROR_INVALID_IMAGE | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => {
            (ErrorKind::Device, "; update the NVIDIA driver, or use an NVRTC that is no newer than it")
        }
        _ => (ErrorKind::Device, ""),
    };
    Err(Error::new(kind, format!("the CUDA driver's {function} failed with {result:?}{advice}")))
}

pub struct Gpu {
    pub(super) id: DeviceId,
    pub(super) ordinal: usize,
    pub(super) name: String,
    /// 90 for `sm_90`.
    pub(super) architecture: i32,
    device: sys::CUdevice,
    context: sys::CUcontext,
    queue: Mutex<Queue>,
}

// SAFETY: the driver's handles may be used from any thread, and the mutex orders the stream's users.
unsafe impl Send for Gpu {}
unsafe impl Sync for Gpu {}

/// The stream, and what is used only in its order. Whoever holds it has the context current.
#[derive(Default)]
pub(super) struct Queue {
    pub stream: sys::CUstream,
    pub staging: Staging,
    pub gather: Module,
    /// The addresses of the live `Pinned` buffers.
    pub pinned: Vec<Range<usize>>,
}

/// Compiled kernels. Its owner unloads it.
#[derive(Default)]
pub(super) struct Module {
    handle: sys::CUmodule,
    pub functions: Vec<sys::CUfunction>,
}

impl Gpu {
    pub(super) fn open(ordinal: usize) -> Result<Gpu> {
        // SAFETY, for this function: the library is there, and each pointer is to a live local.
        unsafe {
            if !sys::is_culib_present() {
                fail!(Device, "the NVIDIA driver (libcuda) was not found; install it, or use `Cpu::new()`");
            }
            let (mut version, mut count, mut device, mut context) = (0, 0, 0, null_mut());
            call!(cuDriverGetVersion(&mut version))?;
            if version < OLDEST_DRIVER {
                fail!(
                    Device,
                    "the NVIDIA driver supports CUDA {}.{}; update it to one for 12 or later",
                    version / 1000,
                    version % 1000 / 10
                );
            }
            call!(cuInit(0))?;
            call!(cuDeviceGetCount(&mut count))?;
            if ordinal >= count as usize {
                fail!(Device, "there is no GPU {ordinal}: the driver sees {count}, numbered from 0");
            }
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            let (mut major, mut minor, mut name) = (0, 0, [0; 256]);
            call!(cuDeviceGetAttribute(&mut major, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
            call!(cuDeviceGetAttribute(&mut minor, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
            call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            let (name, architecture) = (CStr::from_ptr(name.as_ptr()).to_string_lossy().into(), 10 * major + minor);
            let gather = compile(tensor_kernels::cuda::GATHER, architecture, false)?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;

            // From here on, dropping it releases whatever has been made.
            let gpu =
                Gpu { id: DeviceId::fresh(), ordinal, name, architecture, device, context, queue: Mutex::default() };
            let mut queue = gpu.lock()?;
            call!(cuStreamCreate(&mut queue.stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
            queue.staging.allocate()?;
            queue.gather.load(&gather, ["gather".into()])?;
            drop(queue);
            Ok(gpu)
        }
    }

    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Queue>> {
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.context)) }.map(|()| queue)
    }

    /// Runs `release` once no queued work can use what it frees. After a driver's error nothing is
    /// running either, and a destructor has nobody to tell.
    pub(super) fn release(&self, release: impl FnOnce(&mut Queue)) {
        if let Ok(mut queue) = self.lock() {
            let _ = queue.synchronize();
            release(&mut queue);
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: everything else that used the context held this `Gpu`, and is gone.
        self.release(|queue| unsafe {
            queue.gather.unload();
            queue.staging.free();
            if !queue.stream.is_null() {
                sys::cuStreamDestroy_v2(queue.stream);
            }
        });
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

impl Queue {
    /// Sets `graph` to what `launch_all` queues. The caller destroys it, also after an error.
    pub fn capture(&self, graph: &mut sys::CUgraphExec, launch_all: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut captured = null_mut();
        // SAFETY: the stream is live, and the lock keeps other work off it.
        unsafe {
            call!(cuStreamBeginCapture_v2(self.stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))?;
            // The capture must end even if a launch has failed.
            let ended = launch_all().and(call!(cuStreamEndCapture(self.stream, &mut captured)));
            let instantiated = ended.and_then(|()| call!(cuGraphInstantiateWithFlags(graph, captured, 0)));
            if !captured.is_null() {
                sys::cuGraphDestroy(captured);
            }
            instantiated.and_then(|()| call!(cuGraphUpload(*graph, self.stream)))
        }
    }

    /// Does once all that calls and copies do, since cudarc allocates at each function's first use.
    ///
    /// # Safety
    /// The device has a byte at `address` to spare.
    pub unsafe fn rehearse(&mut self, address: u64) -> Result<()> {
        let (mut graph, mut byte) = (null_mut(), [0u8]);
        unsafe {
            self.upload(address, [(0, &byte[..])])?;
            self.download_strided(address, &Gather::adjacent(1, 1), byte.as_mut_ptr())?;
            self.download(address, byte.as_mut_ptr(), 1)?;
            let captured = self.capture(&mut graph, || call!(cuMemsetD8Async(address, 0, 1, self.stream)));
            let replayed =
                captured.and_then(|()| call!(cuGraphLaunch(graph, self.stream))).and_then(|()| self.synchronize());
            if !graph.is_null() {
                sys::cuGraphExecDestroy(graph);
            }
            replayed
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live, and is captured only while the lock is held.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }

    /// # Safety
    /// `parameters` point to what the kernel takes, and the memory that it will touch outlives the work.
    pub unsafe fn launch(&self, kernel: sys::CUfunction, blocks: u32, parameters: &mut [*mut c_void]) -> Result<()> {
        let threads = tensor_kernels::cuda::THREADS;
        unsafe {
            call!(cuLaunchKernel(
                kernel,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                parameters.as_mut_ptr(),
                null_mut()
            ))
        }
    }
}

impl Module {
    /// # Safety
    /// A context is current, and `cubin` is NVRTC's.
    pub unsafe fn load(&mut self, cubin: &[u8], names: impl IntoIterator<Item = String>) -> Result<()> {
        unsafe { call!(cuModuleLoadData(&mut self.handle, cubin.as_ptr().cast())) }?;
        for name in names {
            let (name, mut function) = (CString::new(name).expect("a kernel's name has no NUL"), null_mut());
            unsafe { call!(cuModuleGetFunction(&mut function, self.handle, name.as_ptr())) }?;
            self.functions.push(function);
        }
        Ok(())
    }

    /// # Safety
    /// Its context is current, and none of its kernels is queued or will be.
    pub unsafe fn unload(&mut self) {
        if !self.handle.is_null() {
            unsafe { sys::cuModuleUnload(self.handle) };
        }
    }
}
