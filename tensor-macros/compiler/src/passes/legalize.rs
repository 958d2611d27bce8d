//! Rewrites a graph into forms that kernels compute well: no very long sums, operands that can be
//! read through strides, and copies of what must be written in a particular place.

use super::split;
use crate::HashMap;
use crate::graph::layout::PANEL;
use crate::graph::{DType, Function, Graph, Layout, Movement, Node, Op, Reduction, Role, Scan, ScatterMode, Value};
use crate::kernel::views::{
    Element, as_matrix, is_consecutive, is_dense, is_legal_lhs, is_legal_rhs, is_legal_view, layout_of, stored_type,
};
use crate::size::Size;
use crate::target::Target;
use tensor_abi::suits_dot_products;

pub(super) fn legalize(old: &Graph, target: &Target) -> Graph {
    let mut uses = vec![0; old.node_count()];
    let inputs = old.values().flat_map(|value| &old[value].inputs);
    inputs.chain(old.writes.iter().map(|write| &write.1)).for_each(|input| uses[input.0] += 1);
    let mut legalizer = Legalizer { old, target, uses, copies: HashMap::default() };
    let mut graph = old.rebuild_from(|graph, mut node, value| {
        match &node.op {
            Op::Reduce(reduction, axes) => return split::reduce(graph, *reduction, node.inputs[0], axes, target),
            Op::Matmul => return legalizer.matmul(graph, &node),
            // The left operand may have become a broadcast.
            Op::QuantizedMatmul(_) if !is_dense(graph, node.inputs[0]) => {
                node.inputs[0] = graph.beneath_im2col(node.inputs[0], Graph::copy);
            }
            Op::Move(Movement::Expand) if gains_from_a_copy(graph, &node) => {
                node.inputs[0] = legalizer.shared_copy(graph, node.inputs[0], graph[node.inputs[0]].shape.clone());
            }
            Op::Concat(_) => legalizer.concat(graph, &mut node.inputs, value),
            Op::Opaque(opaque) => {
                legalizer.opaque(graph, &mut node.inputs);
                let rewritten = opaque.routine.rewrite(graph, &node.inputs, legalizer.uses[value.0], target.backend);
                return rewritten.unwrap_or_else(|| graph.push(node));
            }
            Op::Scan(scan) => legalizer.scan(graph, &mut node.inputs, scan),
            Op::Scatter(axis, ScatterMode::Add)
                if let (Some(rule), &[base, indices, source]) = (target.split_scatter, &node.inputs[..])
                    && let Some(sum) = split::scatter(graph, [base, indices, source], *axis, rule) =>
            {
                return sum;
            }
            Op::Scatter(axis, _) => scatter(graph, &mut node.inputs, *axis),
            _ => {}
        }
        graph.push(node)
    });
    make_writes_storable(&mut graph);
    graph.rebuild(Graph::push)
}

/// Each method rewrites a node's `inputs`, which are in the new graph. `value` is that node in the old graph.
struct Legalizer<'a> {
    old: &'a Graph,
    target: &'a Target,
    /// How many nodes and writes use each old value.
    uses: Vec<usize>,
    /// The read-only copies made so far, by their source and shape.
    copies: HashMap<(Value, Vec<Size>), Value>,
}

