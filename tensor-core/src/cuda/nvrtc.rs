//! NVIDIA's run-time compiler: the versions that are installed, and one compilation.

use super::library::{self, Version, functions};
use crate::error::{Result, fail};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

type Handle = *mut c_void;

functions! {
    struct Functions;
    fn nvrtcVersion(*mut c_int, *mut c_int) -> u32;
    fn nvrtcGetErrorString(u32) -> *const c_char;
    fn nvrtcGetNumSupportedArchs(*mut c_int) -> u32;
    fn nvrtcGetSupportedArchs(*mut c_int) -> u32;
    fn nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    ) -> u32;
    fn nvrtcCompileProgram(Handle, c_int, *const *const c_char) -> u32;
    fn nvrtcGetCUBINSize(Handle, *mut usize) -> u32;
    fn nvrtcGetCUBIN(Handle, *mut c_char) -> u32;
    fn nvrtcGetPTXSize(Handle, *mut usize) -> u32;
    fn nvrtcGetPTX(Handle, *mut c_char) -> u32;
    fn nvrtcGetProgramLogSize(Handle, *mut usize) -> u32;
    fn nvrtcGetProgramLog(Handle, *mut c_char) -> u32;
    fn nvrtcDestroyProgram(*mut Handle) -> u32;
}

const NVRTC_SUCCESS: u32 = 0;

/// The libraries that have been loaded, by their file names. They stay loaded, as that takes long.
static LOADED: Mutex<Vec<(String, &'static Nvrtc)>> = Mutex::new(Vec::new());

pub(super) struct Nvrtc {
    functions: Functions,
    pub version: Version,
    /// What it compiles for, with 90 for `sm_90`.
    pub architectures: Vec<i32>,
}

/// What a compilation gives.
#[derive(Clone, Copy)]
pub(super) enum Format {
    /// Machine code for one architecture.
    Cubin,
    /// Assembly, which the driver compiles for that architecture or a later one.
    Ptx,
}

impl Nvrtc {
    /// Gives `None` if there is no such library, or it is older than 11.2.
    pub fn open(name: &str) -> Option<&'static Nvrtc> {
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, nvrtc)) = loaded.iter().find(|(loaded_name, _)| loaded_name == name) {
            return Some(nvrtc);
        }
        let (mut version, mut count) = (Version { major: 0, minor: 0 }, 0);
        // SAFETY: the signatures are those of `nvrtc.h`, and the list has the length that NVRTC asked for.
        let nvrtc = unsafe {
            let functions = Functions::load(library::open(name).ok()?).ok()?;
            status((functions.nvrtcVersion)(&mut version.major, &mut version.minor)).ok()?;
            status((functions.nvrtcGetNumSupportedArchs)(&mut count)).ok()?;
            let mut architectures = vec![0; count as usize];
            status((functions.nvrtcGetSupportedArchs)(architectures.as_mut_ptr())).ok()?;
            &*Box::leak(Box::new(Nvrtc { functions, version, architectures }))
        };
        loaded.push((name.into(), nvrtc));
        Some(nvrtc)
    }

    /// What `cuModuleLoadData` takes. PTX ends with a NUL.
    pub fn compile(&self, source: &str, options: &[String], format: Format) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).expect("generated text has no NUL");
        let (source, options) = (text(source), options.iter().map(|option| text(option)).collect::<Vec<_>>());
        let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let (nvrtc, mut program) = (&self.functions, null_mut());
        let (measure, copy) = match format {
            Format::Cubin => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            Format::Ptx => (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
        };
        // SAFETY: the strings outlive the calls, and the program is destroyed once, after its last use.
        unsafe {
            let image = status((nvrtc.nvrtcCreateProgram)(&mut program, source.as_ptr(), null(), 0, null(), null()))
                .and_then(|()| status((nvrtc.nvrtcCompileProgram)(program, pointers.len() as c_int, pointers.as_ptr())))
                .and_then(|()| read(program, measure, copy));
            let log = read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).unwrap_or_default();
            (nvrtc.nvrtcDestroyProgram)(&mut program);
            image.or_else(|result| {
                let name = CStr::from_ptr((nvrtc.nvrtcGetErrorString)(result)).to_string_lossy();
                let (version, log) = (self.version, String::from_utf8_lossy(&log));
                let log = log.trim_end_matches('\0');
                fail!(Device, "NVRTC {version} failed with {name}; check that it finds libnvrtc-builtins\n{log}")
            })
        }
    }
}

fn status(result: u32) -> Result<(), u32> {
    if result == NVRTC_SUCCESS { Ok(()) } else { Err(result) }
}

/// # Safety
/// `copy` writes as many bytes as `measure` gives, and `program` is live or null.
unsafe fn read(
    program: Handle,
    measure: unsafe extern "system" fn(Handle, *mut usize) -> u32,
    copy: unsafe extern "system" fn(Handle, *mut c_char) -> u32,
) -> Result<Vec<u8>, u32> {
    let mut size = 0;
    status(unsafe { measure(program, &mut size) })?;
    let mut bytes = vec![0u8; size];
    status(unsafe { copy(program, bytes.as_mut_ptr().cast()) }).map(|()| bytes)
}
