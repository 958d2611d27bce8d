//! Chooses the kernel that performs each write.

use super::group::Groups;
use crate::HashMap;
use crate::graph::{Op, Role, Value};
use std::collections::BTreeSet;

/// For each written value, the storages that its kernel stores it in.
pub(super) type Written = HashMap<Value, Vec<usize>>;

/// State is overwritten only after the guards and after every read of its old contents. Where the computing kernel
/// cannot wait that long, the value goes to a temporary and a later kernel copies it. A scatter that writes in place
/// has been ordered already.
pub(super) fn commit_writes(all: &mut Groups) -> Written {
    let owner = |all: &Groups, value: Value| all.owners[value.0].expect("a written value is a root");
    let (mut writes, guards) = (all.graph.writes.clone(), all.guards());
    writes.retain(|&(_, value)| all.graph.overwritten_by(all.graph.base(value)).is_none());
    let mut readers = vec![BTreeSet::new(); all.graph.storages.len()];
    for (number, group) in all.groups.iter().enumerate() {
        for &source in &group.sources {
            if let Op::Load(storage) = all.graph[source].op {
                readers[storage].insert(number);
            }
        }
    }

    let mut written = Written::default();
    for (storage, mut value) in writes {
        if let role @ (Role::State | Role::Cache) = all.graph.storages[storage].role {
            let guards = if role == Role::State { &guards } else { &BTreeSet::new() };
            let (group, earlier) = (owner(all, value), &readers[storage] | guards);
            if guards.contains(&group)
                || !reads_only_in_place(all, group, storage, value)
                || !all.can_follow(group, &earlier)
            {
                value = all.copy(value);
            }
            all.follow(owner(all, value), earlier);
        }
        written.entry(value).or_default().push(storage);
    }
    written
}

/// Whether `group` reads each element of `storage` only at the point that computes its new value.
fn reads_only_in_place(all: &Groups, group: usize, storage: usize, value: Value) -> bool {
    let draft = &all.groups[group].draft;
    let is_old = |source: Value| all.graph[source].op == Op::Load(storage);
    let multiplied = if draft.is_matmul() { &all.graph[draft.first()].inputs[..] } else { &[] };
    let written = &draft.member(value).expect("a root is in its group").index;
    draft.reads().all(|(source, index)| !is_old(*source) || index == written)
        && !draft.looked_up.iter().any(|&indices| is_old(indices))
        && !multiplied.iter().any(|&operand| is_old(all.graph.base(operand)))
}
