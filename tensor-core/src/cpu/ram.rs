//! Memory for programs that have no heap.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::fmt;
use core::panic::RefUnwindSafe;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_abi::ALIGNMENT;

/// A `static` from which [`Cpu::with_ram`](crate::Cpu::with_ram) takes its models, tensors and workspaces. What has
/// been taken is never given back.
///
/// Its size is the sum of their [`Workspace::BYTES`](crate::Workspace::BYTES) and [`Model::BYTES`](crate::Model::BYTES).
#[repr(C, align(64))]
pub struct Ram<const BYTES: usize> {
    /// Those from `taken` on are zero, and nothing refers to them.
    bytes: UnsafeCell<[u8; BYTES]>,
    taken: AtomicUsize,
}

const _: () = assert!(align_of::<Ram<0>>() == ALIGNMENT);

// SAFETY: each byte is handed out once, and is reached in no other way.
unsafe impl<const BYTES: usize> Sync for Ram<BYTES> {}
impl<const BYTES: usize> RefUnwindSafe for Ram<BYTES> {}

impl<const BYTES: usize> Ram<BYTES> {
    /// Zeros, which take no room in a program's file or flash.
    #[expect(clippy::new_without_default, reason = "it is of use only as a `static`")]
    pub const fn new() -> Self {
        Ram { bytes: UnsafeCell::new([0; BYTES]), taken: AtomicUsize::new(0) }
    }
}

impl<const BYTES: usize> fmt::Debug for Ram<BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Ram({} of {BYTES} bytes taken)", self.taken.load(Relaxed))
    }
}

/// A `Ram` of any size.
pub(super) trait Region: Sync + RefUnwindSafe {
    /// The start of so many aligned zeros, which are the caller's from now on.
    fn take(&self, bytes: usize) -> Option<NonNull<u8>>;
}

impl<const BYTES: usize> Region for Ram<BYTES> {
    fn take(&self, bytes: usize) -> Option<NonNull<u8>> {
        let bytes = bytes.checked_next_multiple_of(ALIGNMENT)?;
        let grown = |taken: usize| taken.checked_add(bytes).filter(|&end| end <= BYTES);
        let start = self.taken.try_update(Relaxed, Relaxed, grown).ok()?;
        NonNull::new(self.bytes.get().cast::<u8>().wrapping_add(start))
    }
}

/// The `#[global_allocator]` of a program that has no heap. Rust asks for one, and this refuses every request.
#[derive(Debug)]
pub struct NoHeap;

// SAFETY: an allocator may always fail.
unsafe impl GlobalAlloc for NoHeap {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
