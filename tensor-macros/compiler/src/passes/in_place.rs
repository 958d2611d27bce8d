//! Lets scatters into a buffer or a cache write it where it lies, so that they cost only the part that they change.
//!
//! Legalization gives each scatter a copy of its base. This drops the copies along a chain of scatters that leads from a
//! storage's load to its write. What is computed from old contents and used after a scatter is stored before it instead.

use crate::graph::{Graph, Layout, Movement, Op, Role, Value};
use crate::size::Size;
use crate::{HashMap, HashSet};

pub(super) fn scatter_in_place(graph: Graph) -> Graph {
    // State waits for the guards, and which values those need depends on the caches that are written in place.
    [Role::Cache, Role::State].into_iter().fold(graph, |graph, role| {
        let writes = graph.writes.iter().filter(|(storage, _)| graph.storages[*storage].role == role);
        let mut chains: Vec<Chain> = writes.filter_map(|&(storage, value)| Chain::of(&graph, storage, value)).collect();
        if role == Role::State && !chains.is_empty() {
            let is_early = graph.before_guards();
            chains.retain(|chain| !is_early[chain.scatters[0].0]);
        }
        if chains.is_empty() { graph } else { rewritten(&graph, chains) }
    })
}

struct Chain {
    storage: usize,
    scatters: Vec<Value>,
    /// The copy of each scatter's base, and that of the result, which is written.
    copies: Vec<Value>,
}

impl Chain {
    fn of(graph: &Graph, storage: usize, written: Value) -> Option<Chain> {
        let (mut chain, mut copy) = (Chain { storage, scatters: Vec::new(), copies: Vec::new() }, written);
        while graph[copy].op == Op::Copy {
            chain.copies.push(copy);
            let mut source = graph[copy].inputs[0];
            while let Op::Move(Movement::Reshape) = graph[source].op {
                source = graph[source].inputs[0];
            }
            if graph[source].op == Op::Load(storage) {
                let is_dense = graph.storages[storage].layout == Layout::RowMajor;
                return (is_dense && !chain.scatters.is_empty()).then_some(chain);
            }
            let Op::Scatter(..) = graph[source].op else { break };
            chain.scatters.insert(0, source);
            copy = graph[source].inputs[0];
        }
        None
    }

    /// For each scatter, the values that a kernel would compute from the old contents when they are gone. Gives `None` if
    /// storing those costs as much as a copy of the whole.
    fn to_store_first(&self, graph: &Graph, users: &[Vec<Value>], loads: &[Value]) -> Option<Vec<Vec<Value>>> {
        let elements = |shape: &[Size]| Size::product(shape).bound();
        let (mut budget, mut stored) = (elements(&graph.storages[self.storage].shape), Vec::new());
        for (position, &scatter) in self.scatters.iter().enumerate() {
            let mut pending = if position == 0 { loads.to_vec() } else { vec![self.scatters[position - 1]] };
            let (mut seen, mut late) = (HashSet::default(), Vec::new());
            while let Some(value) = pending.pop() {
                let others = || users[value.0].iter().copied().filter(|user| !self.copies.contains(user));
                let is_inlined = |user: &Value| !graph[*user].op.is_whole() && graph[*user].op != Op::Copy;
                if others().any(|user| user >= scatter) {
                    budget -= elements(&graph[value].shape);
                    late.push(value);
                }
                pending.extend(others().filter(|user| *user < scatter && is_inlined(user) && seen.insert(*user)));
            }
            let is_implicit = |value: &Value| matches!(graph[*value].op, Op::Im2col { .. });
            if budget <= 0 || late.iter().any(|value| *value > scatter || is_implicit(value)) {
                return None;
            }
            stored.push(late);
        }
        Some(stored)
    }
}

fn rewritten(old: &Graph, chains: Vec<Chain>) -> Graph {
    let (mut users, mut loads) = (vec![Vec::new(); old.node_count()], vec![Vec::new(); old.storages.len()]);
    for value in old.values() {
        old[value].inputs.iter().for_each(|input| users[input.0].push(value));
        if let Op::Load(storage) = old[value].op {
            loads[storage].push(value);
        }
    }
    let (mut dropped, mut stored_before) = (HashSet::default(), HashMap::default());
    for chain in chains {
        if let Some(stored) = chain.to_store_first(old, &users, &loads[chain.storage]) {
            stored_before.extend(chain.scatters.into_iter().zip(stored));
            dropped.extend(chain.copies);
        }
    }

    // This gives what later nodes read for each old value.
    let mut renamed = vec![Value(usize::MAX); old.node_count()];
    old.rebuild_from(|graph, mut node, value| {
        if dropped.contains(&value) {
            renamed[value.0] = node.inputs[0];
            return node.inputs[0];
        }
        for stored in stored_before.get(&value).into_iter().flatten() {
            renamed[stored.0] = graph.copy(renamed[stored.0]);
        }
        node.inputs = old[value].inputs.iter().map(|input| renamed[input.0]).collect();
        renamed[value.0] = graph.push(node);
        renamed[value.0]
    })
}
