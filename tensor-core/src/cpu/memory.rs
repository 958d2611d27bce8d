//! Zeroed and aligned allocations on the host.

use super::Cpu;
use crate::device::{Backend, Buffer, DeviceId, Memory};
use crate::error::{Result, fail};
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use tensor_abi::{ALIGNMENT, Encoding};
use tensor_kernels::{Gather, Isa, Pool};

/// What the system's allocator gives at no extra cost.
const SMALL_ALIGNMENT: usize = 16;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

pub struct CpuMemory {
    start: NonNull<u8>,
    bytes: usize,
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
        let mut pool = Weak::new();
        if bytes >= Gather::SHARED_BYTES {
            pool = owner.pool.clone();
            // With small pages, a kernel that streams through memory waits on address translation.
            #[cfg(target_os = "linux")]
            advise::<HUGE_PAGE>(start.as_ptr(), bytes, libc::MADV_HUGEPAGE);
        }
        Ok(CpuMemory { start, bytes, owner: Owner { id: owner.id, pool } })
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
    fn expect_sparse_use(&self, bytes: std::ops::Range<usize>) {
        // No system's pages are larger. Starting so much earlier leaves no gap between neighbouring ranges.
        const PAGE: usize = 1 << 16;
        if self.bytes >= HUGE_PAGE {
            let start = self.pointer().wrapping_add(bytes.start.saturating_sub(PAGE));
            advise::<PAGE>(start, bytes.end.min(self.bytes) - bytes.start.saturating_sub(PAGE), libc::MADV_NOHUGEPAGE);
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
        // SAFETY: `allocate` got `start` with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), layout_for(self.bytes).unwrap_unchecked()) }
    }
}

/// What memory remembers of its `Cpu`.
#[derive(Clone)]
pub struct Owner {
    pub(super) id: DeviceId,
    /// Large copies use the pool. Small memory leaves this empty, so that making a small tensor writes nothing shared.
    pool: Weak<Pool>,
}

impl Owner {
    pub(super) fn new(pool: &Arc<Pool>) -> Owner {
        Owner { id: DeviceId::fresh(), pool: Arc::downgrade(pool) }
    }

    /// # Safety
    /// As for `Gather::run`.
    pub(super) unsafe fn gather(&self, source: *const u8, gather: &Gather, target: *mut u8) {
        let pool = if gather.bytes() >= Gather::SHARED_BYTES { self.pool.upgrade() } else { None };
        unsafe { gather.run(source, target, Isa::best(), pool.as_deref()) }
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
            return NonNull::new(alloc::alloc_zeroed(layout));
        }
        // `calloc` skips the thread's cache of small blocks. `black_box` keeps the compiler from bringing it back.
        let start = NonNull::new(std::hint::black_box(alloc::alloc(layout)))?;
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
