//! Compiles a case with a tile and a split-K that the sweep chooses, in place of the cost model's.

use super::cases::{Case, Setting};
use std::cell::Cell;
use tensor_compiler::graph::Graph;
use tensor_compiler::kernel::{Blocks, Kernel, Tiling};
use tensor_compiler::plan::{Plan, Step, Task, Work};
use tensor_compiler::target::cuda::matmul::{COSTS, Problem, TILES, TileShape, problem};
use tensor_compiler::target::{CUDA, Target};
use tensor_compiler::{Options, compile_with};

#[derive(Clone, Copy)]
pub struct Variant {
    pub whole: Problem,
    /// It equals `whole` if K is not split.
    pub split: Problem,
    pub tile: TileShape,
}

// A target's functions capture nothing, so these carry their arguments and their finding.
thread_local! {
    static CHOSEN: Cell<Option<Variant>> = const { Cell::new(None) };
    static LAST_PROBLEM: Cell<Option<Problem>> = const { Cell::new(None) };
}

const FORCED: Target = Target { split_k: |_, _, _| CHOSEN.get().and_then(Variant::piece), tile, ..CUDA };

fn tile(kernel: &Kernel) -> Option<Tiling> {
    match (kernel, (CUDA.tile)(kernel)) {
        (Kernel::Matmul(matmul, epilogue), Some(Tiling::Blocks(blocks))) => {
            let problem = problem(matmul, epilogue);
            LAST_PROBLEM.set(Some(problem));
            let tile = CHOSEN.get().map_or(blocks.tile, |variant| Some(problem.tile(variant.tile)));
            Some(Tiling::Blocks(Blocks { tile, ..blocks }))
        }
        (_, tiling) => tiling,
    }
}

impl Variant {
    pub fn all(case: &Case, graph: &Graph, setting: &Setting) -> Vec<Variant> {
        CHOSEN.set(None);
        compile_with(graph, &FORCED, Options::FOR_USERS);
        let whole = LAST_PROBLEM.take().expect("a case has a matmul");
        let mut splits =
            Vec::from_iter(case.splits.iter().map(|&count| whole.split(count)).chain([COSTS.best_split(whole)]));
        splits.sort_by_key(|split| split.k);
        splits.dedup_by_key(|split| split.k);
        let tiles = || TILES.into_iter().step_by(setting.tile_step);
        splits.into_iter().flat_map(|split| tiles().map(move |tile| Variant { whole, split, tile })).collect()
    }

    pub fn name(self) -> String {
        format!("{} x {}, K in {}", self.tile.rows, self.tile.columns, self.split.batches / self.whole.batches)
    }

    /// Its plan, with all of its kernels so many times in turn.
    pub fn plan(self, graph: &Graph, repeats: usize) -> Plan {
        CHOSEN.set(Some(self));
        let mut plan = compile_with(graph, &FORCED, Options::FOR_USERS);
        let kernels = 1 + usize::from(self.piece().is_some());
        assert_eq!(plan.tasks.len(), kernels, "the cost model does not cover all of this plan:\n{plan:#}");
        let planned = LAST_PROBLEM.take().expect("a case has a matmul");
        assert_eq!([planned.batches, planned.k], [self.split.batches, self.split.k], "K is not split as asked");

        let repeated = (0..repeats).flat_map(|_| &plan.tasks).enumerate().map(|(phase, task)| {
            let Work::Step(Step { kernel, tiling, operands, lines }) = &task.work else {
                unreachable!("a case has no loop")
            };
            let step =
                Step { kernel: kernel.clone(), tiling: *tiling, operands: operands.clone(), lines: lines.clone() };
            Task { work: Work::Step(step), dependencies: Vec::from_iter(phase.checked_sub(1)), phase }
        });
        plan.tasks = repeated.collect();
        plan
    }

    fn piece(self) -> Option<i64> {
        (self.split.k < self.whole.k).then_some(self.split.k)
    }
}
