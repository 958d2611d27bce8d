//! Splits off what follows from weights and sizes alone, such as a window, rotary angles or a folded norm.
//!
//! A setup graph writes each such value to a table, which the workspace keeps, and the call's own graph loads it.

use super::roots::roots;
use crate::graph::{Graph, Movement, Node, Op, Role, Storage, Value};
use crate::size::Size;
use crate::target::Tables;
use crate::{HashMap, passes};
use std::ops::RangeInclusive;

/// A value that takes up to this many operations for each element is as quick to compute as to load.
const CHEAP: usize = 8;
/// A value that fusion would inline gets a table only if it has so many elements. More would leave the caches.
const INLINED_ELEMENTS: RangeInclusive<i64> = 16..=1 << 18;

pub(crate) struct Split {
    pub setup: Graph,
    pub call: Graph,
}

/// Both graphs are legal, as `graph` is, and have the same storages.
pub(crate) fn split(graph: &Graph, limits: Tables) -> Option<Split> {
    let chosen = choose(graph, limits);
    if chosen.is_empty() {
        return None;
    }
    let mut setup = graph.clone();
    (setup.writes, setup.guards) = (Vec::new(), Vec::new());
    let mut tables = HashMap::default();
    for (number, &value) in chosen.iter().rev().enumerate() {
        let Node { shape, dtype, .. } = graph[value].clone();
        let table = setup.add_storage(Storage::new(format!("table{number}"), Role::Table, shape, dtype));
        setup.writes.push((table, value));
        tables.insert(value, table);
    }
    let mut call = graph.rebuild_over(setup.storages.clone(), |call, mut node, value| {
        if let Some(&table) = tables.get(&value) {
            return call.load(table);
        }
        for (position, before) in graph[value].inputs.iter().enumerate() {
            if tables.contains_key(before) && is_stored_by(&node.op, position) {
                node.inputs[position] = call.copy(node.inputs[position]);
            }
        }
        call.push(node)
    });
    for (position, (_, before)) in graph.writes.iter().enumerate().filter(|(_, write)| tables.contains_key(&write.1)) {
        call.provenance = graph.provenance_of(*before);
        call.writes[position].1 = call.copy(call.writes[position].1);
    }
    passes::make_writes_storable(&mut setup);
    Some(Split { setup: setup.rebuild(Graph::push), call: call.rebuild(Graph::push) })
}

/// How the part of the graph that runs in each call uses a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    /// It must be written to a particular place, so a table would save its computing but not its kernel.
    Stored,
    Read,
}

/// The values that get tables, from the last to the first.
fn choose(graph: &Graph, limits: Tables) -> Vec<Value> {
    let costs = steady_costs(graph);
    if graph.values().all(|value| costs[value.0].is_none() || graph[value].inputs.is_empty()) {
        return Vec::new();
    }
    let (has_a_kernel, mut uses) = (roots(graph, true), vec![Use::None; graph.node_count()]);
    graph.writes.iter().for_each(|(_, value)| uses[value.0] = Use::Stored);
    let (mut chosen, mut room) = (Vec::new(), limits.most_bytes);
    for value in graph.values().rev() {
        let (node, usage) = (&graph[value], uses[value.0]);
        if usage == Use::None {
            continue;
        }
        let is_stored_as_it_is = matches!(node.op, Op::Move(_) | Op::Im2col { .. } | Op::Constant(_) | Op::Scan(_));
        if let Some(cost) = costs[value.0].filter(|_| !is_stored_as_it_is) {
            let elements = Size::product(&node.shape).bound();
            let repays = match usage {
                Use::Stored => cost > CHEAP && node.op != Op::Copy,
                _ => has_a_kernel[value.0] || (cost > CHEAP && INLINED_ELEMENTS.contains(&elements)),
            };
            let bytes = elements.saturating_mul(node.dtype.bytes() as i64);
            if repays && bytes <= room.min(limits.most_bytes_of_one) {
                room -= bytes;
                chosen.push(value);
                continue;
            }
        }
        for (position, input) in node.inputs.iter().enumerate() {
            let usage = if is_stored_by(&node.op, position) { Use::Stored } else { Use::Read };
            uses[input.0] = uses[input.0].max(usage);
        }
    }
    chosen
}

/// Whether the input at `position` is computed straight into the memory of the result.
fn is_stored_by(op: &Op, position: usize) -> bool {
    match op {
        Op::Concat(_) => true,
        Op::Scatter(..) => position == 0,
        Op::Scan(scan) => position < scan.carries,
        _ => false,
    }
}

/// For each value that follows from weights and sizes alone, the operations for each of its elements.
fn steady_costs(graph: &Graph) -> Vec<Option<usize>> {
    // The run time's set of buffers has 64 bits.
    let mut is_steady = Vec::from_iter(graph.storages.iter().map(|storage| storage.is_steady && storage.buffer < 64));
    graph.writes.iter().for_each(|&(storage, _)| is_steady[storage] = false);
    let mut costs: Vec<Option<usize>> = Vec::with_capacity(graph.node_count());
    for node in graph.values().map(|value| &graph[value]) {
        let inputs = node.inputs.iter().try_fold(0usize, |sum, input| Some(sum.saturating_add(costs[input.0]?)));
        let cost = match &node.op {
            // A table of a narrow weight's floats would undo its saving.
            Op::Load(storage) => (is_steady[*storage] && graph.storages[*storage].dtype == node.dtype).then_some(0),
            Op::Dequantize(_) => None,
            _ if node.dtype != node.dtype.loaded() || calls_a_routine(&node.op) => None,
            Op::Move(Movement::Expand) => inputs.map(|_| 0),
            Op::Apply(function) => inputs.map(|cost| cost.saturating_add(function.cost())),
            op if op.is_whole() => inputs.map(|_| usize::MAX),
            _ => inputs,
        };
        costs.push(cost);
    }
    costs
}

/// A routine may be the user's own code, which need not give the same result twice.
fn calls_a_routine(op: &Op) -> bool {
    match op {
        Op::Scan(scan) => scan.body.values().any(|value| calls_a_routine(&scan.body[value].op)),
        op => matches!(op, Op::Opaque(_)),
    }
}
