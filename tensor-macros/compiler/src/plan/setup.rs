//! The tasks that compute a plan's tables. They come first, and run only when what they read has changed.

use super::{Plan, Task, Work};
use crate::HashMap;
use crate::graph::{Layout, Role};
use crate::kernel::Uses;
use tensor_abi::FIRST_COUNTER;

/// What the tables follow from, as sets.
pub(crate) struct Sources {
    pub buffers: u64,
    pub dims: u64,
}

impl Plan {
    /// Puts the tasks of `setup` first. Both plans are in order, and their first `shared` storages are the same.
    pub(crate) fn after(mut self, mut setup: Plan, shared: usize) -> Plan {
        let shift = self.storages.len() - shared;
        let renumber = |storage: &mut usize| *storage += if *storage < shared { 0 } else { shift };
        for mut storage in setup.storages.drain(shared..) {
            storage.name.insert_str(0, "setup.");
            if let Layout::Within { storage: outer, .. } = &mut storage.layout {
                renumber(outer);
            }
            self.storages.push(storage);
        }
        let mut writers = HashMap::default();
        for (number, task) in setup.tasks.iter_mut().enumerate() {
            task.for_each_step_mut(&mut |step| {
                step.operands.iter_mut().for_each(renumber);
                writers.extend(step.written().map(|storage| (storage, number)));
            });
        }
        let (count, phases) = (setup.tasks.len(), setup.tasks.last().map_or(0, |last| last.phase + 1));
        let writers =
            Vec::from_iter((0..self.storages.len()).map(|storage| writers.get(&self.outermost(storage)).copied()));
        for task in &mut self.tasks {
            let mut dependencies = Vec::from_iter(task.dependencies.iter().map(|other| other + count));
            task.for_each_step(&mut |step| dependencies.extend(step.operands.iter().filter_map(|&at| writers[at])));
            dependencies.sort_unstable();
            dependencies.dedup();
            (task.dependencies, task.phase) = (dependencies, task.phase + phases);
        }
        self.tasks.splice(..0, setup.tasks);
        Plan { setup_tasks: count, unguarded_tasks: count + self.unguarded_tasks, ..self }
    }

    pub(crate) fn sources_of_tables(&self) -> Sources {
        let mut sources = Sources { buffers: 0, dims: 0 };
        self.add_sources(&self.tasks[..self.setup_tasks], &mut sources);
        sources
    }

    fn add_sources(&self, tasks: &[Task], sources: &mut Sources) {
        for task in tasks {
            let uses = match &task.work {
                Work::Step(step) => {
                    let read = step.operands.iter().map(|&storage| &self.storages[self.outermost(storage)]);
                    read.filter(|storage| storage.role == Role::State)
                        .for_each(|own| sources.buffers |= 1 << own.buffer);
                    Uses::of(&step.kernel)
                }
                Work::Loop(inner) => {
                    self.add_sources(&inner.body, sources);
                    Uses::of_sizes([&inner.length])
                }
            };
            uses.dims.range(..FIRST_COUNTER).for_each(|dim| sources.dims |= 1 << dim);
        }
    }
}
