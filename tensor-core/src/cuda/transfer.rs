//! Copies between the host and the device, with no allocation.
//!
//! Pinned memory is copied directly. Other memory goes through the staging ring.

use super::driver::call;
use super::gpu::Queue;
use super::staging::{SLOT_BYTES, SLOTS};
use crate::error::Result;
use crate::shape::MAX_RANK;
use crate::tensor::layout::Layout;
use std::ops::Range;
use tensor_abi::cuda::THREADS;
use tensor_kernels::{Gather, Isa};

/// The parameter of the kernel `gather`.
#[repr(C)]
struct Job {
    source: u64,
    target: u64,
    element_bytes: u64,
    first: u64,
    count: u64,
    sizes: [u64; MAX_RANK],
    strides: [u64; MAX_RANK],
    target_strides: [u64; MAX_RANK],
}

impl Queue {
    /// Copies each part to its offset from `target`. Small neighbours travel together, and the bytes
    /// between them are overwritten with anything.
    ///
    /// # Safety
    /// The offsets rise, and the device has memory from `target` to the end of the last part.
    pub unsafe fn upload<'a>(&mut self, target: u64, parts: impl IntoIterator<Item = (usize, &'a [u8])>) -> Result<()> {
        // The slot being filled, and the range of offsets that it holds.
        let mut open: Option<(*mut u8, Range<usize>)> = None;
        for (mut offset, mut bytes) in parts {
            if bytes.len() >= SLOT_BYTES && self.is_pinned(bytes.as_ptr(), bytes.len()) {
                self.send(target, open.take())?;
                unsafe {
                    call!(cuMemcpyHtoDAsync_v2(target + offset as u64, bytes.as_ptr().cast(), bytes.len(), self.stream))
                }?;
                // The caller may write to it as soon as this returns.
                self.synchronize()?;
                continue;
            }
            while !bytes.is_empty() {
                if open.as_ref().is_some_and(|(_, held)| offset - held.start >= SLOT_BYTES) {
                    self.send(target, open.take())?;
                }
                let (slot, held) = match &mut open {
                    Some(open) => open,
                    empty => empty.insert((self.staging.wait(self.staging.next)?, offset..offset)),
                };
                let (piece, rest) = bytes.split_at(bytes.len().min(SLOT_BYTES - (offset - held.start)));
                unsafe { slot.add(offset - held.start).copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
                (offset, bytes) = (offset + piece.len(), rest);
                held.end = offset;
            }
        }
        self.send(target, open)
    }

    /// Gathers on the host, a slot at a time, cutting the copy along its outermost dimension.
    ///
    /// # Safety
    /// The host has the elements of `gather` at `source`, and the device has their places at `target`.
    pub unsafe fn upload_strided(&mut self, target: u64, source: *const u8, gather: &Gather) -> Result<()> {
        let bytes = gather.bytes();
        let Some(axis) = gather.sizes.iter().position(|&size| size > 1).filter(|_| bytes > SLOT_BYTES) else {
            let (slot, packed) = (self.staging.wait(self.staging.next)?, Layout::row_major(&gather.sizes).strides);
            unsafe { Gather { target_strides: packed, ..*gather }.merged().run(source, slot, Isa::best(), None) };
            let unpack = Gather { strides: packed, ..*gather }.merged();
            if unpack.is_adjacent() {
                return self.send(target, Some((slot, 0..bytes)));
            }
            // The kernel reads straight from the slot.
            unsafe { self.launch_gather(slot as u64, &unpack, 0..unpack.elements(), target) }?;
            return self.advance();
        };
        let size = gather.sizes[axis];
        let run = (SLOT_BYTES / (bytes / size)).max(1);
        (0..size).step_by(run).try_for_each(|first| {
            let mut piece = *gather;
            piece.sizes[axis] = run.min(size - first);
            let [from, to] =
                [gather.strides, gather.target_strides].map(|strides| first * strides[axis] * gather.element_bytes);
            unsafe { self.upload_strided(target + to as u64, source.add(from), &piece) }
        })
    }

    /// Queues the copy of these `elements` of `gather`, the first of them to `target`.
    ///
    /// # Safety
    /// The device can reach both sides until the work is done. `elements` is not empty, and is all of them unless the
    /// target has no gaps.
    pub unsafe fn launch_gather(
        &self,
        source: u64,
        gather: &Gather,
        elements: Range<usize>,
        target: u64,
    ) -> Result<()> {
        let [sizes, strides, target_strides] =
            [gather.sizes, gather.strides, gather.target_strides].map(|numbers| numbers.map(|number| number as u64));
        let [element_bytes, first, count] =
            [gather.element_bytes, elements.start, elements.len()].map(|number| number as u64);
        let mut job = Job { source, target, element_bytes, first, count, sizes, strides, target_strides };
        let blocks = count.div_ceil(THREADS as u64) as u32;
        unsafe { self.launch(self.gather.functions[0], blocks, &mut [(&raw mut job).cast()]) }
    }

    fn send(&mut self, target: u64, filled: Option<(*mut u8, Range<usize>)>) -> Result<()> {
        let Some((slot, held)) = filled else { return Ok(()) };
        // SAFETY: `upload`'s caller vouches for the target, and the slot is reused only after its event.
        unsafe { call!(cuMemcpyHtoDAsync_v2(target + held.start as u64, slot.cast(), held.len(), self.stream)) }?;
        self.advance()
    }

    /// Leaves the present slot to the work that was just queued.
    fn advance(&mut self) -> Result<()> {
        self.staging.record(self.staging.next, self.stream)?;
        self.staging.next = (self.staging.next + 1) % SLOTS;
        Ok(())
    }

    /// Returns once the bytes have arrived.
    ///
    /// # Safety
    /// The device has `bytes` at `source`, and the host may write as many at `target`.
    pub unsafe fn download(&mut self, source: u64, target: *mut u8, bytes: usize) -> Result<()> {
        if bytes > 0 && self.is_pinned(target, bytes) {
            unsafe { self.start_download(source, target, bytes) }?;
            return self.synchronize();
        }
        let fill = |slot: *mut u8, offset: usize, length: usize| unsafe {
            self.start_download(source + offset as u64, slot, length)
        };
        unsafe { self.drain(target, bytes, fill) }
    }

    /// # Safety
    /// The device has `bytes` at `source`. `target` is pinned, and nothing else uses it until the copy has ended.
    pub unsafe fn start_download(&self, source: u64, target: *mut u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            Ok(())
        } else {
            unsafe { call!(cuMemcpyDtoHAsync_v2(target.cast(), source, bytes, self.stream)) }
        }
    }

    /// # Safety
    /// The device has the elements of `gather` at `source`, and the host may write them at `target`, without gaps.
    pub unsafe fn download_strided(&mut self, source: u64, gather: &Gather, target: *mut u8) -> Result<()> {
        // The kernel writes straight into the slot: pinned memory has the same address on the device.
        let fill = |slot: *mut u8, offset: usize, length: usize| {
            let elements = offset / gather.element_bytes..(offset + length) / gather.element_bytes;
            unsafe { self.launch_gather(source, gather, elements, slot as u64) }
        };
        unsafe { self.drain(target, gather.bytes(), fill) }
    }

    /// `fill(slot, offset, length)` queues the work that puts one piece into a slot. It runs after any
    /// upload from that slot, being on the same stream.
    unsafe fn drain(
        &self,
        target: *mut u8,
        bytes: usize,
        fill: impl Fn(*mut u8, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let (pieces, length) = (bytes.div_ceil(SLOT_BYTES), |piece: usize| SLOT_BYTES.min(bytes - piece * SLOT_BYTES));
        let request = |piece: usize| {
            fill(self.staging.start(piece), piece * SLOT_BYTES, length(piece))?;
            self.staging.record(piece, self.stream)
        };
        (0..pieces.min(SLOTS)).try_for_each(request)?;
        for piece in 0..pieces {
            unsafe {
                target.add(piece * SLOT_BYTES).copy_from_nonoverlapping(self.staging.wait(piece)?, length(piece))
            };
            if piece + SLOTS < pieces {
                request(piece + SLOTS)?;
            }
        }
        Ok(())
    }

    fn is_pinned(&self, start: *const u8, bytes: usize) -> bool {
        self.pinned.lock().iter().any(|range| range.start <= start.addr() && start.addr() + bytes <= range.end)
    }
}
