//! Runs a constant table of kernels as one fork-join, in phases of independent steps.

use crate::call::{Call, Kernel, Place};
use crate::denormals::FlushDenormals;
use crate::dispatch::Isa;
use crate::pool::{Member, Pool};
use crate::scratch::Scratch;
use crate::stealing::{Deque, MAX_THREADS};
use tensor_abi::MAX_DIMS;

/// Below this many multiply-adds, about 20 µs, threads cost more than they save.
const PARALLEL_WORK: usize = 1 << 20;

pub enum Step {
    /// Equal kernels share their code and differ in their operands.
    Launch {
        /// The step's position in the plan.
        step: usize,
        kernel: &'static Kernel,
        operands: &'static [Place],
        /// Whether the step must wait for every earlier step.
        barrier: bool,
    },
    /// Runs `steps` with the dimension `counter` at each value from 1 to `length`. Without a `barrier`, it runs beside
    /// a loop before it, and each of the two has one thread.
    Loop { counter: usize, length: fn(&[usize]) -> usize, steps: &'static [Step], barrier: bool },
}

/// A `u32` that the program computes, and that must be below a limit for state to be written.
pub struct Guard {
    pub value: Place,
    pub limit: fn(&[usize]) -> u64,
}

/// Everything that one entry point runs.
pub struct Program {
    /// This computes the tables that follow from weights and sizes alone, which the arena keeps between calls.
    pub setup: Option<&'static Setup>,
    /// These compute the guards' values and write no state.
    pub unguarded: &'static [Step],
    pub guards: &'static [Guard],
    pub guarded: &'static [Step],
    /// The cost in multiply-adds, from the bounded dimensions.
    pub work: fn(&[usize]) -> usize,
    /// The scratch that each thread needs at the bounds. It is a multiple of `ALIGNMENT`.
    pub scratch_bytes: usize,
}

pub struct Setup {
    pub program: Program,
    /// The sets of the buffers and of the dimensions that the tables follow from.
    pub buffers: u64,
    pub dims: u64,
}

/// The memory and sizes of one call.
pub struct Frame<'a> {
    pub buffers: &'a [*mut u8],
    pub dims: &'a [usize],
    /// This has `Program::scratch_bytes` for each of the pool's threads, and is aligned to `ALIGNMENT`.
    pub scratch: *mut u8,
}

// SAFETY: within a phase, threads write disjoint elements that no other step touches.
unsafe impl Sync for Frame<'_> {}

impl Program {
    pub const EMPTY: Program =
        Program { setup: None, unguarded: &[], guards: &[], guarded: &[], work: |_| 0, scratch_bytes: 0 };

    /// Gives the first guard that failed, with its value, in which case no state was written.
    ///
    /// # Safety
    /// `frame` has the buffers, dimensions and scratch that the program was compiled for. Buffers that it
    /// writes overlap no other, and nothing else touches them during the call. The program of its `setup` has run in
    /// this arena, since what that reads last changed.
    #[inline]
    pub unsafe fn run(&self, frame: &Frame, isa: Isa, pool: &Pool) -> Option<(usize, u32)> {
        #[cfg(debug_assertions)]
        self.check(frame);
        if self.is_shared(frame) {
            unsafe { self.run_shared(frame, isa, pool) };
        } else {
            // One thread needs no phases, and a small call would notice the cost of finding them.
            unsafe { self.run_member::<false>(frame, isa, &Member::alone(), &[], &mut |_| {}) };
        }
        unsafe { self.failed_guard(frame) }
    }

