//! Orders tasks into phases. Threads synchronise between phases, and nowhere else.

use super::horizontal::merge_small_steps;
use crate::graph::{Role, Storage, written_before_guards};
use crate::plan::{Plan, Task, Work};
use crate::target::Target;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A kernel with temporaries up to this size runs as early as it can, where it needs no barrier of
/// its own. Larger ones keep the program's order, so that their results are not held for long.
const SMALL_BYTES: usize = 1024;

/// Gives each task its phase. With `fuses`, small steps that end up in one phase are merged.
pub(crate) fn order(plan: &mut Plan, target: &Target, fuses: bool) {
    order_siblings(&mut plan.tasks, &plan.storages, target, fuses);
    let is_early = written_before_guards(&plan.storages, &plan.guards);
    let computes_a_guard =
        |task: &&Task| matches!(&task.work, Work::Step(step) if step.written().any(|storage| is_early[storage]));
    let last_guard = plan.tasks.iter().rfind(computes_a_guard);
    plan.unguarded_tasks = last_guard.map_or(0, |last| plan.tasks.partition_point(|task| task.phase <= last.phase));
}

fn order_siblings(tasks: &mut Vec<Task>, storages: &[Storage], target: &Target, fuses: bool) {
    for task in tasks.iter_mut() {
        if let Work::Loop(inner) = &mut task.work {
            order_siblings(&mut inner.body, storages, target, fuses);
        }
    }
    let is_serial = Vec::from_iter(tasks.iter().map(|task| is_a_serial_loop(task, target)));
    assign_phases(tasks, storages, &is_serial);
    if fuses {
        delay_last_writes(tasks, storages);
    }
    sort_by_phase(tasks, &is_serial);
    if fuses {
        merge_small_steps(tasks, target.fusion);
    }
}

/// Whether threads would gain little by sharing the steps of this loop, as with a small recurrent layer.
fn is_a_serial_loop(task: &Task, target: &Target) -> bool {
    let (Work::Loop(inner), Some(most)) = (&task.work, target.serial_iteration) else { return false };
    let work = inner.body.iter().try_fold(0, |sum: i64, task| match &task.work {
        Work::Step(step) => Some(sum.saturating_add(step.kernel.work().bound())),
        Work::Loop(_) => None,
    });
    work.is_some_and(|work| work <= most)
}

/// This is list scheduling, with the program's order as the priority. Where there are several serial loops, each waits
/// until nothing else can run, so that it may have company.
fn assign_phases(tasks: &mut [Task], storages: &[Storage], is_serial: &[bool]) {
    let are_several = is_serial.iter().filter(|&&is_serial| is_serial).count() > 1;
    let priority = |number: usize| Reverse((are_several && is_serial[number], number));
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (number, task) in tasks.iter().enumerate() {
        task.dependencies.iter().for_each(|&other| dependents[other].push(number));
    }
    let mut waiting_for: Vec<usize> = tasks.iter().map(|task| task.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&number| waiting_for[number] == 0).map(priority).collect();
    let mut current_phase = 0;
    while let Some(Reverse((has_waited, first))) = ready.pop() {
        let company = if has_waited { std::mem::take(&mut ready) } else { BinaryHeap::new() };
        let together = Vec::from_iter(company.into_iter().map(|Reverse((_, number))| number).chain([first]));
        let dependencies = together.iter().flat_map(|&number| &tasks[number].dependencies);
        let mut phase = dependencies.map(|&other| tasks[other].phase + 1).max().unwrap_or(0);
        if !is_small(&tasks[first].work, storages) {
            current_phase = current_phase.max(phase);
            phase = current_phase;
        }
        for number in together {
            tasks[number].phase = phase;
            for &dependent in &dependents[number] {
                waiting_for[dependent] -= 1;
                if waiting_for[dependent] == 0 {
                    ready.push(priority(dependent));
                }
            }
        }
    }
    assert!(waiting_for.iter().all(|&count| count == 0), "fusion made a cycle");
}

/// A step that only sets scalars of state, and that nothing waits for, moves to the last phase, where such steps merge.
fn delay_last_writes(tasks: &mut [Task], storages: &[Storage]) {
    let (last, mut is_awaited) = (tasks.iter().map(|task| task.phase).max().unwrap_or(0), vec![false; tasks.len()]);
    tasks.iter().flat_map(|task| &task.dependencies).for_each(|&other| is_awaited[other] = true);
    let is_scalar_state = |&storage: &usize| {
        storages[storage].shape.is_empty() && matches!(storages[storage].role, Role::State | Role::Scalar)
    };
    for (task, is_awaited) in tasks.iter_mut().zip(is_awaited) {
        if !is_awaited && matches!(&task.work, Work::Step(step) if step.operands.iter().all(is_scalar_state) ) {
            task.phase = last;
        }
    }
}

fn is_small(work: &Work, storages: &[Storage]) -> bool {
    let Work::Step(step) = work else { return false };
    let temporaries =
        step.written().map(|storage| &storages[storage]).filter(|storage| storage.role == Role::Temporary);
    temporaries.map(Storage::bytes).sum::<usize>() <= SMALL_BYTES
}

/// A loop gets a phase of its own, after the steps that were beside it. Only serial loops stay together.
fn sort_by_phase(tasks: &mut Vec<Task>, is_serial: &[bool]) {
    let class = |number: usize, task: &Task| (task.phase, task.is_a_loop(), is_serial[number]);
    let mut sorted: Vec<(usize, Task)> = tasks.drain(..).enumerate().collect();
    sorted.sort_by_key(|(number, task)| class(*number, task));
    let mut positions = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(position, &(number, _))| positions[number] = position);
    let mut open_class = None;
    for (number, mut task) in sorted {
        let shares = open_class == Some(class(number, &task));
        open_class = (!task.is_a_loop() || is_serial[number]).then_some(class(number, &task));
        task.phase = tasks.last().map_or(0, |last| last.phase + usize::from(!shares));
        task.dependencies.iter_mut().for_each(|other| *other = positions[*other]);
        task.dependencies.sort_unstable();
        tasks.push(task);
    }
}
