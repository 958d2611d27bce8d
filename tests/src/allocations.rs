//! Counts heap allocations and their bytes on all threads. A test binary that installs it should hold one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Counting;

fn count(layout: Layout) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { System.alloc(layout) }
    }

    /// The default would write the zeros, and so touch every page.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn during(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.load(Relaxed);
    work();
    ALLOCATIONS.load(Relaxed) - before
}

/// The bytes that `work` left allocated.
pub fn kept_after(work: impl FnOnce()) -> isize {
    let before = LIVE_BYTES.load(Relaxed);
    work();
    LIVE_BYTES.load(Relaxed).wrapping_sub(before).cast_signed()
}

/// The most bytes that `work` held at once.
pub fn peak_during(work: impl FnOnce()) -> usize {
    let before = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(before, Relaxed);
    work();
    PEAK_BYTES.load(Relaxed) - before
}