    /// As `run`, but each step is a phase, whose time is added to its place in `nanoseconds`.
    ///
    /// # Safety
    /// As for `run`.
    #[cfg(any(unix, windows))]
    #[cold]
    pub unsafe fn run_timed(
        &self,
        frame: &Frame,
        isa: Isa,
        pool: &Pool,
        nanoseconds: &[core::sync::atomic::AtomicU64],
    ) -> Option<(usize, u32)> {
        #[cfg(debug_assertions)]
        self.check(frame);
        let deques: [Deque; MAX_THREADS] = Default::default();
        let job = |member: &Member| {
            let mut stopwatch = (member.index == 0).then(|| crate::Stopwatch::start(nanoseconds));
            let mut after = |step: usize| stopwatch.iter_mut().for_each(|stopwatch| stopwatch.lap(step));
            unsafe { self.run_member::<false>(frame, isa, member, &deques, &mut after) }
        };
        if self.is_shared(frame) {
            pool.run(&job)
        } else {
            job(&Member::alone())
        }
        unsafe { self.failed_guard(frame) }
    }

    /// Asserts as much of the contract of `run` as a frame shows.
    #[cfg(debug_assertions)]
    fn check(&self, frame: &Frame) {
        assert!(frame.dims.len() <= MAX_DIMS, "the frame has too many dimensions");
        assert!(self.scratch_bytes.is_multiple_of(tensor_abi::ALIGNMENT), "the scratch is not whole cache lines");
        assert!(self.scratch_bytes == 0 || !frame.scratch.is_null(), "the frame has no scratch");
        let buffers = frame.buffers.len();
        assert!(uses_only(self.unguarded, buffers) && uses_only(self.guarded, buffers), "the frame lacks a buffer");
    }

    #[inline]
    fn is_shared(&self, frame: &Frame) -> bool {
        crate::HAS_THREADS && (self.work)(frame.dims) >= PARALLEL_WORK
    }

    /// # Safety
    /// As for `run`.
    unsafe fn run_shared(&self, frame: &Frame, isa: Isa, pool: &Pool) {
        let deques: [Deque; MAX_THREADS] = Default::default();
        pool.run(&|member| unsafe { self.run_member::<true>(frame, isa, member, &deques, &mut |_| {}) });
    }

    /// # Safety
    /// As for `run`. All members of the job pass the same frame and deques.
    #[inline]
    unsafe fn run_member<const GROUPS: bool>(
        &self,
        frame: &Frame,
        isa: Isa,
        member: &Member,
        deques: &[Deque],
        after: &mut impl FnMut(usize),
    ) {
        let _flush = FlushDenormals::new();
        let mut call = Call {
            buffers: frame.buffers.as_ptr(),
            dims: frame.dims,
            operands: &[],
            numbers: core::ptr::null(),
            // The scratch goes with the thread, whichever shares that runs.
            scratch: Scratch::new(frame.scratch.wrapping_add(member.index * self.scratch_bytes), self.scratch_bytes),
            thread: 0,
            threads: member.count,
            deques: &deques[..member.count.min(deques.len())],
            step: 0,
            iteration: 0,
            isa,
        };
        let mut run_all = |steps: &[Step]| unsafe { run_steps::<GROUPS>(steps, &mut call, member, after) };
        // No later step writes a guard's value, so a member that comes late reads the same.
        let passed =
            self.guards.is_empty() || (run_all(self.unguarded) && unsafe { self.failed_guard(frame) }.is_none());
        if passed {
            run_all(self.guarded);
        }
    }

    /// # Safety
    /// As for `run`, and the unguarded steps have finished.
    #[inline]
    unsafe fn failed_guard(&self, frame: &Frame) -> Option<(usize, u32)> {
        self.first_failure(frame.dims, |guard| unsafe {
            frame.buffers[guard.value.buffer].add(guard.value.offset).cast::<u32>().read()
        })
    }

    /// The first guard whose value is not below its limit, and that value.
    #[inline]
    pub fn first_failure(&self, dims: &[usize], value_of: impl Fn(&Guard) -> u32) -> Option<(usize, u32)> {
        self.guards
            .iter()
            .map(value_of)
            .enumerate()
            .find(|&(index, value)| u64::from(value) >= (self.guards[index].limit)(dims))
    }
}

/// Whether all operands of `steps` lie in the first `buffers` buffers.
#[cfg(debug_assertions)]
fn uses_only(steps: &[Step], buffers: usize) -> bool {
    steps.iter().all(|step| match step {
        Step::Launch { operands, .. } => operands.iter().all(|place| place.buffer < buffers),
        Step::Loop { steps, .. } => uses_only(steps, buffers),
    })
}

