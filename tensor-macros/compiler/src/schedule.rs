//! Orders kernels into phases. Threads meet between phases, and nowhere else.

use crate::HashMap;
use crate::fuse::Fused;
use crate::graph::{Role, written_before_guards};
use crate::plan::{Loop, Plan, Step};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A kernel with temporaries up to this size runs as early as it can, where it needs no barrier of
/// its own. Larger ones keep the program's order, so that their results are not held for long.
const SMALL_BYTES: usize = 1024;

pub(crate) fn schedule(Fused { storages, guards, mut steps, mut bodies, dependencies }: Fused) -> Plan {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (step, earlier) in dependencies.iter().enumerate() {
        earlier.iter().for_each(|&other| dependents[other].push(step));
    }
    let mut waiting_for: Vec<usize> = dependencies.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&step| waiting_for[step] == 0).map(Reverse).collect();
    let mut current_phase = 0;
    while let Some(Reverse(step)) = ready.pop() {
        // Otherwise it only waits for the pieces of a concatenation.
        let is_work = usize::from(steps[step].written().next().is_some() || bodies.contains_key(&step));
        let mut phase = dependencies[step].iter().map(|&other| steps[other].phase + is_work).max().unwrap_or(0);
        let temporaries = steps[step].written().map(|storage| &storages[storage]).filter(|s| s.role == Role::Temporary);
        if temporaries.map(|storage| storage.bytes()).sum::<usize>() > SMALL_BYTES || bodies.contains_key(&step) {
            current_phase = current_phase.max(phase);
            phase = current_phase;
        }
        steps[step].phase = phase;
        for &dependent in &dependents[step] {
            waiting_for[dependent] -= 1;
            if waiting_for[dependent] == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    assert!(waiting_for.iter().all(|&count| count == 0), "fusion made a cycle");

    let (steps, loops) = splice_bodies(steps, &mut bodies);
    let is_early = written_before_guards(&storages, &guards);
    let last_guard = steps.iter().rfind(|step| step.written().any(|storage| is_early[storage]));
    let unguarded_steps = last_guard.map_or(0, |last| steps.partition_point(|step| step.phase <= last.phase));
    Plan { storages, steps, loops, guards, unguarded_steps, arena_bytes: 0 }
}

/// Sorts the steps by phase. A loop's body gets phases of its own, after the steps that were beside it.
fn splice_bodies(steps: Vec<Step>, bodies: &mut HashMap<usize, Plan>) -> (Vec<Step>, Vec<Loop>) {
    let mut steps: Vec<(Step, Option<Plan>)> =
        steps.into_iter().enumerate().map(|(number, step)| (step, bodies.remove(&number))).collect();
    steps.retain(|(step, body)| {
        step.written().next().is_some() || body.as_ref().is_some_and(|body| !body.steps.is_empty())
    });
    steps.sort_by_key(|(step, body)| (step.phase, body.is_some()));
    let (mut spliced, mut loops, mut shared): (Vec<Step>, _, _) = (Vec::new(), Vec::new(), None);
    for (step, body) in steps {
        let next =
            spliced.last().map_or(0, |last| last.phase + usize::from(shared != Some(step.phase) || body.is_some()));
        shared = body.is_none().then_some(step.phase);
        let Some(body) = body else {
            spliced.push(Step { phase: next, ..step });
            continue;
        };
        spliced.extend(body.steps.into_iter().map(|inner| Step { phase: next + inner.phase, ..inner }));
        loops.extend(
            body.loops
                .into_iter()
                .map(|inner| Loop { phases: next + inner.phases.start..next + inner.phases.end, ..inner }),
        );
    }
    (spliced, loops)
}
