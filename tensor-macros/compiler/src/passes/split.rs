//! Splits long sums: split-K for matmuls, and two levels or more for reductions.

use crate::graph::layout::PANEL;
use crate::graph::{Graph, Node, Op, Reduction, Value, Window};
use crate::size::Size;
use crate::target::{SplitK, SplitReduction, Target};

/// Uses split-K for a long sum into few results, such as a small weight's gradient, which would
/// leave most threads idle.
pub(super) fn matmul(graph: &mut Graph, lhs: Value, rhs: Value, rule: SplitK) -> Value {
    let whole = graph.batched_matmul(lhs, rhs);
    let (shape, k) = (graph[whole].shape.clone(), graph[lhs].shape[graph[lhs].shape.len() - 1].clone());
    let most =
        (k.bound() / rule.shortest_piece).min(rule.most_partials / Size::product(&shape).bound()).min(rule.most_pieces);
    if most < rule.fewest_pieces {
        return whole;
    }
    // A split is best made of whole images, or else of bands of rows, since their windows share the most pixels.
    let units = match &graph[lhs].op {
        Op::Im2col { axes, is_transposed: true } => {
            let width = &axes[1].output_size;
            vec![&axes[0].output_size * width, width * rule.image_rows, width.clone()]
        }
        // Whole panels of channels keep all of a convolution's algorithms open.
        Op::Im2col { axes, .. } => vec![(axes[0].kernel_size * axes[1].kernel_size * PANEL).into()],
        _ => Vec::new(),
    };
    let unit = units.iter().filter_map(Size::as_constant).find(|&unit| unit <= rule.shortest_piece).unwrap_or(PANEL);
    // The number of splits is a power of two, which divides evenly among the usual numbers of threads.
    let piece = (k.bound() as u64).div_ceil(1 << most.ilog2()).next_multiple_of(unit as u64) as i64;
    let with_pieces = |shape: &[Size]| [&[k.quotient_up(piece)], shape].concat();
    let repeat = |graph: &mut Graph, x: Value| graph.expand(x, &with_pieces(&graph[x].shape));
    let inputs = vec![graph.beneath_im2col(lhs, repeat), repeat(graph, rhs)];
    let (op, dtype) = (Op::SplitKMatmul { piece }, graph[whole].dtype);
    let partials = graph.push(Node { op, inputs, shape: with_pieces(&shape), dtype });
    let sum = graph.reduce(Reduction::Sum, partials, &[0]);
    graph.reshape(sum, &shape)
}

pub(super) fn reduce(graph: &mut Graph, reduction: Reduction, x: Value, axes: &[usize], target: &Target) -> Value {
    let shape = graph[x].shape.clone();
    let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis].bound()).product::<i64>();
    let is_along_rows = shape[axes[axes.len() - 1] + 1..].iter().all(|size| size.is(1));
    let SplitReduction { longest_whole, piece } =
        if is_along_rows { target.split_along_rows } else { target.split_across_rows };
    if count(axes) <= longest_whole {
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
