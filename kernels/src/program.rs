//! Runs a constant table of kernels as one fork-join, with barriers between dependent steps.

use crate::denormals::FlushDenormals;
use crate::dispatch::{Dispatch, Isa};
use crate::pool::{Member, Pool};
use std::ops::Range;

/// Below this many multiply-adds, about 20 µs, threads cost more than they save.
const PARALLEL_WORK: usize = 1 << 20;

/// A byte offset into one of a call's buffers: `Place(buffer, offset)`.
#[derive(Clone, Copy)]
pub struct Place(pub usize, pub usize);

/// The bounded dimensions, and after them the counters of nested loops.
const MAX_DIMS: usize = 128;

pub enum Step {
    /// Equal kernels share their code and differ in their operands.
    Launch {
        kernel: &'static Dispatch<Call>,
        operands: &'static [Place],
        /// Whether it must wait for every earlier step.
        barrier: bool,
    },
    /// Runs `steps` with the dimension `counter` at each value from 1 to `length`.
    Repeat { counter: usize, length: fn(&[usize]) -> usize, steps: &'static [Step] },
}

/// A `u32` that the program computes, and that must be below a limit for state to be written.
pub struct Guard {
    pub value: Place,
    pub limit: fn(&[usize]) -> usize,
}

/// Everything that one entry point runs.
pub struct Program {
    /// These compute the guards' values and write no state.
    pub unguarded: &'static [Step],
    pub guards: &'static [Guard],
    pub guarded: &'static [Step],
    /// The cost in multiply-adds, from the bounded dimensions.
    pub work: fn(&[usize]) -> usize,
    /// What each thread needs at the bounds. A multiple of 16.
    pub scratch_floats: usize,
}

/// The memory and sizes of one call.
pub struct Frame<'a> {
    pub buffers: &'a [*mut u8],
    pub dims: &'a [usize],
    /// `scratch_floats` for each of the pool's threads.
    pub scratch: *mut f32,
}

// SAFETY: within a barrier interval, threads write disjoint elements that no other step touches.
unsafe impl Sync for Frame<'_> {}

impl Program {
    pub const EMPTY: Program = Program { unguarded: &[], guards: &[], guarded: &[], work: |_| 0, scratch_floats: 0 };

    /// Gives the first guard that failed, with its value, in which case no state was written.
    ///
    /// # Safety
    /// `frame` has the buffers and dimensions that the program was compiled for. Buffers that it
    /// writes overlap no other, and nothing else touches them during the call.
    #[inline]
    pub unsafe fn run(&self, frame: &Frame, isa: Isa, pool: &Pool) -> Option<(usize, u32)> {
        let job = |member: &Member| unsafe { self.run_share(frame, isa, member) };
        if (self.work)(frame.dims) < PARALLEL_WORK {
            job(&Member::alone());
        } else {
            pool.run(&job);
        }
        unsafe { self.failed_guard(frame) }
    }

    #[inline]
    unsafe fn run_share(&self, frame: &Frame, isa: Isa, member: &Member) {
        let _flush = FlushDenormals::new();
        let mut call = Call {
            buffers: frame.buffers.as_ptr(),
            dims: frame.dims,
            operands: &[],
            scratch: frame.scratch.wrapping_add(member.index * self.scratch_floats),
            thread: member.index,
            threads: member.count,
            isa,
        };
        let mut run_all = |steps: &[Step]| unsafe { run_steps(steps, &mut call, member) };
        let passed = self.guards.is_empty()
            || (run_all(self.unguarded) && member.barrier() && unsafe { self.failed_guard(frame) }.is_none());
        if passed {
            run_all(self.guarded);
        }
    }

    #[inline]
    unsafe fn failed_guard(&self, frame: &Frame) -> Option<(usize, u32)> {
        self.first_failure(frame.dims, |guard| unsafe {
            frame.buffers[guard.value.0].add(guard.value.1).cast::<u32>().read()
        })
    }

