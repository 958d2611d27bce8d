//! A kernel's view of a call: its operands, its sizes, and which of its work falls to this thread.

use crate::dispatch::{Dispatch, Isa};
use crate::ranges::part_of;
use crate::scratch::Scratch;
use crate::stealing::{Chunks, Deque};
use core::iter::{Once, once};
use core::ops::Range;
use tensor_abi::PANEL;

/// Work stealing costs a few cache misses, which a share of fewer grains does not repay.
const STEALING_GRAINS: isize = 16;

/// A byte offset into one of a call's buffers.
#[derive(Clone, Copy)]
pub struct Place {
    pub buffer: usize,
    pub offset: usize,
}

/// Code that several kernels may share, and the sizes and constants that it reads for this one.
pub struct Kernel {
    pub code: Dispatch<Call>,
    /// A float is given by its bits.
    pub numbers: &'static [isize],
}

/// What one thread's run of one kernel sees. Its pointers are valid while the kernel runs.
#[derive(Clone, Copy)]
pub struct Call {
    pub(crate) buffers: *const *mut u8,
    pub(crate) dims: *const [usize],
    pub(crate) operands: &'static [Place],
    pub(crate) numbers: *const isize,
    pub(crate) scratch: Scratch,
    /// Which of the phase's shares this is. It is usually that thread's, but any thread may run it.
    pub(crate) thread: usize,
    pub(crate) threads: usize,
    pub(crate) deques: *const [Deque],
    pub(crate) step: usize,
    /// The iteration of the innermost loop, counted from one. It is zero outside loops.
    pub(crate) iteration: usize,
    pub(crate) isa: Isa,
}

impl Call {
    /// Makes a call for tests that run the threads one after another.
    #[cfg(test)]
    pub(crate) fn of_thread(thread: usize, threads: usize, isa: Isa, scratch: Scratch) -> Call {
        thread_local!(static DEQUES: [Deque; 2] = Default::default());
        let deques = DEQUES.with(|deques| &raw const deques[..threads.min(2)]);
        let (buffers, dims, operands, numbers) = (core::ptr::null(), &[], &[], core::ptr::null());
        Call { buffers, dims, operands, numbers, scratch, thread, threads, deques, step: 0, iteration: thread, isa }
    }

    /// The chunks that this thread runs. With `steals`, which all threads must agree on, some may be other threads'.
    #[inline(always)]
    pub(crate) fn chunks(&self, steals: bool) -> Chunks<'_> {
        // SAFETY: the deques outlive the call.
        Chunks::new(if steals { unsafe { &*self.deques } } else { &[] }, self.step, self.thread)
    }

    /// # Safety
    /// The step has more than `index` operands, and this one lies in its buffer.
    #[inline(always)]
    pub unsafe fn operand<T>(&self, index: usize) -> *mut T {
        unsafe {
            let Place { buffer, offset } = *self.operands.get_unchecked(index);
            (*self.buffers.add(buffer)).add(offset).cast()
        }
    }

    /// # Safety
    /// The kernel has more than `index` numbers.
    #[inline(always)]
    pub unsafe fn size(&self, index: usize) -> isize {
        unsafe { *self.numbers.add(index) }
    }

    /// # Safety
    /// As for `size`.
    #[inline(always)]
    pub unsafe fn float(&self, index: usize) -> f32 {
        f32::from_bits(unsafe { self.size(index) } as u32)
    }

    /// This call's size for a bounded dimension, or a loop's counter.
    ///
    /// # Safety
    /// The entry point has that dimension, or the step is inside that loop.
    #[inline(always)]
    pub unsafe fn dim(&self, index: usize) -> isize {
        unsafe { *self.dims.cast::<usize>().add(index) as isize }
    }

    /// This thread's part of `0..units`, if it has one. No part is smaller than `grain`, unless the whole is.
    #[inline(always)]
    pub fn share(&self, units: isize, grain: isize) -> Option<Once<Range<isize>>> {
        if self.threads == 1 || units < 2 * grain {
            return (self.thread == 0).then_some(once(0..units));
        }
        let part = part_of(units as usize, self.thread, self.threads.min((units / grain) as usize));
        (!part.is_empty()).then_some(once(part.start as isize..part.end as isize))
    }

    /// As `share`, for a kernel that may be large enough to repay work stealing.
    #[inline(never)]
    pub fn share_stealing(&self, units: isize, grain: isize) -> Option<Parts<'_>> {
        self.parts(units, grain, units >= STEALING_GRAINS * grain * self.threads as isize)
    }

    #[inline(always)]
    pub(crate) fn parts(&self, units: isize, grain: isize, steals: bool) -> Option<Parts<'_>> {
        let threads = self.threads.min((units / grain).max(1) as usize);
        (self.thread < threads).then(|| Parts { chunks: self.chunks(steals), units: units as usize, threads })
    }
}

/// The ranges of a kernel's units that one thread runs. None is empty.
pub struct Parts<'a> {
    chunks: Chunks<'a>,
    units: usize,
    threads: usize,
}

impl Iterator for Parts<'_> {
    type Item = Range<isize>;

    #[inline(never)]
    fn next(&mut self) -> Option<Range<isize>> {
        self.chunks.find_map(|chunk| {
            let share = part_of(self.units, chunk.owner, self.threads);
            let part = chunk.of(share.len());
            (!part.is_empty()).then_some((share.start + part.start) as isize..(share.start + part.end) as isize)
        })
    }
}

/// Cuts rows of `length` into pieces of `PANEL`, and gives a range of those pieces as `(row, start, end)` for each row.
#[inline(always)]
pub fn spans(Range { start, end }: Range<isize>, length: isize) -> impl Iterator<Item = (isize, isize, isize)> {
    const PIECE: isize = PANEL as isize;
    let pieces = (length + (PIECE - 1)) / PIECE;
    (start / pieces..(end - 1) / pieces + 1)
        .map(move |row| (row, (start - row * pieces).max(0) * PIECE, ((end - row * pieces) * PIECE).min(length)))
}
