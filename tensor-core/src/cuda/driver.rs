//! The driver's functions, and what their errors mean.

use super::library::{self, Version, functions};
use crate::error::{Error, ErrorKind, Result, fail};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null;
use std::sync::{LazyLock, OnceLock};

/// A context, stream, event, module, function, graph or node.
pub(super) type Handle = *mut c_void;

/// `CUDA_KERNEL_NODE_PARAMS_v1`. CUDA 12 has a longer form for `cuGraphAddKernelNode_v2`, and keeps the function for this one.
#[repr(C)]
pub(super) struct KernelNodeParams {
    pub func: Handle,
    pub grid_dim_x: c_uint,
    pub grid_dim_y: c_uint,
    pub grid_dim_z: c_uint,
    pub block_dim_x: c_uint,
    pub block_dim_y: c_uint,
    pub block_dim_z: c_uint,
    pub shared_mem_bytes: c_uint,
    pub kernel_params: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

functions! {
    struct Functions;
    fn cuInit(c_uint) -> u32;
    fn cuGetErrorName(u32, *mut *const c_char) -> u32;
    fn cuDeviceGetCount(*mut c_int) -> u32;
    fn cuDeviceGet(*mut c_int, c_int) -> u32;
    fn cuDeviceGetAttribute(*mut c_int, u32, c_int) -> u32;
    fn cuDeviceGetName(*mut c_char, c_int, c_int) -> u32;
    fn cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> u32;
    fn cuDevicePrimaryCtxRelease_v2(c_int) -> u32;
    fn cuCtxPushCurrent_v2(Handle) -> u32;
    fn cuCtxPopCurrent_v2(*mut Handle) -> u32;
    fn cuMemAlloc_v2(*mut u64, usize) -> u32;
    fn cuMemFree_v2(u64) -> u32;
    fn cuMemHostAlloc(*mut *mut c_void, usize, c_uint) -> u32;
    fn cuMemFreeHost(*mut c_void) -> u32;
    fn cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle) -> u32;
    fn cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Handle) -> u32;
    fn cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle) -> u32;
    fn cuMemsetD8Async(u64, u8, usize, Handle) -> u32;
    fn cuStreamCreate(*mut Handle, c_uint) -> u32;
    fn cuStreamQuery(Handle) -> u32;
    fn cuStreamSynchronize(Handle) -> u32;
    fn cuStreamDestroy_v2(Handle) -> u32;
    fn cuStreamWaitEvent(Handle, Handle, c_uint) -> u32;
    fn cuEventCreate(*mut Handle, c_uint) -> u32;
    fn cuEventRecord(Handle, Handle) -> u32;
    fn cuEventSynchronize(Handle) -> u32;
    fn cuEventDestroy_v2(Handle) -> u32;
    fn cuModuleLoadData(*mut Handle, *const c_void) -> u32;
    fn cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> u32;
    fn cuModuleUnload(Handle) -> u32;
    fn cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    ) -> u32;
    fn cuGraphCreate(*mut Handle, c_uint) -> u32;
    fn cuGraphAddKernelNode(*mut Handle, Handle, *const Handle, usize, *const KernelNodeParams) -> u32;
    fn cuGraphAddEmptyNode(*mut Handle, Handle, *const Handle, usize) -> u32;
    fn cuGraphInstantiateWithFlags(*mut Handle, Handle, u64) -> u32;
    fn cuGraphUpload(Handle, Handle) -> u32;
    fn cuGraphLaunch(Handle, Handle) -> u32;
    fn cuGraphDestroy(Handle) -> u32;
    fn cuGraphExecDestroy(Handle) -> u32;
}

// A driver that is too old lacks some of the functions above, but can still say how old it is.
functions! {
    struct VersionQuery;
    fn cuDriverGetVersion(*mut c_int) -> u32;
}

pub(super) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub(super) const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
pub(super) const CU_EVENT_DISABLE_TIMING: u32 = 2;
pub(super) const CU_STREAM_NON_BLOCKING: u32 = 1;
pub(super) const CUDA_ERROR_NOT_READY: u32 = 600;
const CUDA_SUCCESS: u32 = 0;
const CUDA_ERROR_OUT_OF_MEMORY: u32 = 2;
const CUDA_ERROR_NO_DEVICE: u32 = 100;
const CUDA_ERROR_INVALID_IMAGE: u32 = 200;
const CUDA_ERROR_NO_BINARY_FOR_GPU: u32 = 209;

