//! The plan: a tree of kernels over storages, with their dependencies. An emitter prints code from it.

mod print;
mod setup;
mod timeline;

pub use timeline::{Lifetime, Placed, PlacedLoop, Timeline};

use crate::graph::{Guard, Layout, Storage};
use crate::kernel::{Kernel, Tiling};
use crate::size::Size;
use std::rc::Rc;

#[derive(Debug)]
pub struct Plan {
    pub storages: Vec<Storage>,
    pub tasks: Vec<Task>,
    pub guards: Vec<Guard>,
    /// So many of the first tasks compute the tables, which later calls find again.
    pub setup_tasks: usize,
    /// The guards' values are known after this many tasks, none of which writes state.
    pub unguarded_tasks: usize,
    pub arena_bytes: usize,
}

/// A node of the plan's tree. After scheduling, siblings are sorted by phase.
#[derive(Debug)]
pub struct Task {
    pub work: Work,
    /// The siblings that must finish before this task starts. Any order that respects them gives
    /// the same values. The arena is shared by phase, though, so tasks of different phases may
    /// overlap in time only if their memory does not.
    pub dependencies: Vec<usize>,
    /// Siblings of one phase may run at the same time. A loop shares its phase only with other loops, and
    /// each of those then runs on one thread.
    pub phase: usize,
}

#[derive(Debug)]
pub enum Work {
    Step(Step),
    Loop(Loop),
}

/// A loop, whose body runs with the dimension `counter` at each value from 1 to `length`.
#[derive(Debug)]
pub struct Loop {
    pub counter: usize,
    pub length: Size,
    pub body: Vec<Task>,
}

/// One launch of a kernel.
#[derive(Debug)]
pub struct Step {
    /// After tiling, steps with equal kernels share one allocation, so that later passes handle each kernel once.
    pub kernel: Rc<Kernel>,
    /// An opaque kernel has no tiling.
    pub tiling: Option<Tiling>,
    /// The storage behind each of the kernel's operands.
    pub operands: Vec<usize>,
    /// The lines of the user's source that were fused into this step.
    pub lines: Vec<u32>,
}

impl Step {
    /// The storages that the step writes.
    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        self.kernel.written().map(|operand| self.operands[operand])
    }
}

impl Task {
    pub(crate) fn is_a_loop(&self) -> bool {
        matches!(self.work, Work::Loop(_))
    }

    /// Visits the task's steps in order, including those in nested loops.
    pub(crate) fn for_each_step<'a>(&'a self, visit: &mut dyn FnMut(&'a Step)) {
        match &self.work {
            Work::Step(step) => visit(step),
            Work::Loop(inner) => inner.body.iter().for_each(|task| task.for_each_step(visit)),
        }
    }

    pub(crate) fn for_each_step_mut(&mut self, visit: &mut dyn FnMut(&mut Step)) {
        match &mut self.work {
            Work::Step(step) => visit(step),
            Work::Loop(inner) => inner.body.iter_mut().for_each(|task| task.for_each_step_mut(visit)),
        }
    }
}

impl Plan {
    /// The storage that `storage` is a part of, or itself.
    pub(crate) fn outermost(&self, mut storage: usize) -> usize {
        while let Layout::Within { storage: outer, .. } = self.storages[storage].layout {
            storage = outer;
        }
        storage
    }
}
