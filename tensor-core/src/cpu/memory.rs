//! Zeroed and aligned allocations on the host.

use super::{Cpu, SharedPool, pages};
use crate::device::{Backend, Buffer, DeviceId, Memory};
use crate::error::{Result, fail};
use alloc::alloc::{self as heap, Layout};
#[cfg(any(unix, windows))]
use alloc::sync::{Arc, Weak};
use core::ptr::NonNull;
use tensor_abi::{ALIGNMENT, Encoding};
use tensor_kernels::{Gather, Isa};

/// What the system's allocator gives at no extra cost.
const SMALL_ALIGNMENT: usize = 16;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

pub struct CpuMemory {
    start: NonNull<u8>,
    bytes: usize,
    /// Otherwise it lies in a `Ram` or an image.
    is_on_the_heap: bool,
    pub(super) owner: Owner,
}

// SAFETY: it owns plain bytes, as a `Vec<u8>` does.
unsafe impl Send for CpuMemory {}
unsafe impl Sync for CpuMemory {}

impl CpuMemory {
    #[inline]
    pub(super) fn new(owner: &Owner, bytes: usize) -> Result<CpuMemory> {
        let Some(start) = layout_for(bytes).and_then(zeroed) else {
            fail!(OutOfMemory, "cannot allocate {bytes} bytes")
        };
        // With small pages, a kernel that streams through memory waits on address translation.
        #[cfg(target_os = "linux")]
        if bytes >= Gather::SHARED_BYTES {
            advise::<HUGE_PAGE>(start.as_ptr(), bytes, libc::MADV_HUGEPAGE);
        }
        Ok(CpuMemory { start, bytes, is_on_the_heap: true, owner: owner.of(bytes) })
    }

    /// `start` is aligned, and has so many bytes for as long as the program runs.
    pub(super) fn lent(owner: &Owner, start: NonNull<u8>, bytes: usize) -> CpuMemory {
        CpuMemory { start, bytes, is_on_the_heap: false, owner: owner.of(bytes) }
    }
}

impl Memory for CpuMemory {
    #[inline]
    fn pointer(&self) -> *mut u8 {
        let mask = if self.bytes < ALIGNMENT { 0 } else { ALIGNMENT - 1 };
        self.start.as_ptr().map_addr(|address| (address + mask) & !mask)
    }

    fn weight_encoding(&self, rank: usize) -> Encoding {
        Cpu::KIND.weight_encoding(rank)
    }

    #[cfg(target_os = "linux")]
    fn expect_sparse_use(&self, bytes: core::ops::Range<usize>) {
        // No system's pages are larger. Starting so much earlier leaves no gap between neighbouring ranges.
        const PAGE: usize = 1 << 16;
        if self.bytes >= HUGE_PAGE {
            let start = self.pointer().wrapping_add(bytes.start.saturating_sub(PAGE));
            advise::<PAGE>(start, bytes.end.min(self.bytes) - bytes.start.saturating_sub(PAGE), libc::MADV_NOHUGEPAGE);
        }
    }

    fn touch(&mut self) {
        // SAFETY: the borrow is exclusive, and an image's memory is never borrowed so.
        unsafe { pages::touch(self.pointer(), self.bytes) };
        // Huge pages stay so. Linux would merge the small ones later, and a call would wait for that.
        #[cfg(target_os = "linux")]
        if self.is_on_the_heap && self.bytes >= Gather::SHARED_BYTES {
            advise::<HUGE_PAGE>(self.pointer(), self.bytes, libc::MADV_NOHUGEPAGE);
        }
    }

    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        unsafe { self.pointer().add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    #[inline]
    unsafe fn upload(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        unsafe { self.pointer().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn clear(&self, bytes: usize) -> Result<()> {
        unsafe { self.pointer().write_bytes(0, bytes) };
        Ok(())
    }

    unsafe fn fill(&self, offset: usize, source: Buffer, gather: &Gather) -> Result<()> {
        unsafe { self.owner.gather(source.pointer, gather, self.pointer().add(offset)) };
        Ok(())
    }
}

impl Drop for CpuMemory {
    #[inline]
    fn drop(&mut self) {
        if self.is_on_the_heap {
            // SAFETY: `new` got `start` with this layout.
            unsafe { heap::dealloc(self.start.as_ptr(), layout_for(self.bytes).unwrap_unchecked()) }
        }
    }
}

/// What memory remembers of its `Cpu`.
#[derive(Clone)]
pub struct Owner {
    pub(super) id: DeviceId,
    /// Large copies use the pool. Small memory leaves this empty, so that making a small tensor writes nothing shared.
    #[cfg(any(unix, windows))]
    pool: Weak<tensor_kernels::Pool>,
}

#[cfg(any(unix, windows))]
impl Owner {
    pub(super) fn new(pool: &SharedPool) -> Owner {
        Owner { id: DeviceId::fresh(), pool: Arc::downgrade(pool) }
    }

    /// What so much memory remembers.
    #[inline]
    fn of(&self, bytes: usize) -> Owner {
        Owner { id: self.id, pool: if bytes >= Gather::SHARED_BYTES { self.pool.clone() } else { Weak::new() } }
    }

    /// # Safety
    /// As for `Gather::run`.
    pub(super) unsafe fn gather(&self, source: *const u8, gather: &Gather, target: *mut u8) {
        let pool = if gather.bytes() >= Gather::SHARED_BYTES { self.pool.upgrade() } else { None };
        unsafe { gather.run(source, target, Isa::best(), pool.as_deref()) }
    }
}

/// The same, where there are no threads.
#[cfg(not(any(unix, windows)))]
impl Owner {
    pub(super) fn new(_: &SharedPool) -> Owner {
        Owner { id: DeviceId::fresh() }
    }

    fn of(&self, _: usize) -> Owner {
        self.clone()
    }

    pub(super) unsafe fn gather(&self, source: *const u8, gather: &Gather, target: *mut u8) {
        unsafe { gather.run(source, target, Isa::best(), None) }
    }
}

/// The layout is never empty.
#[inline]
fn layout_for(bytes: usize) -> Option<Layout> {
    // The padding lets us align by hand: at a small alignment the system hands out zero pages without touching them.
    let size = if bytes < ALIGNMENT {
        bytes.max(1).next_multiple_of(SMALL_ALIGNMENT)
    } else {
        bytes.checked_add(ALIGNMENT)?
    };
    Layout::from_size_align(size, if bytes < ALIGNMENT { SMALL_ALIGNMENT } else { 1 }).ok()
}

#[inline]
fn zeroed(layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: `layout_for` gave the layout, so it is not empty.
    unsafe {
        if layout.size() > ALIGNMENT {
            return NonNull::new(heap::alloc_zeroed(layout));
        }
        // `calloc` skips the thread's cache of small blocks. `black_box` keeps the compiler from bringing it back.
        let start = NonNull::new(core::hint::black_box(heap::alloc(layout)))?;
        start.write_bytes(0, layout.size());
        Some(start)
    }
}

/// Gives advice on the whole units of `UNIT` bytes in a range of an allocation.
#[cfg(target_os = "linux")]
fn advise<const UNIT: usize>(start: *mut u8, bytes: usize, advice: libc::c_int) {
    let skipped = start.align_offset(UNIT);
    let length = bytes.saturating_sub(skipped) / UNIT * UNIT;
    if length > 0 {
        // SAFETY: the range is inside the allocation. Advice on the size of pages changes no contents, and may be refused.
        unsafe { libc::madvise(start.add(skipped).cast(), length, advice) };
    }
}
