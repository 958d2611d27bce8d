//! Device memory, and pinned host memory. Each waits for the stream before it is freed.

use super::Cuda;
use super::driver::call;
use super::gpu::Gpu;
use crate::device::{Backend, Buffer, Memory};
use crate::element::Element;
use crate::error::{Error, Result};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::Arc;
use tensor_abi::Encoding;
use tensor_kernels::Gather;

pub struct CudaMemory {
    pub(super) gpu: Arc<Gpu>,
    address: u64,
}

impl CudaMemory {
    pub(super) fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<CudaMemory> {
        let mut address = 0;
        // The driver refuses an empty allocation.
        let size = bytes.max(1);
        let allocated = gpu.enter().and_then(|_current| unsafe { call!(cuMemAlloc_v2(&mut address, size)) });
        allocated.map_err(|error| cannot_allocate(bytes, &error))?;
        let memory = CudaMemory { gpu: Arc::clone(gpu), address };
        // SAFETY: the range was just allocated, and is freed only after the stream has drained.
        unsafe { memory.clear(size) }.map(|()| memory)
    }
}

impl Memory for CudaMemory {
    fn pointer(&self) -> *mut u8 {
        self.address as *mut u8
    }

    fn weight_encoding(&self, rank: usize) -> Encoding {
        Cuda::KIND.weight_encoding(rank)
    }

    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        unsafe { self.gpu.lock()?.download(self.address + offset as u64, bytes.as_mut_ptr(), bytes.len()) }
    }

    unsafe fn upload(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        unsafe { self.gpu.lock()?.upload(self.address + offset as u64, [(0, bytes)]) }
    }

    unsafe fn clear(&self, bytes: usize) -> Result<()> {
        let queue = self.gpu.lock()?;
        unsafe { call!(cuMemsetD8Async(self.address, 0, bytes, queue.stream)) }
    }

    unsafe fn fill(&self, offset: usize, source: Buffer, gather: &Gather) -> Result<()> {
        let (mut queue, target) = (self.gpu.lock()?, self.address + offset as u64);
        unsafe {
            match source.device {
                Some(_) => queue.launch_gather(source.pointer as u64, gather, 0..gather.elements(), target),
                None if gather.is_adjacent() => {
                    queue.upload(target, [(0, std::slice::from_raw_parts(source.pointer, gather.bytes()))])
                }
                None => queue.upload_strided(target, source.pointer, gather),
            }
        }
    }
}

impl Drop for CudaMemory {
    fn drop(&mut self) {
        // SAFETY: it owns the allocation.
        self.gpu.release(|_| _ = unsafe { call!(cuMemFree_v2(self.address)) });
    }
}

/// A slice in page-locked host memory, from [`Cuda::pinned`](crate::Cuda::pinned). Use it wherever a slice goes.
pub struct Pinned<E> {
    gpu: Arc<Gpu>,
    start: *mut E,
    length: usize,
}

// SAFETY: it owns plain numbers, as a `Vec` does, and no copy outlasts its borrow of them.
unsafe impl<E: Element> Send for Pinned<E> {}
unsafe impl<E: Element> Sync for Pinned<E> {}

impl<E: Element> Pinned<E> {
    pub(super) fn new(gpu: &Arc<Gpu>, length: usize) -> Result<Pinned<E>> {
        let (queue, mut start, bytes) = (gpu.lock()?, null_mut(), length.saturating_mul(size_of::<E>()));
        // SAFETY: zeros are valid elements. No flags, because write-combined memory is slow to read.
        unsafe {
            call!(cuMemHostAlloc(&mut start, bytes.max(1), 0)).map_err(|error| cannot_allocate(bytes, &error))?;
            start.cast::<u8>().write_bytes(0, bytes);
        }
        queue.pinned.lock().push(start.addr()..start.addr() + bytes);
        Ok(Pinned { gpu: Arc::clone(gpu), start: start.cast(), length })
    }
}

impl<E> Deref for Pinned<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        // SAFETY: it owns that many initialised elements.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl<E> DerefMut for Pinned<E> {
    fn deref_mut(&mut self) -> &mut [E] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl<E> Drop for Pinned<E> {
    fn drop(&mut self) {
        self.gpu.release(|queue| {
            queue.pinned.lock().retain(|range| range.start != self.start.addr());
            // SAFETY: it owns the allocation.
            let _ = unsafe { call!(cuMemFreeHost(self.start.cast())) };
        });
    }
}

impl<E: Element> fmt::Debug for Pinned<E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(f)
    }
}

fn cannot_allocate(bytes: usize, cause: &Error) -> Error {
    Error::new(cause.kind(), format!("cannot allocate {bytes} bytes: {cause}"))
}
