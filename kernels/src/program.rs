//! Runs a constant table of kernels as one fork-join, with barriers between dependent steps.

use crate::call::{Call, Place};
use crate::claims::{MAX_THREADS, Offer};
use crate::denormals::FlushDenormals;
use crate::dispatch::{Dispatch, Isa};
use crate::pool::{Member, Pool};
use crate::stopwatch::Stopwatch;
use std::sync::atomic::AtomicU64;

/// Below this many multiply-adds, about 20 µs, threads cost more than they save.
const PARALLEL_WORK: usize = 1 << 20;

/// The bounded dimensions, and after them the counters of nested loops.
const MAX_DIMS: usize = 128;

pub enum Step {
    /// Equal kernels share their code and differ in their operands.
    Launch {
        /// Its position in the plan.
        step: usize,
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
        unsafe {
            self.run_job(frame, pool, |member, offers| self.run_share(frame, isa, (member, offers), &mut |_| true))
        }
    }

    /// As `run`, but with a barrier after every step, whose time is added to its place in `nanoseconds`.
    ///
    /// # Safety
    /// As for `run`.
    #[cold]
    pub unsafe fn run_timed(
        &self,
        frame: &Frame,
        isa: Isa,
        pool: &Pool,
        nanoseconds: &[AtomicU64],
    ) -> Option<(usize, u32)> {
        let job = |member: &Member, offers: &[Offer]| {
            // Waking the threads is no kernel's time.
            let mut stopwatch = (member.barrier() && member.index == 0).then(|| Stopwatch::start(nanoseconds));
            let mut after = |step: usize| {
                let goes_on = member.barrier();
                stopwatch.iter_mut().for_each(|stopwatch| stopwatch.lap(step));
                goes_on
            };
            unsafe { self.run_share(frame, isa, (member, offers), &mut after) }
        };
        unsafe { self.run_job(frame, pool, job) }
    }

    #[inline]
    unsafe fn run_job(
        &self,
        frame: &Frame,
        pool: &Pool,
        job: impl Fn(&Member, &[Offer]) + Sync,
    ) -> Option<(usize, u32)> {
        if (self.work)(frame.dims) < PARALLEL_WORK {
            job(&Member::alone(), &[]);
        } else {
            let offers: [Offer; MAX_THREADS] = Default::default();
            pool.run(&|member| job(member, &offers[..member.count.min(MAX_THREADS)]));
        }
        unsafe { self.failed_guard(frame) }
    }

    #[inline]
    unsafe fn run_share(
        &self,
        frame: &Frame,
        isa: Isa,
        (member, offers): (&Member, &[Offer]),
        after: &mut impl FnMut(usize) -> bool,
    ) {
        let _flush = FlushDenormals::new();
        let mut call = Call {
            buffers: frame.buffers.as_ptr(),
            dims: frame.dims,
            operands: &[],
            scratch: frame.scratch.wrapping_add(member.index * self.scratch_floats),
            thread: member.index,
            threads: member.count,
            offers,
            step: 0,
            turn: 0,
            isa,
        };
        let mut run_all = |steps: &[Step]| unsafe { run_steps(steps, &mut call, member, after) };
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

/// Calls `after` each step. Both give `false` if another thread has panicked.
#[inline]
unsafe fn run_steps(steps: &[Step], call: &mut Call, member: &Member, after: &mut impl FnMut(usize) -> bool) -> bool {
    steps.iter().all(|step| match *step {
        Step::Launch { barrier: true, .. } if !member.barrier() => false,
        Step::Launch { step, kernel, operands, .. } => {
            (call.step, call.operands) = (step, operands);
            unsafe { kernel.run(call.isa, call) };
            after(step)
        }
        Step::Repeat { counter, length, steps } => unsafe {
            repeat(steps, counter, length(&*call.dims), call, member, after)
        },
    })
}

#[inline(never)]
unsafe fn repeat(
    steps: &[Step],
    counter: usize,
    length: usize,
    call: &Call,
    member: &Member,
    after: &mut impl FnMut(usize) -> bool,
) -> bool {
    let mut dims = [0; MAX_DIMS];
    dims[..call.dims.len()].copy_from_slice(unsafe { &*call.dims });
    (1..=length).all(|turn| {
        dims[counter] = turn;
        unsafe { run_steps(steps, &mut Call { dims: &dims[..], turn, ..*call }, member, after) }
    })
}
