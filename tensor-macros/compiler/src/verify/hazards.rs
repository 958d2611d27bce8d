//! Finds races: accesses to the same memory, through any alias, that nothing puts in order.

use crate::graph::{Layout, Role};
use crate::kernel::{Access, Kernel};
use crate::plan::{Plan, Step, Task, Work};
use crate::size::Size;
use crate::{HashMap, HashSet};
use std::ops::Range;

/// One task's access to a storage, or to a part of one.
struct Touch {
    task: usize,
    storage: usize,
    writes: bool,
}

/// The earlier accesses to one outermost storage.
#[derive(Default)]
struct History {
    reads: Vec<Touch>,
    writes: Vec<Touch>,
}

struct Checker<'a> {
    plan: &'a Plan,
    /// For a storage that lies within a concatenation, the axis and its range along that axis at the bounds.
    pieces: Vec<Option<(usize, Range<i64>)>>,
}

pub(super) fn check(plan: &Plan) -> Result<(), String> {
    let at_bounds = |size: &Size| size.interval_for(&|dim| (dim.bound, dim.bound)).0;
    let pieces = plan.storages.iter().map(|piece| match &piece.layout {
        Layout::Within { axis, start, .. } if piece.role != Role::LoopView => {
            Some((*axis, at_bounds(start)..at_bounds(start) + at_bounds(piece.shape.get(*axis)?)))
        }
        _ => None,
    });
    Checker { plan, pieces: pieces.collect() }.check_siblings(&plan.tasks)
}

impl Checker<'_> {
    fn check_siblings(&self, tasks: &[Task]) -> Result<(), String> {
        let mut earlier: HashMap<usize, History> = HashMap::default();
        for (number, task) in tasks.iter().enumerate() {
            match &task.work {
                Work::Step(step) => self.check_step(step)?,
                Work::Loop(inner) => self.check_siblings(&inner.body)?,
            }
            let mut touches = Vec::new();
            task.for_each_step(&mut |step| {
                let written: Vec<usize> = step.written().collect();
                let touch = |&storage: &usize| Touch { task: number, storage, writes: written.contains(&storage) };
                touches.extend(step.operands.iter().map(touch));
            });
            for touch in touches {
                let History { reads, writes } = earlier.entry(self.plan.outermost(touch.storage)).or_default();
                let conflicts = |other: &&Touch| other.task != number && self.overlap(other.storage, touch.storage);
                let mut others = writes.iter().chain(if touch.writes { &reads[..] } else { &[] }).filter(conflicts);
                if let Some(other) = others.find(|other| !depends(tasks, number, other.task)) {
                    let name = &self.plan.storages[touch.storage].name;
                    return Err(format!("#{} and #{number} race for {name}", other.task));
                }
                if touch.writes { writes } else { reads }.push(touch);
            }
        }
        Ok(())
    }

    /// A kernel's points run in any order, so it may read what it writes only at the point that writes it.
    fn check_step(&self, step: &Step) -> Result<(), String> {
        for operand in step.kernel.written() {
            let storage = step.operands[operand];
            let (whole, name) = (self.plan.outermost(storage), &self.plan.storages[storage].name);
            let is_an_alias = |(position, &other): (usize, &usize)| {
                position != operand && self.plan.outermost(other) == whole && self.overlap(storage, other)
            };
            if step.operands.iter().enumerate().any(is_an_alias) {
                return Err(format!("a kernel writes {name} and has another name for it"));
            }
            if !reads_only_in_place(&step.kernel, operand) {
                return Err(format!("a kernel writes {name} and reads it at other points"));
            }
        }
        Ok(())
    }

    /// Whether two parts of one outermost storage overlap.
    fn overlap(&self, one: usize, other: usize) -> bool {
        match (&self.pieces[one], &self.pieces[other]) {
            (Some((axis, one)), Some((other_axis, other))) if axis == other_axis => {
                one.start < other.end && other.start < one.end
            }
            _ => true,
        }
    }
}

fn reads_only_in_place(kernel: &Kernel, operand: usize) -> bool {
    let nest = match kernel {
        Kernel::Opaque(call) => return call.views.inputs.iter().all(|view| view.operand != operand),
        Kernel::Matmul(matmul, _) if matmul.factors().any(|factor| factor == operand) => return false,
        Kernel::Loops(nest) | Kernel::Scatter(nest) | Kernel::Matmul(_, nest) => nest,
    };
    let is_overwritten = |load: &Access| nest.stores.iter().any(|store| store.in_place && store.to == *load);
    nest.loads().filter(|load| load.operand == operand).all(is_overwritten)
}

/// Whether a chain of dependencies leads from `later` to `earlier`.
fn depends(tasks: &[Task], later: usize, earlier: usize) -> bool {
    let (mut pending, mut seen) = (vec![later], HashSet::default());
    while let Some(next) = pending.pop() {
        let dependencies = &tasks[next].dependencies;
        if dependencies.binary_search(&earlier).is_ok() {
            return true;
        }
        pending.extend(dependencies.iter().filter(|&&other| other > earlier && seen.insert(other)));
    }
    false
}
