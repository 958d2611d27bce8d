//! Cache lines that are needed soon. The microkernel fetches a few between its steps, so that the wait for memory
//! passes during the arithmetic. Fetched all at once, they would stall it nearly as long as reading them does.

use core::mem::MaybeUninit;

const LINE_BYTES: usize = 64;
/// Only on x86-64 is anything prefetched.
const CAPACITY: usize = if cfg!(target_arch = "x86_64") { 2048 } else { 0 };

/// A queue of addresses, which need not be valid. It drops those that it has no room for.
pub struct PrefetchQueue {
    lines: [MaybeUninit<*const u8>; CAPACITY],
    /// The entries below this are initialised.
    length: usize,
}

impl PrefetchQueue {
    #[inline(always)]
    pub(crate) fn new() -> PrefetchQueue {
        PrefetchQueue { lines: [const { MaybeUninit::uninit() }; CAPACITY], length: 0 }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }

    /// Queues the lines of `count` neighbouring elements.
    #[inline(always)]
    pub fn push<T>(&mut self, first: *const T, count: usize) {
        self.push_strided(first, LINE_BYTES / size_of::<T>(), (count * size_of::<T>()).div_ceil(LINE_BYTES));
    }

    /// Queues the lines of `count` elements that lie `stride` apart.
    #[inline(always)]
    pub fn push_strided<T>(&mut self, first: *const T, stride: usize, count: usize) {
        let end = CAPACITY.min(self.length + count);
        for (index, line) in self.lines[self.length..end].iter_mut().enumerate() {
            line.write(first.wrapping_add(index * stride).cast());
        }
        self.length = end;
    }

    #[inline(always)]
    pub(crate) fn lines(&self) -> &[*const u8] {
        // SAFETY: these entries are below `length`.
        unsafe { self.lines[..self.length].assume_init_ref() }
    }
}
