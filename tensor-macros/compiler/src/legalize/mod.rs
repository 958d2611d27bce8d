//! Rewrites a graph into forms that kernels compute well: no very long sums, operands that can be
//! read through strides, and copies of what must be written in a particular place.

mod pieces;
#[cfg(test)]
mod tests;

use crate::HashMap;
use crate::graph::{Function, Graph, Movement, Node, Op, Role, Scan, Value};
use crate::layout::{Layout, PANEL};
use crate::size::Size;
use crate::strides::{is_legal_left, is_legal_right, is_legal_rows, layout_of};

pub(crate) fn legalize(old: &Graph) -> Graph {
    let mut uses = vec![0; old.node_count()];
    let inputs = old.values().flat_map(|value| &old[value].inputs);
    inputs.chain(old.writes.iter().map(|write| &write.1)).for_each(|input| uses[input.0] += 1);
    let mut legalizer = Legalizer { old, uses, copies: HashMap::default() };
    let mut graph = old.rebuild_from(|graph, mut node, value| {
        match &node.op {
            Op::Reduce(reduction, axes) => return pieces::reduce(graph, *reduction, node.inputs[0], axes),
            Op::Matmul => return legalizer.product(graph, &node),
            Op::Concat(_) => legalizer.concat(graph, &mut node.inputs, value),
            Op::Attend(..) => legalizer.attention(graph, &mut node.inputs),
            Op::Scan(scan) => legalizer.scan(graph, &mut node.inputs, scan),
            Op::Scatter(axis, _) => legalizer.scatter(graph, &mut node.inputs, value, *axis),
            _ => {}
        }
        graph.push(node)
    });
    make_writes_storable(&mut graph);
    graph.rebuild(Graph::push)
}

/// Its methods change a node's `inputs`, which are in the new graph. `value` is that node in the old one.
struct Legalizer<'a> {
    old: &'a Graph,
    /// How many nodes and writes use each old value.
    uses: Vec<usize>,
    /// The copies that are only read, by their source and shape.
    copies: HashMap<(Value, Vec<Size>), Value>,
}

impl Legalizer<'_> {
    fn product(&mut self, graph: &mut Graph, node: &Node) -> Value {
        let [mut lhs, mut rhs] = [node.inputs[0], node.inputs[1]];
        let (_, [rows, columns]) = node.shape.split_last_chunk().expect("a product has rows and columns");
        let is_matrix = !matches!(graph[lhs].op, Op::Patches { .. });
        // With nothing to sum, it fuses as any multiplication does.
        if is_matrix && graph[rhs].shape[node.shape.len() - 2].is(1) {
            let factors = [lhs, rhs].map(|factor| graph.expand(factor, &node.shape));
            return graph.apply(Function::Mul, &factors);
        }
        // Lanes run along the columns, so one column is computed as one row.
        if is_matrix && columns.is(1) && rows.bound() >= PANEL {
            (lhs, rhs) = (graph.transpose(rhs), graph.transpose(lhs));
        }
        if !is_legal_left(graph, lhs) {
            lhs = graph.beneath_patches(lhs, |graph, lhs| self.strided_copy(graph, lhs));
        }
        if !is_legal_right(graph, rhs) {
            rhs = self.strided_copy(graph, rhs);
        }
        let product = pieces::multiply(graph, lhs, rhs);
        graph.reshape(product, &node.shape)
    }

    fn concat(&self, graph: &mut Graph, inputs: &mut [Value], value: Value) {
        let old = self.old;
        for (piece, &before) in inputs.iter_mut().zip(&old[value].inputs) {
            // Attention writes through any strides, but to one place.
            let is_attended =
                matches!(old[before].inputs[..], [producer] if matches!(old[producer].op, Op::Attend(..)));
            if !is_attended || self.uses[before.0] > 1 {
                *piece = storable(graph, *piece);
            }
        }
    }

    fn attention(&mut self, graph: &mut Graph, inputs: &mut [Value]) {
        for operand in inputs {
            if graph[*operand].shape.len() == 4 && !is_legal_rows(graph, *operand) {
                // A mask that is the same for all heads or queries is copied once.
                let Node { op, inputs, shape, .. } = graph[*operand].clone();
                let source = if op == Op::Move(Movement::Expand) { inputs[0] } else { *operand };
                let rows = [&graph[source].shape[..3], &shape[3..]].concat();
                let copy = self.shared_copy(graph, source, rows);
                *operand = graph.expand(copy, &shape);
            }
        }
    }

    fn scan(&mut self, graph: &mut Graph, inputs: &mut [Value], scan: &Scan) {
        let (carries, read) = inputs.split_at_mut(scan.carries);
        carries.iter_mut().for_each(|carry| *carry = graph.copy(*carry));
        for (position, input) in read.iter_mut().enumerate() {
            let is_plain = position >= scan.sequences || *layout_of(graph, *input) == Layout::RowMajor;
            if !is_plain || matches!(graph[*input].op, Op::Move(_)) {
                *input = self.shared_copy(graph, *input, graph[*input].shape.clone());
            }
        }
    }

    fn scatter(&self, graph: &mut Graph, inputs: &mut [Value], value: Value, axis: usize) {
        let (old, base) = (self.old, self.old[value].inputs[0]);
        let appends = matches!(old[base].op, Op::Load(storage)
            if old.storages[storage].role == Role::Cache && self.uses[base.0] == 1 && old.writes.contains(&(storage, value)));
        if !appends {
            inputs[0] = graph.copy(inputs[0]);
        }
        // The sums are made in turn only where their place can change along the axis.
        let (_, index) = graph.viewed(inputs[1], Size::point(&graph[inputs[1]].shape));
        if index.iter().all(|at| at.axes() & 1 << axis == 0) {
            inputs[1] = graph.copy(inputs[1]);
        }
    }

    /// Strides can transpose and repeat, so the copy is made beneath those, where a gradient can share it.
    fn strided_copy(&mut self, graph: &mut Graph, operand: Value) -> Value {
        let node = graph[operand].clone();
        if let Op::Move(Movement::Permute(_) | Movement::Expand) = node.op {
            let inputs = vec![self.strided_copy(graph, node.inputs[0])];
            return graph.push(Node { inputs, ..node });
        }
        self.shared_copy(graph, operand, node.shape)
    }

    /// A copy of `source`, broadcast to `shape`.
    fn shared_copy(&mut self, graph: &mut Graph, source: Value, shape: Vec<Size>) -> Value {
        *self.copies.entry((source, shape)).or_insert_with_key(|(_, shape)| {
            let whole = graph.expand(source, shape);
            graph.copy(whole)
        })
    }
}

fn make_writes_storable(graph: &mut Graph) {
    for position in 0..graph.writes.len() {
        let (storage, value) = graph.writes[position];
        graph.line = graph.line_of(value);
        let is_in_place =
            matches!(graph[value].op, Op::Scatter(..)) && graph[graph[value].inputs[0]].op == Op::Load(storage);
        if !is_in_place {
            graph.writes[position].1 = storable(graph, value);
        }
    }
}

/// Only a value that one kernel computes can be stored wherever it is wanted. Others get a copy.
fn storable(graph: &mut Graph, value: Value) -> Value {
    let op = &graph[value].op;
    if matches!(op, Op::Load(_) | Op::Move(_)) || op.is_assembled() { graph.copy(value) } else { value }
}