    /// The first guard whose value is not below its limit, and that value.
    #[inline]
    pub fn first_failure(&self, dims: &[usize], value_of: impl Fn(&Guard) -> u32) -> Option<(usize, u32)> {
        self.guards
            .iter()
            .map(value_of)
            .enumerate()
            .find(|&(index, value)| value as usize >= (self.guards[index].limit)(dims))
    }
}

/// Gives `false` if another thread has panicked.
#[inline]
unsafe fn run_steps(steps: &[Step], call: &mut Call, member: &Member) -> bool {
    steps.iter().all(|step| match *step {
        Step::Launch { barrier: true, .. } if !member.barrier() => false,
        Step::Launch { kernel, operands, .. } => {
            call.operands = operands;
            unsafe { kernel.run(call.isa, call) };
            true
        }
        Step::Repeat { counter, length, steps } => unsafe { repeat(steps, counter, length(&*call.dims), call, member) },
    })
}

#[inline(never)]
unsafe fn repeat(steps: &[Step], counter: usize, length: usize, call: &Call, member: &Member) -> bool {
    let mut dims = [0; MAX_DIMS];
    dims[..call.dims.len()].copy_from_slice(unsafe { &*call.dims });
    (1..=length).all(|turn| {
        dims[counter] = turn;
        unsafe { run_steps(steps, &mut Call { dims: &dims[..], ..*call }, member) }
    })
}

/// What one thread's run of one kernel sees. Its pointers are valid while the kernel runs.
#[derive(Clone, Copy)]
pub struct Call {
    pub(crate) buffers: *const *mut u8,
    pub(crate) dims: *const [usize],
    pub(crate) operands: &'static [Place],
    pub(crate) scratch: *mut f32,
    pub(crate) thread: usize,
    pub(crate) threads: usize,
    pub(crate) isa: Isa,
}

impl Call {
    /// # Safety
    /// The step has that many operands.
    #[inline(always)]
    pub unsafe fn operand<T>(&self, index: usize) -> *mut T {
        unsafe {
            let Place(buffer, offset) = *self.operands.get_unchecked(index);
            (*self.buffers.add(buffer)).add(offset).cast()
        }
    }

    /// This call's size for a bounded dimension.
    ///
    /// # Safety
    /// The entry point has that many.
    #[inline(always)]
    pub unsafe fn dim(&self, index: usize) -> isize {
        unsafe { *self.dims.cast::<usize>().add(index) as isize }
    }

    /// This thread's part of `0..units`, if it has one. No part is smaller than `grain`, unless all is.
    #[inline(always)]
    pub fn share(&self, units: isize, grain: isize) -> Option<Range<isize>> {
        if self.threads == 1 || units < 2 * grain {
            return (self.thread == 0).then_some(0..units);
        }
        let part = part_of(units as usize, self.thread, self.threads.min((units / grain) as usize));
        (!part.is_empty()).then_some(part.start as isize..part.end as isize)
    }

    /// This thread's part of `rows` rows of `length`, as `(row, start, end)`. Rows are cut at multiples
    /// of 16, and `grain` counts those pieces.
    #[inline(always)]
    pub fn spans(
        &self,
        rows: isize,
        length: isize,
        grain: isize,
    ) -> Option<impl Iterator<Item = (isize, isize, isize)>> {
        let pieces = (length + 15) / 16;
        let Range { start, end } = self.share(rows * pieces, grain)?;
        Some(
            (start / pieces..(end - 1) / pieces + 1)
                .map(move |row| (row, (start - row * pieces).max(0) * 16, ((end - row * pieces) * 16).min(length))),
        )
    }
}

/// The `index`th of `parts` nearly equal pieces of `0..units`; empty beyond the last.
#[inline]
pub(crate) fn part_of(units: usize, index: usize, parts: usize) -> Range<usize> {
    if parts == 1 && index == 0 {
        return 0..units;
    }
    units * index.min(parts) / parts..units * (index + 1).min(parts) / parts
}
