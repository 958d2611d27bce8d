//! Gives each temporary an offset in one arena. Two share memory only if no phase has both alive.

use crate::graph::Role;
use crate::plan::{Lifetime, Plan};
use std::cmp::Reverse;
use tensor_abi::ALIGNMENT;

/// Places the largest temporaries first, each in the lowest gap that is free for its whole lifetime.
pub(crate) fn assign_offsets(plan: &mut Plan, reuses: bool) {
    // What `#[inspect]` keeps comes first, so that the host finds it in the same place on every target. Tables follow.
    for kept in plan.storages.iter_mut().filter(|storage| matches!(storage.role, Role::Intermediate | Role::Table)) {
        kept.offset = plan.arena_bytes;
        plan.arena_bytes += kept.bytes().next_multiple_of(ALIGNMENT);
    }
    let (first_free, mut lifetimes) = (plan.arena_bytes, plan.lifetimes());
    lifetimes.sort_by_key(|lifetime| Reverse(lifetime.bytes));
    let mut placed: Vec<(usize, Lifetime)> = Vec::new();
    for lifetime in lifetimes {
        let mut offset = first_free;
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
    for storage in 0..plan.storages.len() {
        let outer = &plan.storages[plan.outermost(storage)];
        (plan.storages[storage].buffer, plan.storages[storage].offset) = (outer.buffer, outer.offset);
    }
}
