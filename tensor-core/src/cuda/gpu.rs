//! One GPU's context and two streams, and the locks that order their users.

use super::compile::Compiler;
use super::driver::{self, Handle, call};
use super::staging::Staging;
use crate::device::DeviceId;
use crate::error::{Result, fail};
use std::ffi::{CStr, CString, c_int, c_void};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Gpu {
    pub(super) id: DeviceId,
    pub(super) ordinal: usize,
    pub(super) name: String,
    pub(super) compiler: Compiler,
    device: c_int,
    context: Handle,
    /// The main stream, which orders all calls and copies.
    queue: Mutex<Queue>,
    /// The stream for calls' large inputs. No thread holds both locks.
    uploads: Mutex<Queue>,
}

// SAFETY: the driver's handles may be used from any thread, and a mutex orders each stream's users.
unsafe impl Send for Gpu {}
unsafe impl Sync for Gpu {}

/// A stream, and what is used only in its order.
#[derive(Default)]
pub(super) struct Queue {
    pub stream: Handle,
    pub staging: Staging,
    /// Only the main stream has it.
    pub gather: Module,
    pub pinned: PinnedRanges,
}

/// The addresses of the live `Pinned` buffers, which both queues share.
#[derive(Clone, Default)]
pub(super) struct PinnedRanges(Arc<Mutex<Vec<Range<usize>>>>);

/// Keeps the GPU's context current on this thread. Dropping it brings back the context that the caller had.
pub(super) struct Current(PhantomData<*const ()>);

/// A queue, with its context current on this thread.
pub(super) struct Locked<'a> {
    queue: MutexGuard<'a, Queue>,
    current: Current,
}

/// Compiled kernels. Its owner unloads it.
#[derive(Default)]
pub(super) struct Module {
    handle: Handle,
    pub functions: Vec<Handle>,
}

impl Gpu {
    pub(super) fn open(ordinal: usize) -> Result<Gpu> {
        let version = driver::initialize()?;
        // SAFETY: each pointer is to a live local.
        unsafe {
            let (mut count, mut device, mut context) = (0, 0, null_mut());
            call!(cuDeviceGetCount(&mut count))?;
            if ordinal >= count as usize {
                fail!(Device, "there is no GPU {ordinal}: the driver sees {count}, numbered from 0");
            }
            call!(cuDeviceGet(&mut device, ordinal as c_int))?;
            let (mut major, mut minor, mut name) = (0, 0, [0; 256]);
            call!(cuDeviceGetAttribute(&mut major, driver::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
            call!(cuDeviceGetAttribute(&mut minor, driver::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
            call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            let name = CStr::from_ptr(name.as_ptr()).to_string_lossy().into();
            let compiler = Compiler::find(version, 10 * major + minor)?;
            let gather = compiler.compile(tensor_kernels::cuda::GATHER, false)?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;

            // From here on, dropping it releases whatever has been made.
            let pinned = PinnedRanges::default();
            let [queue, uploads] =
                [pinned.clone(), pinned].map(|pinned| Mutex::new(Queue { pinned, ..Queue::default() }));
            let gpu = Gpu { id: DeviceId::fresh(), ordinal, name, compiler, device, context, queue, uploads };
            gpu.lock()?.open()?;
            gpu.lock()?.gather.load(&gather, ["gather".into()])?;
            gpu.lock_uploads()?.open()?;
            Ok(gpu)
        }
    }

    /// This suffices for what uses no stream.
    pub(super) fn enter(&self) -> Result<Current> {
        driver::check_usable()?;
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)) }.map(|()| Current(PhantomData))
    }

    /// Takes the main stream.
    pub(super) fn lock(&self) -> Result<Locked<'_>> {
        self.take(&self.queue)
    }

    pub(super) fn lock_uploads(&self) -> Result<Locked<'_>> {
        self.take(&self.uploads)
    }

    fn take<'a>(&self, queue: &'a Mutex<Queue>) -> Result<Locked<'a>> {
        Ok(Locked { current: self.enter()?, queue: queue.lock().unwrap_or_else(PoisonError::into_inner) })
    }

    /// Runs `release` once no work on the main stream can use what it frees. After a fatal error the driver frees nothing,
    /// and a destructor has nobody to tell.
    pub(super) fn release(&self, release: impl FnOnce(&mut Queue)) {
        if let Ok(mut queue) = self.lock() {
            let _ = queue.synchronize();
            release(&mut queue);
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: everything else that used the context held this `Gpu`, and is gone. Each workspace waited for its uploads.
        unsafe {
            self.release(|queue| queue.close());
            let _ = self.lock_uploads().map(|mut uploads| uploads.close());
            let _ = call!(cuDevicePrimaryCtxRelease_v2(self.device));
        }
    }
}

impl Locked<'_> {
    /// Lets other threads queue work, while the context stays current.
    pub fn unlock(self) -> Current {
        self.current
    }
}

impl Deref for Locked<'_> {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Queue {
        &mut self.queue
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed the context on this thread, which `Current` cannot leave.
        let _ = unsafe { call!(cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

impl PinnedRanges {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Range<usize>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// # Safety
    /// A context is current.
    unsafe fn open(&mut self) -> Result<()> {
        unsafe { call!(cuStreamCreate(&mut self.stream, driver::CU_STREAM_NON_BLOCKING)) }?;
        unsafe { self.staging.allocate() }
    }

    /// # Safety
    /// Its context is current, and it has no work and will get none.
    unsafe fn close(&mut self) {
        unsafe {
            self.gather.unload();
            self.staging.free();
            if !self.stream.is_null() {
                let _ = call!(cuStreamDestroy_v2(self.stream));
            }
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }

    /// Whether all queued work has ended. It does not wait.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: as for `synchronize`.
        match unsafe { (driver::loaded().cuStreamQuery)(self.stream) } {
            driver::CUDA_ERROR_NOT_READY => Ok(false),
            result => driver::checked(result, "cuStreamQuery").map(|()| true),
        }
    }

    /// # Safety
    /// `parameters` point to what the kernel takes, and the memory that it will touch outlives the work.
    pub unsafe fn launch(&self, kernel: Handle, blocks: u32, parameters: &mut [*mut c_void]) -> Result<()> {
        let (threads, parameters) = (tensor_abi::cuda::THREADS as u32, parameters.as_mut_ptr());
        unsafe { call!(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, self.stream, parameters, null_mut())) }
    }
}

impl Module {
    /// # Safety
    /// A context is current, and `image` is from `Compiler::compile`.
    pub unsafe fn load(&mut self, image: &[u8], names: impl IntoIterator<Item = String>) -> Result<()> {
        unsafe { call!(cuModuleLoadData(&mut self.handle, image.as_ptr().cast())) }?;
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
            let _ = unsafe { call!(cuModuleUnload(self.handle)) };
        }
    }
}
