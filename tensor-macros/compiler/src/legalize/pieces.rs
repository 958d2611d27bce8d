//! Cuts long sums into pieces: reductions, and the depth of products.

use crate::graph::{Graph, Node, Op, Reduction, Value, Window};
use crate::layout::PANEL;
use crate::size::Size;

/// A reduction over more than the first number is cut into pieces of about the second. That bounds
/// the rounding error of a running sum, and gives threads something to share.
const ALONG_ROWS: (i64, i64) = (65536, 4096);
/// Lower, because across rows one lane adds every element.
const ACROSS_ROWS: (i64, i64) = (1024, 256);
/// A product's depth is cut into pieces no shorter than this, if that gives several of them.
const SHORTEST_RUN: i64 = 2048;
const PIECES: std::ops::RangeInclusive<i64> = 4..=256;
/// The rows of an image that the CPU transforms together.
const BAND: i64 = 4;
/// All the pieces' results together are no larger.
const PARTIAL_FLOATS: i64 = 1 << 19;

/// A long sum into few results, such as a small weight's gradient, would leave most threads idle.
pub(super) fn multiply(graph: &mut Graph, lhs: Value, rhs: Value) -> Value {
    let whole = graph.product(lhs, rhs);
    let (shape, depth) = (graph[whole].shape.clone(), graph[lhs].shape[graph[lhs].shape.len() - 1].clone());
    let most = (depth.bound() / SHORTEST_RUN).min(PARTIAL_FLOATS / Size::product(&shape).bound()).min(*PIECES.end());
    if most < *PIECES.start() {
        return whole;
    }
    // Whole images, or else bands of their rows, share the most among their patches.
    let units = match &graph[lhs].op {
        Op::Patches { slides, transposed: true } => {
            vec![&slides[0].outputs * &slides[1].outputs, &slides[1].outputs * BAND, slides[1].outputs.clone()]
        }
        _ => Vec::new(),
    };
    let unit = units.iter().filter_map(Size::as_constant).find(|&unit| unit <= SHORTEST_RUN).unwrap_or(PANEL);
    // A power of two of them divides evenly among the usual numbers of threads.
    let run = (depth.bound() as u64).div_ceil(1 << most.ilog2()).next_multiple_of(unit as u64) as i64;
    let with_pieces = |shape: &[Size]| [&[depth.quotient_up(run)], shape].concat();
    let repeat = |graph: &mut Graph, x: Value| graph.expand(x, &with_pieces(&graph[x].shape));
    let inputs = vec![graph.beneath_patches(lhs, repeat), repeat(graph, rhs)];
    let partials =
        graph.push(Node { op: Op::Partials(run), inputs, shape: with_pieces(&shape), dtype: graph[whole].dtype });
    let sum = graph.reduce(Reduction::Sum, partials, &[0]);
    graph.reshape(sum, &shape)
}

pub(super) fn reduce(graph: &mut Graph, reduction: Reduction, x: Value, axes: &[usize]) -> Value {
    let shape = graph[x].shape.clone();
    let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis].bound()).product::<i64>();
    let is_along_rows = shape[axes[axes.len() - 1] + 1..].iter().all(|size| size.is(1));
    let (longest, piece) = if is_along_rows { ALONG_ROWS } else { ACROSS_ROWS };
    if count(axes) <= longest {
        return graph.reduce(reduction, x, axes);
    }
    // The innermost axes that fit a piece are reduced first, with runs of the next one.
    let whole = (1..=axes.len()).find(|&whole| count(&axes[whole..]) <= piece).expect("one element fits");
    let (axis, inner) = (axes[whole - 1], &axes[whole..]);
    if count(inner) * 2 > piece {
        let partial = graph.reduce(reduction, x, inner);
        return reduce(graph, reduction, partial, &axes[..whole]);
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
    reduce(graph, reduction, partial, &axes[..whole])
}
