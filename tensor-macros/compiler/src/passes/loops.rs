//! Packs a loop's weights, moves copies and casts that never change out of it, and drops its unused inputs and stacks.

use super::simplify::simplify;
use crate::HashSet;
use crate::graph::layout::PANEL;
use crate::graph::{DType, Graph, Layout, Node, Op, Role, Scan, Storage, Value};
use crate::kernel::views::{as_matrix, layout_of, stored_type};
use crate::target::Target;
use std::rc::Rc;

/// The loop's body, whose storages say how the sequences and constants among `inputs` lie in memory.
pub(super) fn typed_body(graph: &Graph, scan: &Scan, inputs: &[Value]) -> Graph {
    let mut body = scan.body.clone();
    for (position, &input) in inputs.iter().enumerate().skip(scan.carries) {
        let (storage, layout) = (&mut body.storages[position], layout_of(graph, input));
        let is_read_in_place = matches!(graph[input].op, Op::Load(_))
            && (scan.constant_storages().contains(&position) || *layout == Layout::RowMajor);
        (storage.dtype, storage.layout) = match is_read_in_place {
            true => (stored_type(graph, input), layout.clone()),
            false => (graph[input].dtype, Layout::RowMajor),
        };
        if !scan.constant_storages().contains(&position) {
            storage.role = Role::LoopView;
        }
    }
    body
}

/// Inner loops come first, so that a copy hoisted from one can be hoisted from the enclosing loop too.
pub(super) fn optimize_loops(old: Graph, target: &Target) -> Graph {
    if !old.values().any(|value| matches!(old[value].op, Op::Scan(_))) {
        return old;
    }
    let result = |value: Value| {
        if let Op::Result(position) = old[value].op { Some((old[value].inputs[0], position)) } else { None }
    };
    let read: HashSet<(Value, usize)> = old.values().filter_map(result).collect();
    simplify(&old.rebuild_from(|graph, node, value| {
        let Op::Scan(scan) = &node.op else { return graph.push(node) };
        let mut body = typed_body(graph, scan, &node.inputs);
        let is_read = |storage: usize| read.contains(&(value, storage - scan.sequences - scan.constants));
        body.writes.retain(|&(storage, _)| storage < scan.carries || is_read(storage));
        let mut body = optimize_loops(body, target);
        if let Some(most_rows) = target.packs_loop_weights_above {
            body = pack_weights(&body, scan, most_rows);
        }
        let (body, copies) = hoist_copies(graph, &body, scan, &node.inputs);
        let (scan, inputs) = renumbered(&simplify(&body), scan, &node.inputs, &copies);
        graph.tuple(Op::Scan(Rc::new(scan)), inputs)
    }))
}

/// The constant of the loop that `view` is a chain of movements of, perhaps after rounding.
fn constant_behind(body: &Graph, scan: &Scan, mut view: Value) -> Option<usize> {
    while matches!(body[view].op, Op::Move(_)) || body[view].narrows() {
        view = body[view].inputs[0];
    }
    if let Op::Load(storage) = body[view].op {
        scan.constant_storages().contains(&storage).then_some(storage)
    } else {
        None
    }
}

/// Packs each weight into panels with a copy, which `hoist_copies` moves out. Otherwise every iteration would pack it.
fn pack_weights(body: &Graph, scan: &Scan, most_rows: i64) -> Graph {
    body.rebuild(|body, mut node| {
        if let (Op::Matmul, [m, n]) = (&node.op, &node.shape[..])
            && m.bound() > most_rows
            && n.remainder(&PANEL.into()).is(0)
            && constant_behind(body, scan, node.inputs[1]).is_some()
            && !is_packed(body, node.inputs[1])
        {
            let shape = body[node.inputs[1]].shape.clone();
            let cut = body.reshape(node.inputs[1], &[shape[0].clone(), n.quotient(&PANEL.into()), PANEL.into()]);
            let panels = body.permute(cut, &[1, 0, 2]);
            let copy = body.copy(panels);
            let restored = body.permute(copy, &[1, 0, 2]);
            node.inputs[1] = body.reshape(restored, &shape);
        }
        body.push(node)
    })
}

/// Whether a right operand would gain nothing from a packed copy. A narrow type would only get wider.
fn is_packed(graph: &Graph, matrix: Value) -> bool {
    as_matrix(graph, matrix, 0).is_some_and(|view| {
        stored_type(graph, matrix) != DType::F32 || (view.columns.element.is(1) && view.rows.element.is(PANEL))
    })
}

/// Moves the body's copies of constants to `outer`. The body reads them from new storages, after all its others.
fn hoist_copies(outer: &mut Graph, old: &Graph, scan: &Scan, inputs: &[Value]) -> (Graph, Vec<Value>) {
    fn outside(outer: &mut Graph, body: &Graph, inputs: &[Value], view: Value) -> Value {
        if let Op::Load(storage) = body[view].op {
            return outer.cast(inputs[storage], body[view].dtype);
        }
        let inputs = vec![outside(outer, body, inputs, body[view].inputs[0])];
        outer.push(Node { inputs, ..body[view].clone() })
    }
    let (provenance, mut copies) = (outer.provenance, Vec::new());
    let body = old.rebuild_from(|body, node, value| {
        let is_copy = node.op == Op::Copy || node.narrows();
        if !is_copy || constant_behind(old, scan, old[value].inputs[0]).is_none() {
            return body.push(node);
        }
        outer.provenance = body.provenance;
        copies.push(outside(outer, old, inputs, value));
        let name = format!("part{}", body.storages.len());
        let storage = body.add_storage(Storage::new(name, Role::Input, node.shape.clone(), node.dtype));
        body.push(Node { op: Op::Load(storage), inputs: Vec::new(), ..node })
    });
    outer.provenance = provenance;
    (body, copies)
}

/// The loop with `copies` among its constants, and without the inputs that `body` never loads. Also gives its inputs.
pub(super) fn renumbered(body: &Graph, scan: &Scan, inputs: &[Value], copies: &[Value]) -> (Scan, Vec<Value>) {
    let loaded = |value: Value| if let Op::Load(storage) = body[value].op { Some(storage) } else { None };
    let loaded: HashSet<usize> = body.values().filter_map(loaded).collect();
    let given = inputs.iter().copied().enumerate().chain((scan.stacks().end..).zip(copies.iter().copied()));
    let (mut order, inputs): (Vec<usize>, Vec<Value>) =
        given.filter(|(storage, _)| *storage < scan.carries || loaded.contains(storage)).unzip();
    let sequences =
        order.iter().filter(|storage| (scan.carries..scan.carries + scan.sequences).contains(storage)).count();
    let constants = order.len() - scan.carries - sequences;
    order.extend(scan.stacks());

    let number = |storage: usize| order.iter().position(|&kept| kept == storage).expect("a used storage is kept");
    let storages = order.iter().map(|&storage| body.storages[storage].clone()).collect();
    let mut body = body.rebuild_over(storages, |body, node, _| match node.op {
        Op::Load(storage) => body.push(Node { op: Op::Load(number(storage)), ..node }),
        _ => body.push(node),
    });
    body.writes.iter_mut().for_each(|write| write.0 = number(write.0));
    (Scan { body, sequences, constants, length: scan.length.clone(), kept_matmuls: Vec::new(), ..*scan }, inputs)
}
