//! Cache lines that are needed soon. The register tile fetches a few between its steps, so that the wait for memory
//! passes during the arithmetic. Fetched all at once, they would stall it nearly as long as reading them does.

use std::mem::MaybeUninit;

const LINE_BYTES: usize = 64;
const CAPACITY: usize = 2048;

/// A list of addresses, which need not be valid. It drops those that it has no room for.
pub struct Ahead {
    lines: [MaybeUninit<*const u8>; CAPACITY],
    /// The entries below this are initialised.
    listed: usize,
}

impl Ahead {
    #[inline(always)]
    pub(crate) fn new() -> Ahead {
        Ahead { lines: [const { MaybeUninit::uninit() }; CAPACITY], listed: 0 }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.listed = 0;
    }

    /// Lists the lines of `count` neighbouring elements.
    #[inline(always)]
    pub fn list<T>(&mut self, first: *const T, count: usize) {
        self.list_apart(first, LINE_BYTES / size_of::<T>(), (count * size_of::<T>()).div_ceil(LINE_BYTES));
    }

    /// Lists the lines of `count` elements that lie `stride` apart.
    #[inline(always)]
    pub fn list_apart<T>(&mut self, first: *const T, stride: usize, count: usize) {
        let end = CAPACITY.min(self.listed + count);
        for (index, line) in self.lines[self.listed..end].iter_mut().enumerate() {
            line.write(first.wrapping_add(index * stride).cast());
        }
        self.listed = end;
    }

    #[inline(always)]
    pub(crate) fn lines(&self) -> &[*const u8] {
        // SAFETY: they are below `listed`.
        unsafe { self.lines[..self.listed].assume_init_ref() }
    }
}