/// With `GROUPS`, the steps between two barriers are one phase. Otherwise each is its own, and `after` follows it.
/// Gives `false` if this member must leave the job.
///
/// # Safety
/// `steps` belong to a program, and `call` is made from a frame that `Program::run` accepts for it.
#[inline]
unsafe fn run_steps<const GROUPS: bool>(
    steps: &[Step],
    call: &mut Call,
    member: &Member,
    after: &mut impl FnMut(usize),
) -> bool {
    let share_a_phase = |one: &Step, next: &Step| {
        GROUPS
            && matches!(
                (one, next),
                (Step::Launch { .. }, Step::Launch { barrier: false, .. })
                    | (Step::Loop { .. }, Step::Loop { barrier: false, .. })
            )
    };
    steps.chunk_by(share_a_phase).all(|phase| match phase[0] {
        Step::Launch { step, .. } => {
            let goes_on = member.phase(|share| {
                call.thread = share.index;
                for launch in phase {
                    if let &Step::Launch { step, kernel, operands, .. } = launch {
                        (call.step, call.operands, call.numbers) = (step, operands, kernel.numbers.as_ptr());
                        unsafe { kernel.code.run(call.isa, call) };
                    }
                }
            });
            after(step);
            goes_on
        }
        Step::Loop { .. } if phase.len() > 1 => unsafe { run_side_by_side(phase, call, member) },
        Step::Loop { counter, length, steps, .. } => unsafe {
            run_loop::<GROUPS>(steps, counter, length(&*call.dims), call, member, after)
        },
    })
}

/// # Safety
/// As for `run_steps`, and no loop touches what another writes.
#[inline(never)]
unsafe fn run_side_by_side(loops: &[Step], call: &Call, member: &Member) -> bool {
    member.phase(|share| {
        for own in loops.chunks(1).skip(share.index).step_by(share.count) {
            unsafe {
                run_steps::<false>(own, &mut Call { threads: 1, deques: &[], ..*call }, &Member::alone(), &mut |_| {})
            };
        }
    })
}

/// # Safety
/// As for `run_steps`.
#[inline(never)]
unsafe fn run_loop<const GROUPS: bool>(
    steps: &[Step],
    counter: usize,
    length: usize,
    call: &Call,
    member: &Member,
    after: &mut impl FnMut(usize),
) -> bool {
    let mut dims = [0; MAX_DIMS];
    dims[..call.dims.len()].copy_from_slice(unsafe { &*call.dims });
    (1..=length).all(|iteration| {
        dims[counter] = iteration;
        unsafe { run_steps::<GROUPS>(steps, &mut Call { dims: &dims[..], iteration, ..*call }, member, after) }
    })
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;
    use crate::dispatch::{Dispatch, Routine};
    use crate::simd::Vector;

    struct Idle;

    impl Routine<Call> for Idle {
        unsafe fn run<V: Vector>(_: &Call) {}
    }

    #[test]
    #[should_panic = "the frame lacks a buffer"]
    fn a_frame_without_a_buffer_of_a_step_in_a_loop_is_refused() {
        const OPERANDS: &[Place] = &[Place { buffer: 1, offset: 0 }];
        const IDLE: Kernel = Kernel { code: Dispatch::of::<Idle>(), numbers: &[] };
        const BODY: &[Step] = &[Step::Launch { step: 0, kernel: &IDLE, operands: OPERANDS, barrier: true }];
        let program = Program {
            guarded: &[Step::Loop { counter: 0, length: |_| 1, steps: BODY, barrier: true }],
            ..Program::EMPTY
        };
        let frame = Frame { buffers: &[std::ptr::null_mut()], dims: &[], scratch: std::ptr::null_mut() };
        // SAFETY: the kernel touches nothing.
        unsafe { program.run(&frame, Isa::best(), &Pool::new(1)) };
    }
}
