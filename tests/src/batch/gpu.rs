//! As `cpu`, for a device that compiles each program itself.

use super::number;
use super::runner::buffer_count;
use std::cell::RefCell;
use std::path::Path;
use tensor_compiler::emit::cuda::{Counts, program};
use tensor_compiler::graph::Graph;
use tensor_compiler::plan::Plan;
use tensor_compiler::size::Size;
use tensor_compiler::target::{CUDA, Target};
use tensor_core::__private::generated::{Guard, Place, Program, cuda};

pub const TARGET: &Target = &CUDA;

thread_local! {
    /// A guard's limit is a plain function, which cannot hold a size, so it reads the call's from here.
    static LIMITS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Batch(());

impl Batch {
    pub fn add(&mut self, _: &str, _: &Plan) {}

    pub fn build(self, _: &Path) -> Result<(), String> {
        Ok(())
    }
}

pub fn load(_: &Path, _: &str, graph: &Graph, plan: &Plan) -> (Program, Option<&'static cuda::Program>) {
    fn limit<const GUARD: usize>(_: &[usize]) -> u64 {
        LIMITS.with_borrow(|limits| limits[GUARD] as u64)
    }
    macro_rules! limits {
        ($($guard:literal)*) => { [$(limit::<$guard>),*] };
    }
    let limits = limits![0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47];
    let guards = plan.guards.iter().enumerate().map(|(number, guard)| {
        let storage = &plan.storages[guard.storage];
        Guard { value: Place { buffer: storage.buffer, offset: storage.offset }, limit: limits[number] }
    });
    let printed = program(plan, Counts { buffers: buffer_count(graph), dims: 2 });
    let (lengths, positions) = printed.lengths();
    // Kernels skip the iterations beyond a call's length by themselves, so the bound serves as the length.
    let at_its_bound =
        |length: &Size| cuda::Length { bound: length.bound() as usize, is_fixed: true, at: |_| usize::MAX };
    let lengths = lengths.into_iter().map(at_its_bound).collect::<Vec<_>>().leak();
    let launches = printed.launches.into_iter().map(|own| cuda::Launch {
        step: own.step,
        kernel: own.kernel,
        blocks: own.blocks,
        phase: own.phase,
        places: own.places.leak(),
    });
    let loops = printed
        .loops
        .into_iter()
        .zip(positions)
        .map(|(repeated, length)| cuda::Loop { launches: repeated.launches, length });
    let cuda = cuda::Program {
        source: printed.source.leak(),
        arena_bytes: plan.arena_bytes,
        kernels: printed.kernels,
        launches: launches.collect::<Vec<_>>().leak(),
        loops: loops.collect::<Vec<_>>().leak(),
        lengths,
    };
    (Program { guards: guards.collect::<Vec<_>>().leak(), ..Program::EMPTY }, Some(Box::leak(Box::new(cuda))))
}

/// Comes before each call.
pub fn prepare(plan: &Plan, dims: &[usize]) {
    LIMITS.set(plan.guards.iter().map(|guard| number(&guard.limit, dims) as usize).collect());
}
