//! The first pass, and the first that knows the target. It gives weights their layouts, chooses the orientation of
//! gradients' matmuls, and drops what served only differentiation.

use crate::graph::{Graph, Movement, Op, Value};
use crate::kernel::views::as_matrix;
use crate::target::Target;

pub(super) fn specialize(traced: &Graph, target: &Target) -> Graph {
    let storages = traced.storages.iter().cloned().map(|mut storage| {
        storage.layout = storage.layout.on(target.backend, storage.shape.len());
        storage
    });
    traced.rebuild_over(storages.collect(), |graph, node, _| match node.op {
        Op::LayoutLike if lies_by_columns(graph, node.inputs[1]) => by_columns(graph, node.inputs[0]),
        Op::Detach | Op::CustomGradient | Op::Cotangent | Op::Defined | Op::LayoutLike | Op::Move(Movement::Alias) => {
            node.inputs[0]
        }
        _ => graph.push(node),
    })
}

/// Whether the elements of each column lie side by side.
fn lies_by_columns(graph: &Graph, matrix: Value) -> bool {
    as_matrix(graph, matrix, 0).is_some_and(|view| view.rows.element.is(1) && !view.columns.element.is(1))
}

/// Rewrites `a @ b` as the transpose of `b^T @ a^T`, so that its result lies column by column.
fn by_columns(graph: &mut Graph, matmul: Value) -> Value {
    let (Op::Matmul, &[lhs, rhs]) = (&graph[matmul].op, &graph[matmul].inputs[..]) else { return matmul };
    let [lhs, rhs] = [rhs, lhs].map(|operand| graph.transpose(operand));
    let transposed = graph.batched_matmul(lhs, rhs);
    graph.transpose(transposed)
}
