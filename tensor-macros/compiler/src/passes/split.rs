//! Splits long sums: split-K for matmuls, several tables for scatters, and two levels or more for reductions.

use crate::graph::layout::PANEL;
use crate::graph::{DType, Function, Graph, Movement, Node, Op, Reduction, ScatterMode, Value, Window};
use crate::size::Size;
use crate::target::{SplitReduction, SplitScatter, Target};
use tensor_abi::MAX_RANK;

pub(super) fn matmul(graph: &mut Graph, lhs: Value, rhs: Value, target: &Target) -> Value {
    let whole = graph.batched_matmul(lhs, rhs);
    let Some(piece) = (target.split_k)(graph, lhs, rhs) else { return whole };
    let (shape, k) = (graph[whole].shape.clone(), graph[lhs].shape[graph[lhs].shape.len() - 1].clone());
    let with_pieces = |shape: &[Size]| [&[k.quotient_up(piece)], shape].concat();
    let repeat = |graph: &mut Graph, x: Value| graph.expand(x, &with_pieces(&graph[x].shape));
    let inputs = vec![graph.beneath_im2col(lhs, repeat), repeat(graph, rhs)];
    let (op, dtype) = (Op::SplitKMatmul { piece }, graph[whole].dtype);
    let partials = graph.push(Node { op, inputs, shape: with_pieces(&shape), dtype });
    let sum = graph.reduce(Reduction::Sum, partials, &[0]);
    graph.reshape(sum, &shape)
}

/// The same scatter of sums into several tables, one after another along `axis`, which are then added to `base`.
pub(super) fn scatter(
    graph: &mut Graph,
    [base, indices, source]: [Value; 3],
    axis: usize,
    rule: SplitScatter,
) -> Option<Value> {
    let (mut shape, length) = (graph[base].shape.clone(), graph[indices].shape[axis].clone());
    let count = (length.bound() / rule.piece).min(rule.most_partials / Size::product(&shape).bound());
    // Few positions meet in a row of a large table.
    if count < 2 || shape.len() == MAX_RANK || length.bound() < 4 * shape[axis].bound() {
        return None;
    }
    // Indices that repeat along the other axes still do.
    let distinct = if graph[indices].op == Op::Move(Movement::Expand) { graph[indices].inputs[0] } else { indices };
    let along = Vec::from_iter((0..shape.len()).map(|other| if other == axis { length.clone() } else { Size::ONE }));
    let (positions, piece) = (graph.iota(&length), (length.bound() + count - 1) / count);
    let positions = graph.reshape(positions, &along);
    let [piece, rows, last] =
        [piece.into(), shape[axis].clone(), &shape[axis] - 1].map(|size| graph.size(&size, DType::U32));
    let mut apply = |function, inputs: [Value; 2]| graph.broadcast(function, &inputs).expect("indices broadcast");
    let table = apply(Function::Quotient, [positions, piece]);
    let parts = [apply(Function::Mul, [table, rows]), apply(Function::Minimum, [distinct, last])];
    let moved = apply(Function::Add, parts);
    shape[axis] = &shape[axis] * count;
    let indices = graph.expand(moved, &graph[indices].shape.clone());
    let zeros = graph.constant(0.0, &shape, graph[base].dtype);
    let zeros = graph.copy(zeros);
    let tables = graph.scatter(ScatterMode::Add, [zeros, indices, source], axis);
    let whole = graph[base].shape.clone();
    let apart = graph.reshape(tables, &[&whole[..axis], &[count.into()], &whole[axis..]].concat());
    let sum = graph.reduce(Reduction::Sum, apart, &[axis]);
    let sum = graph.reshape(sum, &whole);
    Some(graph.apply(Function::Add, &[base, sum]))
}

pub(super) fn reduce(graph: &mut Graph, reduction: Reduction, x: Value, axes: &[usize], target: &Target) -> Value {
    let shape = graph[x].shape.clone();
    let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis].bound()).product::<i64>();
    let is_along_rows = shape[axes[axes.len() - 1] + 1..].iter().all(|size| size.is(1));
    let SplitReduction { longest_whole, few_results, longest_of_few, piece } =
        if is_along_rows { target.split_along_rows } else { target.split_across_rows };
    let results = count(&Vec::from_iter((0..shape.len()).filter(|axis| !axes.contains(axis))));
    if count(axes) <= if results < few_results { longest_of_few } else { longest_whole } {
        return graph.reduce(reduction, x, axes);
    }
    // The first level reduces the innermost axes that fit within `piece`, and runs of the next axis.
    let whole = (1..=axes.len()).find(|&whole| count(&axes[whole..]) <= piece).expect("one element fits");
    let (axis, inner) = (axes[whole - 1], &axes[whole..]);
    if count(inner) * 2 > piece {
        let partial = graph.reduce(reduction, x, inner);
        return reduce(graph, reduction, partial, &axes[..whole], target);
    }

    let (length, most) = (&shape[axis], piece / count(inner));
    let divides = |&run: &i64| length.remainder(&run.into()).is(0);
    let runs = || (most.max(4) / 2..=most).rev();
    let whole_vectors = |run: &i64| run % PANEL == 0 || axis + 1 < shape.len();
    let run = runs().filter(whole_vectors).find(divides).unwrap_or(most);
    let pieces = length.quotient_up(run);
    let padded = match divides(&run) {
        true => x,
        false => {
            let filler = reduction.identity(graph[x].dtype);
            graph.pad(x, Window::new(axis, Size::ZERO, 1), &(&pieces * run), filler)
        }
    };
    let cut = graph.reshape(padded, &[&shape[..axis], &[pieces.clone(), run.into()], &shape[axis + 1..]].concat());
    let partial = graph.reduce(reduction, cut, &axes[whole - 1..].iter().map(|axis| axis + 1).collect::<Vec<_>>());
    let mut partial_shape = graph[partial].shape.clone();
    partial_shape.remove(axis + 1);
    let partial = graph.reshape(partial, &partial_shape);
    reduce(graph, reduction, partial, &axes[..whole], target)
}
