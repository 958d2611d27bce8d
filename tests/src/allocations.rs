//! Counts heap allocations and their bytes on all threads but the test harness's.
//! A test binary that installs it should hold one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
/// This can be negative, since a test may free what the harness allocated.
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The harness is the first thread to allocate. It allocates again after it starts a test, at a moment
    /// that the scheduler chooses.
    static IS_HARNESS: Cell<bool> = Cell::new(!HAS_STARTED.swap(true, Relaxed));
}

pub struct Counting;

fn count(layout: Layout) {
    if !IS_HARNESS.get() {
        let bytes = layout.size().cast_signed();
        ALLOCATIONS.fetch_add(1, Relaxed);
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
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
        if !IS_HARNESS.get() {
            LIVE_BYTES.fetch_sub(layout.size().cast_signed(), Relaxed);
        }
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The calling thread always counts. Otherwise a test that ran on the first thread would count nothing, and pass.
fn run_counted(work: impl FnOnce()) {
    IS_HARNESS.set(false);
    work();
}

pub fn during(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.load(Relaxed);
    run_counted(work);
    ALLOCATIONS.load(Relaxed) - before
}

/// The bytes that `work` left allocated.
pub fn kept_after(work: impl FnOnce()) -> isize {
    let before = LIVE_BYTES.load(Relaxed);
    run_counted(work);
    LIVE_BYTES.load(Relaxed) - before
}

/// The most bytes that `work` held at once.
pub fn peak_during(work: impl FnOnce()) -> usize {
    let before = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(before, Relaxed);
    run_counted(work);
    PEAK_BYTES.load(Relaxed).abs_diff(before)
}
