//! Verifies a finished plan.

use super::{addresses, hazards};
use crate::graph::{Requirement, Role};
use crate::plan::{Lifetime, Plan, Task, Work};
use tensor_abi::ARENA;

/// Checks what the generated code's safety and its results rest on, in calls that meet the `requirements`:
///
/// - tasks follow their dependencies, and two tasks that share memory which either writes are ordered by them;
/// - every address lies inside its operand, and storages that are alive together do not overlap;
/// - temporaries are written before they are read, and state waits for the guards.
pub fn plan(plan: &Plan, requirements: &[Requirement]) -> Result<(), String> {
    let checked = check_order(&plan.tasks)
        .and_then(|()| hazards::check(plan))
        .and_then(|()| check_roles(plan))
        .and_then(|()| check_offsets(plan))
        .and_then(|()| addresses::check(plan, requirements));
    checked.map_err(|fault| format!("{fault} in\n{plan:#}"))
}

fn check_order(tasks: &[Task]) -> Result<(), String> {
    for (number, task) in tasks.iter().enumerate() {
        if let Some(other) = task.dependencies.iter().find(|&&other| tasks[other].phase >= task.phase) {
            return Err(format!("#{number} does not wait for #{other}"));
        }

        let must_follow = |before: &Task| before.phase + usize::from(before.is_a_loop() != task.is_a_loop());
        if tasks[..number].last().is_some_and(|before| task.phase < must_follow(before)) {
            return Err(format!("#{number} is out of order"));
        }
        if let Work::Loop(inner) = &task.work {
            check_order(&inner.body)?;
        }
    }
    Ok(())
}

fn check_roles(plan: &Plan) -> Result<(), String> {
    let (mut is_written, mut fault) = (vec![false; plan.storages.len()], None);
    for (number, task) in plan.tasks.iter().enumerate() {
        let is_guarded = number >= plan.unguarded_tasks;
        task.for_each_step(&mut |step| {
            let written: Vec<usize> = step.kernel.written().collect();
            for (operand, &storage) in step.operands.iter().enumerate() {
                let (whole, writes) = (plan.outermost(storage), written.contains(&operand));
                let what = match plan.storages[whole].role {
                    Role::Input | Role::Scalar if writes => "is read-only",
                    Role::Table if writes && number >= plan.setup_tasks => "is written in every call",
                    Role::State if writes && !is_guarded => "is written before the guards",
                    Role::Intermediate if writes && is_guarded && !plan.guards.is_empty() => {
                        "is written after the guards"
                    }
                    Role::Temporary | Role::Output | Role::Intermediate | Role::Table
                        if !is_written[whole] && (!writes || step.kernel.updates(operand)) =>
                    {
                        "is read before it is written"
                    }
                    _ => continue,
                };
                fault.get_or_insert_with(|| format!("{} {what}", plan.storages[storage].name));
            }
            step.written().for_each(|storage| is_written[plan.outermost(storage)] = true);
        });
        if number + 1 == plan.unguarded_tasks && plan.guards.iter().any(|guard| !is_written[guard.storage]) {
            fault.get_or_insert("a guard is tested before it is computed".into());
        }
    }
    fault.map_or(Ok(()), Err)
}

fn check_offsets(plan: &Plan) -> Result<(), String> {
    let (name, start) = (|storage: usize| &plan.storages[storage].name, |storage: usize| plan.storages[storage].offset);
    let is_fixed = |&storage: &usize| {
        let role = plan.storages[storage].role;
        plan.outermost(storage) == storage
            && plan.storages[storage].bytes() > 0
            && (plan.storages[storage].buffer != ARENA || matches!(role, Role::Intermediate | Role::Table))
    };
    let mut fixed: Vec<usize> = (0..plan.storages.len()).filter(is_fixed).collect();
    fixed.sort_unstable_by_key(|&storage| (plan.storages[storage].buffer, start(storage)));
    let end = |storage: usize| start(storage) + plan.storages[storage].bytes();
    for &[one, next] in fixed.array_windows() {
        if plan.storages[one].buffer == plan.storages[next].buffer && end(one) > start(next) {
            return Err(format!("{} overlaps {}", name(one), name(next)));
        }
    }

    let kept = fixed.iter().rfind(|&&storage| plan.storages[storage].buffer == ARENA).map_or(0, |&last| end(last));
    // Temporaries come in order of their first phase, so each can collide only with those that are still alive.
    let mut alive: Vec<Lifetime> = Vec::new();
    for born in plan.lifetimes() {
        if start(born.storage) < kept || start(born.storage) + born.bytes > plan.arena_bytes {
            return Err(format!("{} lies outside its part of the arena", name(born.storage)));
        }
        alive.retain(|other| other.last >= born.first);
        let precedes = |one: &Lifetime, other: &Lifetime| start(one.storage) + one.bytes <= start(other.storage);
        if let Some(other) = alive.iter().find(|other| !precedes(other, &born) && !precedes(&born, other)) {
            return Err(format!("{} overlaps {}", name(born.storage), name(other.storage)));
        }
        alive.push(born);
    }
    Ok(())
}