impl Legalizer<'_> {
    fn matmul(&mut self, graph: &mut Graph, node: &Node) -> Value {
        let [mut lhs, mut rhs] = [node.inputs[0], node.inputs[1]];
        let (_, [rows, columns]) = node.shape.split_last_chunk().expect("a matmul has rows and columns");
        let is_matrix = !matches!(graph[lhs].op, Op::Im2col { .. });
        // A matmul with a K of 1 is an elementwise multiplication, which fuses better.
        if is_matrix && graph[rhs].shape[node.shape.len() - 2].is(1) {
            let factors = [lhs, rhs].map(|factor| {
                let wide = graph.cast(factor, node.dtype);
                graph.expand(wide, &node.shape)
            });
            return graph.apply(Function::Mul, &factors);
        }
        let terms = [&node.shape[..], &graph[lhs].shape[node.shape.len() - 1..]].concat();
        if is_matrix && is_many_and_tiny(&terms) {
            return sum_of_products(graph, [lhs, rhs], node);
        }
        // Lanes run along the columns, so one column is computed as one row.
        let has_rows = is_matrix && rows.bound() >= PANEL;
        let is_dotted = has_rows && !columns.is(1) && self.gains_from_dot_products(graph, lhs, rhs);
        let is_transposed = is_dotted || (has_rows && (columns.is(1) || self.gains_from_transposing(graph, lhs, rhs)));
        if is_transposed {
            (lhs, rhs) = (graph.transpose(rhs), graph.transpose(lhs));
        }
        if is_dotted && !is_consecutive(graph, lhs, node.shape.len() - 1) {
            lhs = self.shared_copy(graph, lhs, graph[lhs].shape.clone());
        }
        let Target { lhs_types, rhs_types, .. } = *self.target;
        if !is_legal_lhs(graph, lhs, lhs_types) {
            lhs = graph.beneath_im2col(lhs, |graph, lhs| self.strided_copy(graph, lhs, lhs_types));
        }
        if !is_legal_rhs(graph, rhs, rhs_types) {
            rhs = self.strided_copy(graph, rhs, rhs_types);
        }
        let matmul = split::matmul(graph, lhs, rhs, self.target);
        let matmul = if is_transposed && !columns.is(1) { graph.transpose(matmul) } else { matmul };
        graph.reshape(matmul, &node.shape)
    }

    /// That is so for a long sum into few columns, if the rows of `lhs` lie side by side, as in a weight's gradient.
    fn gains_from_transposing(&self, graph: &Graph, lhs: Value, rhs: Value) -> bool {
        let Some(store) = self.target.transposed_store_terms else { return false };
        let [[m, k], [_, n]] = [lhs, rhs].map(|operand| matrix_bounds(graph, operand).map(|size| size as f64));
        let padded = |size: f64| (size / PANEL as f64).ceil() * PANEL as f64;
        n * padded(m) * (k + store as f64) < 0.9 * m * padded(n) * k
            && stored_type(graph, rhs) == DType::F32
            && as_matrix(graph, lhs, 0).is_some_and(|lhs| lhs.rows.element.is(1) && lhs.rows.is_even())
    }

    /// A few columns, as in a classifier's head, are best computed with lanes along K. The routine for a few rows does that.
    fn gains_from_dot_products(&self, graph: &Graph, lhs: Value, rhs: Value) -> bool {
        let [k, n] = matrix_bounds(graph, rhs);
        self.target.transposed_store_terms.is_some()
            && graph[lhs].shape.iter().rev().skip(2).all(|size| size.is(1))
            && suits_dot_products(n as usize, k as usize)
            && stored_type(graph, lhs) == DType::F32
            && as_matrix(graph, lhs, 0)
                .is_some_and(|lhs| lhs.columns.element.is(1) && lhs.columns.is_even() && lhs.rows.is_even())
    }

    fn concat(&self, graph: &mut Graph, inputs: &mut [Value], value: Value) {
        let old = self.old;
        for (piece, &before) in inputs.iter_mut().zip(&old[value].inputs) {
            // An opaque kernel can write through any strides, but only to one place.
            let is_opaque = matches!(old[before].inputs[..], [tuple] if matches!(old[tuple].op, Op::Opaque(_)));
            if !is_opaque || self.uses[before.0] > 1 {
                *piece = storable(graph, *piece);
            }
        }
    }

    fn opaque(&mut self, graph: &mut Graph, inputs: &mut [Value]) {
        for operand in inputs {
            if !is_legal_view(graph, *operand) {
                // An operand that repeats along its outer axes, as a mask does, is copied once.
                let Node { op, inputs, shape, .. } = graph[*operand].clone();
                let source = if op == Op::Move(Movement::Expand) { inputs[0] } else { *operand };
                let outer = shape.len().saturating_sub(1);
                let copy = self.shared_copy(graph, source, [&graph[source].shape[..outer], &shape[outer..]].concat());
                *operand = graph.expand(copy, &shape);
            }
        }
    }

    fn scan(&mut self, graph: &mut Graph, inputs: &mut [Value], scan: &Scan) {
        let (carries, read) = inputs.split_at_mut(scan.carries);
        carries.iter_mut().for_each(|carry| *carry = graph.copy(*carry));
        for (position, input) in read.iter_mut().enumerate() {
            let is_plain = position >= scan.sequences || *layout_of(graph, *input) == Layout::RowMajor;
            // A body addresses its inputs from their starts, and an outer loop's element moves with the iteration.
            let is_a_view = match graph[*input].op {
                Op::Load(storage) => graph.storages[storage].role == Role::LoopView,
                ref op => matches!(op, Op::Move(_)),
            };
            if !is_plain || is_a_view {
                *input = self.shared_copy(graph, *input, graph[*input].shape.clone());
            }
        }
    }

    /// Copies `operand` to one of `types`. Strides can transpose and repeat, so the copy is made beneath those
    /// movements, where a gradient can share it.
    fn strided_copy(&mut self, graph: &mut Graph, operand: Value, types: &[DType]) -> Value {
        let node = graph[operand].clone();
        if let Op::Move(Movement::Permute(_) | Movement::Expand) = node.op {
            let copy = self.strided_copy(graph, node.inputs[0], types);
            return graph.derive(node.op, copy, node.shape);
        }
        let readable =
            if types.contains(&node.dtype) { operand } else { graph.cast(operand, node.dtype.accumulator()) };
        self.shared_copy(graph, readable, node.shape)
    }

    /// A copy of `source`, broadcast to `shape`.
    fn shared_copy(&mut self, graph: &mut Graph, source: Value, shape: Vec<Size>) -> Value {
        *self.copies.entry((source, shape)).or_insert_with_key(|(_, shape)| {
            let whole = graph.expand(source, shape);
            graph.copy(whole)
        })
    }
}