/// After one of these, CUDA works again only in a new process. They are the codes of which `cuda.h` says so, and those
/// for a failed assertion (710) and for uncorrectable memory and link errors (214, 220).
const FATAL_ERRORS: [u32; 15] = [214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

/// The first driver with every function that is used here.
const OLDEST_VERSION: Version = Version { major: 11, minor: 4 };
const NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

static DRIVER: LazyLock<Result<(Functions, Version), String>> = LazyLock::new(load);
/// The message of the first fatal error.
static FATAL: OnceLock<String> = OnceLock::new();

/// Calls the driver, and turns a failure into an error that names the function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::cuda::driver::checked(($crate::cuda::driver::loaded().$function)($($argument),*), stringify!($function))
    };
}
pub(super) use call;

/// Loads and initialises the driver, and gives the newest version of CUDA that it supports.
pub(super) fn initialize() -> Result<Version> {
    let &(_, version) = DRIVER.as_ref().map_err(|message| Error::new(ErrorKind::Device, message.clone()))?;
    check_usable()?;
    // SAFETY: it takes no pointer, and may be called any number of times.
    unsafe { call!(cuInit(0)) }.map(|()| version)
}

pub(super) fn loaded() -> &'static Functions {
    &DRIVER.as_ref().expect("`initialize` succeeds before any other call").0
}

fn load() -> Result<(Functions, Version), String> {
    let open = || {
        let missing = "the NVIDIA driver (libcuda) was not found; install it, or use `Cpu::new()`";
        NAMES.iter().find_map(|name| library::open(name).ok()).ok_or(missing)
    };
    let unusable = |reason: String| format!("the NVIDIA driver (libcuda) cannot be used: {reason}; reinstall it");
    let mut number = 0;
    // SAFETY: the signatures are those of `cuda.h`, and the pointer is to a local.
    unsafe {
        let query = VersionQuery::load(open()?).map_err(unusable)?;
        let result = (query.cuDriverGetVersion)(&mut number);
        if result != CUDA_SUCCESS {
            return Err(unusable(format!("cuDriverGetVersion failed with code {result}")));
        }
        let version = Version { major: number / 1000, minor: number % 1000 / 10 };
        if version < OLDEST_VERSION {
            return Err(format!(
                "the NVIDIA driver supports CUDA {version}; update it to one for {OLDEST_VERSION} or later"
            ));
        }
        Ok((Functions::load(open()?).map_err(unusable)?, version))
    }
}

/// Repeats the first fatal error, if there has been one.
pub(super) fn check_usable() -> Result<()> {
    match FATAL.get() {
        Some(message) => fail!(Device, "{message}"),
        None => Ok(()),
    }
}

#[inline]
pub(super) fn checked(result: u32, function: &str) -> Result<()> {
    if result == CUDA_SUCCESS { Ok(()) } else { Err(error(result, function)) }
}

#[cold]
fn error(result: u32, function: &str) -> Error {
    let name = error_name(result);
    if FATAL_ERRORS.contains(&result) {
        // The function that reports it is seldom the cause, since calls only queue their work.
        let describe = || {
            format!(
                "the GPU failed with {name} in work that was queued before {function}; \
                 CUDA cannot be used again until this process restarts"
            )
        };
        return Error::new(ErrorKind::Device, FATAL.get_or_init(describe).clone());
    }
    let (kind, advice) = match result {
        CUDA_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, "; lower the model's bounds, or free memory on the GPU"),
        CUDA_ERROR_NO_DEVICE => (ErrorKind::Device, "; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_NO_BINARY_FOR_GPU => {
            (ErrorKind::Device, "; update the NVIDIA driver, or use an NVRTC that is no newer than it")
        }
        _ => (ErrorKind::Device, ""),
    };
    Error::new(kind, format!("the CUDA driver's {function} failed with {name}{advice}"))
}

fn error_name(result: u32) -> String {
    let mut name = null();
    // SAFETY: on success the pointer is to a string that the driver keeps.
    unsafe {
        match (loaded().cuGetErrorName)(result, &mut name) {
            CUDA_SUCCESS => CStr::from_ptr(name).to_string_lossy().into(),
            _ => format!("code {result}"),
        }
    }
}
