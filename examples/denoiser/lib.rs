//! The denoiser as a C library. `denoiser.h` has the contract of each function.

mod net;

use net::net::{Denoiser, DenoiserStep, FRAME};
use std::ffi::c_char;
use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;

pub struct Stream {
    model: Denoiser,
    ws: Workspace<DenoiserStep>,
}

fn open(weights: &[u8]) -> tensor_core::Result<Stream> {
    // Waking another thread would be a system call.
    let cpu = Cpu::with_threads(1);
    let (mut model, mut ws) = (Denoiser::load(&cpu, &Checkpoint::from_bytes(weights)?)?, Workspace::new(&cpu)?);
    model.make_ready();
    ws.make_ready();
    Ok(Stream { model, ws })
}

/// # Safety
/// `weights` has `length` bytes, and `error` is null or has room for `capacity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn denoiser_new(
    weights: *const u8,
    length: usize,
    error: *mut c_char,
    capacity: usize,
) -> Option<Box<Stream>> {
    let report = |why: tensor_core::Error| {
        let message = why.to_string();
        if !error.is_null() && capacity > 0 {
            let kept = message.floor_char_boundary(capacity - 1);
            // SAFETY: that and the final zero fit the caller's room.
            unsafe {
                error.copy_from_nonoverlapping(message.as_ptr().cast(), kept);
                error.add(kept).write(0);
            }
        }
    };
    let weights = if weights.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(weights, length) } };
    open(weights).map(Box::new).map_err(report).ok()
}

#[unsafe(no_mangle)]
pub extern "C" fn denoiser_process(stream: &mut Stream, frame: &mut [f32; FRAME]) {
    let result =
        stream.model.step(&mut stream.ws, &*frame).expect("a frame has its declared length, and nothing else can fail");
    frame.copy_from_slice(result.as_slice());
}

#[unsafe(no_mangle)]
pub extern "C" fn denoiser_reset(stream: &mut Stream) {
    stream.model.reset().expect("the CPU does not fail");
}

#[unsafe(no_mangle)]
pub extern "C" fn denoiser_free(stream: Option<Box<Stream>>) {
    drop(stream);
}
