//! Gives each temporary an offset in one arena. Two share memory only if no phase has both alive.

use crate::graph::Role;
use crate::layout::Layout;
use crate::plan::{Loop, Plan};
use std::cmp::Reverse;

/// Temporaries start on cache lines.
const ALIGNMENT: usize = 64;

/// A temporary, and the first and last phases that touch it.
pub(crate) struct Lifetime {
    pub storage: usize,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

/// Places the largest first, each in the lowest gap that is free for all its life.
pub(crate) fn place_temporaries(plan: &mut Plan, reuses: bool) {
    let mut lifetimes = lifetimes(plan);
    lifetimes.sort_by_key(|lifetime| Reverse(lifetime.bytes));
    let mut placed: Vec<(usize, Lifetime)> = Vec::new();
    for lifetime in lifetimes {
        let mut offset = 0;
        for (start, other) in &placed {
            if *start >= offset + lifetime.bytes {
                break;
            }
            if !reuses || (other.first <= lifetime.last && lifetime.first <= other.last) {
                offset = offset.max(start + other.bytes);
            }
        }
        plan.storages[lifetime.storage].offset = offset;
        plan.arena_bytes = plan.arena_bytes.max(offset + lifetime.bytes);
        placed.insert(placed.partition_point(|(start, _)| *start <= offset), (offset, lifetime));
    }
    for kept in plan.storages.iter_mut().filter(|storage| storage.role == Role::Intermediate) {
        kept.offset = plan.arena_bytes;
        plan.arena_bytes += kept.bytes().next_multiple_of(ALIGNMENT);
    }
    for storage in 0..plan.storages.len() {
        let outer = &plan.storages[outermost(plan, storage)];
        (plan.storages[storage].buffer, plan.storages[storage].offset) = (outer.buffer, outer.offset);
    }
}

/// The most bytes that one phase has alive. No placement needs fewer.
pub fn live_bytes(plan: &Plan) -> usize {
    let mut changes: Vec<(usize, isize)> = Vec::new();
    for Lifetime { bytes, first, last, .. } in lifetimes(plan) {
        changes.extend([(first, bytes as isize), (last + 1, -(bytes as isize))]);
    }
    changes.sort_unstable();
    let totals = changes.iter().scan(0, |alive, (_, change)| {
        *alive += change;
        Some(*alive as usize)
    });
    totals.max().unwrap_or(0)
}

pub(crate) fn outermost(plan: &Plan, storage: usize) -> usize {
    if let Layout::Within { storage, .. } = plan.storages[storage].layout { outermost(plan, storage) } else { storage }
}

/// In order of birth.
pub(crate) fn lifetimes(plan: &Plan) -> Vec<Lifetime> {
    let mut lifetimes: Vec<Lifetime> = Vec::new();
    let mut positions = vec![None; plan.storages.len()];
    for step in &plan.steps {
        let storages = step.operands.iter().map(|&storage| outermost(plan, storage));
        for storage in storages.filter(|&storage| plan.storages[storage].role == Role::Temporary) {
            let position = *positions[storage].get_or_insert_with(|| {
                let bytes = plan.storages[storage].bytes().next_multiple_of(ALIGNMENT);
                lifetimes.push(Lifetime { storage, bytes, first: step.phase, last: step.phase });
                lifetimes.len() - 1
            });
            lifetimes[position].last = step.phase;
        }
    }
    // What enters or leaves a loop is needed in every turn.
    for Loop { phases, .. } in plan.loops.iter().rev() {
        for own in lifetimes.iter_mut().filter(|own| phases.contains(&own.first) != phases.contains(&own.last)) {
            (own.first, own.last) = (own.first.min(phases.start), own.last.max(phases.end - 1));
        }
    }
    lifetimes.sort_by_key(|own| own.first);
    lifetimes
}
