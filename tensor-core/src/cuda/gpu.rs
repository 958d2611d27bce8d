//! One GPU's context and stream, and the locks that order their users.

use super::compile::Compiler;
use super::driver::{self, Handle, call};
use super::staging::Staging;
use crate::device::DeviceId;
use crate::error::{Result, fail};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{Deref, DerefMut, Range};
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// One for each GPU, whose context every `Cuda` with that ordinal shares. See [`Gpu::lock_context`].
static CONTEXT_LOCKS: OnceLock<Vec<Mutex<()>>> = OnceLock::new();

pub struct Gpu {
    pub(super) id: DeviceId,
    pub(super) ordinal: usize,
    pub(super) name: String,
    pub(super) compiler: Compiler,
    device: c_int,
    context: Handle,
    context_lock: &'static Mutex<()>,
    queue: Mutex<Queue>,
}

// SAFETY: the driver's handles may be used from any thread, and the mutex orders the stream's users.
unsafe impl Send for Gpu {}
unsafe impl Sync for Gpu {}

/// The stream, and what is used only in its order.
#[derive(Default)]
pub(super) struct Queue {
    pub stream: Handle,
    pub staging: Staging,
    pub gather: Module,
    /// The addresses of the live `Pinned` buffers.
    pub pinned: Vec<Range<usize>>,
}

/// The queue, with its context current on this thread. Dropping it brings back the context that the caller had.
pub(super) struct Locked<'a> {
    queue: MutexGuard<'a, Queue>,
    context_guard: Option<MutexGuard<'static, ()>>,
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
            let locks = CONTEXT_LOCKS.get_or_init(|| (0..count).map(|_| Mutex::new(())).collect());
            let Some(context_lock) = locks.get(ordinal) else {
                fail!(Device, "there is no GPU {ordinal}: the driver sees {count}, numbered from 0");
            };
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
            let (id, queue) = (DeviceId::fresh(), Mutex::default());
            let gpu = Gpu { id, ordinal, name, compiler, device, context, context_lock, queue };
            let mut queue = gpu.lock_context()?;
            call!(cuStreamCreate(&mut queue.stream, driver::CU_STREAM_NON_BLOCKING))?;
            queue.staging.allocate()?;
            queue.gather.load(&gather, ["gather".into()])?;
            drop(queue);
            Ok(gpu)
        }
    }

    /// This lock suffices for queueing work on the stream, and waiting for it.
    pub(super) fn lock(&self) -> Result<Locked<'_>> {
        driver::check_usable()?;
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)) }?;
        Ok(Locked { queue, context_guard: None })
    }

    /// Capturing needs this lock, as do making and freeing memory and modules. Those may wait for the whole context, which
    /// spoils a capture that another `Cuda` of this GPU has under way.
    pub(super) fn lock_context(&self) -> Result<Locked<'_>> {
        self.lock().map(|queue| self.with_context(queue))
    }

    fn with_context<'a>(&self, mut queue: Locked<'a>) -> Locked<'a> {
        queue.context_guard = Some(self.context_lock.lock().unwrap_or_else(PoisonError::into_inner));
        queue
    }

    /// Runs `release` once no queued work can use what it frees. After a fatal error the driver frees nothing, and a
    /// destructor has nobody to tell.
    pub(super) fn release(&self, release: impl FnOnce(&mut Queue)) {
        if let Ok(queue) = self.lock() {
            let _ = queue.synchronize();
            release(&mut self.with_context(queue));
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
                let _ = call!(cuStreamDestroy_v2(queue.stream));
            }
        });
        let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

impl Locked<'_> {
    /// Sets `graph` to what `launch_all` queues. The caller destroys it, also after an error.
    pub fn capture(&self, graph: &mut Handle, launch_all: impl FnOnce() -> Result<()>) -> Result<()> {
        assert!(self.context_guard.is_some(), "a capture needs `lock_context`");
        let mut captured = null_mut();
        // SAFETY: the stream is live, and the lock keeps other work off it.
        unsafe {
            call!(cuStreamBeginCapture_v2(self.stream, driver::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))?;
            // The capture must end even if a launch has failed.
            let ended = launch_all().and(call!(cuStreamEndCapture(self.stream, &mut captured)));
            let instantiated = ended.and_then(|()| call!(cuGraphInstantiateWithFlags(graph, captured, 0)));
            if !captured.is_null() {
                let _ = call!(cuGraphDestroy(captured));
            }
            instantiated.and_then(|()| call!(cuGraphUpload(*graph, self.stream)))
        }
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

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // SAFETY: `lock` pushed the context on this thread, which a `MutexGuard` cannot leave.
        let _ = unsafe { call!(cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

impl Queue {
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live, and is captured only while the lock is held.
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
    /// The caller holds `lock_context`, and `image` is from `Compiler::compile`.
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
