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
    order_siblings(&mut plan.tasks, &plan.storages, fuses.then_some(target));
    let is_early = written_before_guards(&plan.storages, &plan.guards);
    let computes_a_guard =
        |task: &&Task| matches!(&task.work, Work::Step(step) if step.written().any(|storage| is_early[storage]));
    let last_guard = plan.tasks.iter().rfind(computes_a_guard);
    plan.unguarded_tasks = last_guard.map_or(0, |last| plan.tasks.partition_point(|task| task.phase <= last.phase));
}

fn order_siblings(tasks: &mut Vec<Task>, storages: &[Storage], merging_for: Option<&Target>) {
    for task in tasks.iter_mut() {
        if let Work::Loop(inner) = &mut task.work {
            order_siblings(&mut inner.body, storages, merging_for);
        }
    }
    assign_phases(tasks, storages);
    if merging_for.is_some() {
        delay_last_writes(tasks, storages);
    }
    sort_by_phase(tasks);
    if let Some(target) = merging_for {
        merge_small_steps(tasks, target.fusion);
    }
}

/// This is list scheduling, with the program's order as the priority.
fn assign_phases(tasks: &mut [Task], storages: &[Storage]) {
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (number, task) in tasks.iter().enumerate() {
        task.dependencies.iter().for_each(|&other| dependents[other].push(number));
    }
    let mut waiting_for: Vec<usize> = tasks.iter().map(|task| task.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&number| waiting_for[number] == 0).map(Reverse).collect();
    let mut current_phase = 0;
    while let Some(Reverse(number)) = ready.pop() {
        let mut phase = tasks[number].dependencies.iter().map(|&other| tasks[other].phase + 1).max().unwrap_or(0);
        if !is_small(&tasks[number].work, storages) {
            current_phase = current_phase.max(phase);
            phase = current_phase;
        }
        tasks[number].phase = phase;
        for &dependent in &dependents[number] {
            waiting_for[dependent] -= 1;
            if waiting_for[dependent] == 0 {
                ready.push(Reverse(dependent));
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

/// A loop gets a phase of its own, after the steps that were beside it.
fn sort_by_phase(tasks: &mut Vec<Task>) {
    let is_a_loop = |task: &Task| matches!(task.work, Work::Loop(_));
    let mut sorted: Vec<(usize, Task)> = tasks.drain(..).enumerate().collect();
    sorted.sort_by_key(|(_, task)| (task.phase, is_a_loop(task)));
    let mut positions = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(position, &(number, _))| positions[number] = position);
    let mut open_phase = None;
    for (_, mut task) in sorted {
        let shares = !is_a_loop(&task) && open_phase == Some(task.phase);
        open_phase = (!is_a_loop(&task)).then_some(task.phase);
        task.phase = tasks.last().map_or(0, |last| last.phase + usize::from(!shares));
        task.dependencies.iter_mut().for_each(|other| *other = positions[*other]);
        task.dependencies.sort_unstable();
        tasks.push(task);
    }
}
