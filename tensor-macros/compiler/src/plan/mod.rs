//! The plan: a tree of kernels over storages, with their dependencies. An emitter prints code from it.

mod print;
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
    /// The guards' values are known after this many tasks, none of which writes state.
    pub unguarded_tasks: usize,
    pub arena_bytes: usize,
}

/// A node of the tree. Once they are scheduled, siblings are sorted by phase.
#[derive(Debug)]
pub struct Task {
    pub work: Work,
    /// The siblings that must finish before it starts. Any order that respects them gives the same values, but the
    /// arena is shared by phase, so tasks of different phases may overlap in time only if they do not in memory.
    pub dependencies: Vec<usize>,
    /// Siblings of one phase may run at the same time. A loop has its phase to itself.
    pub phase: usize,
}

#[derive(Debug)]
pub enum Work {
    Step(Step),
    Loop(Loop),
}

/// Its body runs again and again, with the dimension `counter` at each value from 1 to `length`.
#[derive(Debug)]
pub struct Loop {
    pub counter: usize,
    pub length: Size,
    pub body: Vec<Task>,
}

/// One launch of a kernel.
#[derive(Debug)]
pub struct Step {
    /// Once steps are tiled, equal kernels are one allocation, so that what follows handles each once.
    pub kernel: Rc<Kernel>,
    /// An opaque kernel has none.
    pub tiling: Option<Tiling>,
    /// The storage behind each of the kernel's operands.
    pub operands: Vec<usize>,
    /// The lines of the user's source that were fused into it.
    pub lines: Vec<u32>,
}

impl Step {
    /// The storages that it writes.
    pub(crate) fn written(&self) -> impl Iterator<Item = usize> {
        self.kernel.written().map(|operand| self.operands[operand])
    }
}

impl Task {
    /// Visits its steps in order, however deep they lie.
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