fn matrix_bounds(graph: &Graph, operand: Value) -> [i64; 2] {
    graph[operand].shape.last_chunk().expect("an operand is a matrix").each_ref().map(Size::bound)
}

/// Whether `[.., M, N, K]` are many matmuls, each of which would take longer to start than to compute.
fn is_many_and_tiny(sizes: &[Size]) -> bool {
    let (batch, one) = sizes.split_at(sizes.len() - 3);
    Size::product(batch).bound() >= 64 && Size::product(one).bound() <= 128
}

fn sum_of_products(graph: &mut Graph, operands: [Value; 2], matmul: &Node) -> Value {
    let rank = matmul.shape.len();
    let factors = [(operands[0], rank), (operands[1], rank - 2)].map(|(operand, missing)| {
        let (wide, mut shape) = (graph.cast(operand, matmul.dtype), graph[operand].shape.clone());
        shape.insert(missing, Size::ONE);
        graph.reshape(wide, &shape)
    });
    let terms = graph.broadcast(Function::Mul, &factors).expect("the shapes broadcast");
    let sums = graph.reduce(Reduction::Sum, terms, &[rank - 1]);
    graph.reshape(sums, &matmul.shape)
}

/// Whether a broadcast repeats, many times over, rows that can only be read a lane at a time. The statistics of a
/// group, repeated for each of its channels, are such a row.
fn gains_from_a_copy(graph: &Graph, broadcast: &Node) -> bool {
    fn is_uneven(graph: &Graph, value: Value, depth: usize) -> bool {
        let Node { op, inputs, shape, .. } = &graph[value];
        match (op, shape.iter().rposition(|size| !size.is(1))) {
            (Op::Apply(_), _) => depth > 0 && inputs.iter().any(|&input| is_uneven(graph, input, depth - 1)),
            (Op::Move(_), Some(axis)) => {
                let Element { base, address, .. } = Element::of(graph, value, Size::point(shape));
                match graph[base].op {
                    Op::Load(_) => false,
                    _ => address.stride(axis).is_none() || (depth > 0 && is_uneven(graph, base, depth - 1)),
                }
            }
            _ => false,
        }
    }
    let source = broadcast.inputs[0];
    Size::product(&broadcast.shape).bound() >= 16 * Size::product(&graph[source].shape).bound()
        && broadcast.shape.last() == graph[source].shape.last()
        && is_uneven(graph, source, 4)
}

fn scatter(graph: &mut Graph, inputs: &mut [Value], axis: usize) {
    inputs[0] = graph.copy(inputs[0]);
    // A kernel runs serially along the axis only if the indices vary along it, so repeated indices are copied out.
    let (_, index) = graph.viewed(inputs[1], Size::point(&graph[inputs[1]].shape));
    if !graph[inputs[1]].shape[axis].is(1) && index.iter().all(|at| at.axes() & 1 << axis == 0) {
        inputs[1] = graph.copy(inputs[1]);
    }
}

pub(crate) fn make_writes_storable(graph: &mut Graph) {
    for position in 0..graph.writes.len() {
        let value = graph.writes[position].1;
        graph.provenance = graph.provenance_of(value);
        graph.writes[position].1 = storable(graph, value);
    }
}

/// Only a value that one kernel computes can be stored wherever it is wanted. Others get a copy.
fn storable(graph: &mut Graph, value: Value) -> Value {
    let op = &graph[value].op;
    if matches!(op, Op::Load(_) | Op::Move(_)) || op.is_assembled() { graph.copy(value) } else { value }
}
