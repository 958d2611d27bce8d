//! Rewrites a graph into forms that kernels compute well: no very long sums, operands that can be
//! read through strides, and copies of what must be written in a particular place.

use crate::HashMap;
use crate::graph::{Function, Graph, Movement, Node, Op, Reduction, Role, Value, Window};
use crate::layout::{Layout, PANEL};
use crate::size::Size;
use crate::strides::{as_left, as_matrix, as_rows, is_bf16, layout_of};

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

pub(crate) fn legalize(graph: &Graph) -> Graph {
    let mut uses = vec![0; graph.node_count()];
    let inputs = graph.values().flat_map(|value| &graph[value].inputs);
    inputs.chain(graph.writes.iter().map(|write| &write.1)).for_each(|input| uses[input.0] += 1);
    let (old, mut copies) = (graph, HashMap::default());
    let mut graph = old.rebuild_from(|graph, mut node, value| {
        match node.op {
            Op::Reduce(reduction, axes) => return reduce_in_pieces(graph, reduction, node.inputs[0], &axes),
            Op::Matmul => {
                return product(graph, &node, &mut copies);
            }
            Op::Concat(_) => {
                for (piece, before) in node.inputs.iter_mut().zip(&old[value].inputs) {
                    // Attention writes through any strides, but to one place.
                    let is_attended = matches!(old[*before].inputs[..], [producer] if matches!(old[producer].op, Op::Attend(..)));
                    if !is_attended || uses[before.0] > 1 {
                        *piece = storable(graph, *piece);
                    }
                }
            }
            Op::Attend(..) => {
                for operand in &mut node.inputs {
                    if graph[*operand].shape.len() == 4 && as_rows(graph, *operand).is_none_or(|own| is_bf16(graph, own.0)) {
                        *operand = copy_of_rows(graph, *operand, &mut copies);
                    }
                }
            }
            Op::Scan(ref scan) => {
                for (position, input) in node.inputs.iter_mut().enumerate() {
                    let is_sequence = position < scan.carries + scan.sequences;
                    let is_plain = !is_sequence || *layout_of(graph, *input) == Layout::RowMajor;
                    if position < scan.carries {
                        *input = graph.copy(*input);
                    } else if !is_plain || matches!(graph[*input].op, Op::Move(_)) {
                        *input = *copies.entry(*input).or_insert_with(|| graph.copy(*input));
                    }
                }
            }
            Op::Scatter(axis, _) => {
                let base = old[value].inputs[0];
                let appends = matches!(old[base].op, Op::Load(storage)
                    if old.storages[storage].role == Role::Cache && uses[base.0] == 1 && old.writes.contains(&(storage, value)));
                if !appends {
                    node.inputs[0] = graph.copy(node.inputs[0]);
                }
                // The sums are made in turn only where their place can change along the axis.
                let (_, index) = graph.viewed(node.inputs[1], Size::point(&graph[node.inputs[1]].shape));
                if index.iter().all(|at| at.axes() & 1 << axis == 0) {
                    node.inputs[1] = graph.copy(node.inputs[1]);
                }
            }
            _ => {}
        }
        graph.push(node)
    });
    for position in 0..graph.writes.len() {
        let (storage, value) = graph.writes[position];
        graph.line = graph.line_of(value);
        let is_in_place =
            matches!(graph[value].op, Op::Scatter(..)) && graph[graph[value].inputs[0]].op == Op::Load(storage);
        if !is_in_place {
            graph.writes[position].1 = storable(&mut graph, value);
        }
    }
    graph.rebuild(Graph::push)
}

fn product(graph: &mut Graph, node: &Node, copies: &mut HashMap<Value, Value>) -> Value {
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
    if as_left(graph, lhs).is_none_or(|own| is_bf16(graph, own.0)) {
        lhs = beneath_patches(graph, lhs, |graph, lhs| strided_copy(graph, lhs, copies));
    }
    if as_matrix(graph, rhs).is_none() {
        rhs = strided_copy(graph, rhs, copies);
    }
    let product = multiply(graph, lhs, rhs);
    graph.reshape(product, &node.shape)
}

/// Only a value that one kernel computes can be stored wherever it is wanted. Others get a copy.
fn storable(graph: &mut Graph, value: Value) -> Value {
    let op = &graph[value].op;
    if matches!(op, Op::Load(_) | Op::Move(_)) || op.is_assembled() { graph.copy(value) } else { value }
}

/// A mask that is the same for all heads or queries is copied once.
fn copy_of_rows(graph: &mut Graph, operand: Value, copies: &mut HashMap<Value, Value>) -> Value {
    let Node { op, inputs, shape, .. } = graph[operand].clone();
    let source = if op == Op::Move(Movement::Expand) { inputs[0] } else { operand };
    let rows = graph.expand(source, &[&graph[source].shape[..3], &shape[3..]].concat());
    let copy = *copies.entry(rows).or_insert_with(|| graph.copy(rows));
    graph.expand(copy, &shape)
}

/// Strides can transpose and repeat, so the copy is made beneath those, where a gradient can share it.
fn strided_copy(graph: &mut Graph, operand: Value, copies: &mut HashMap<Value, Value>) -> Value {
    let node = graph[operand].clone();
    if let Op::Move(Movement::Permute(_) | Movement::Expand) = node.op {
        let inputs = vec![strided_copy(graph, node.inputs[0], copies)];
        return graph.push(Node { inputs, ..node });
    }
    *copies.entry(operand).or_insert_with(|| graph.copy(operand))
}

/// A long sum into few results, such as a small weight's gradient, would leave most threads idle.
fn multiply(graph: &mut Graph, lhs: Value, rhs: Value) -> Value {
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
    let inputs = vec![beneath_patches(graph, lhs, repeat), repeat(graph, rhs)];
    let partials =
        graph.push(Node { op: Op::Partials(run), inputs, shape: with_pieces(&shape), dtype: graph[whole].dtype });
    let sum = graph.reduce(Reduction::Sum, partials, &[0]);
    graph.reshape(sum, &shape)
}

/// Applies `change`, which may add batch axes, to an operand or to the image that it is patches of.
fn beneath_patches(graph: &mut Graph, operand: Value, change: impl FnOnce(&mut Graph, Value) -> Value) -> Value {
    let Node { op: op @ Op::Patches { .. }, inputs, shape, .. } = graph[operand].clone() else {
        return change(graph, operand);
    };
    let image = change(graph, inputs[0]);
    let batch = &graph[image].shape[..graph[image].shape.len() - 4];
    graph.derive(op, image, [batch, &shape[shape.len() - 2..]].concat())
}

fn reduce_in_pieces(graph: &mut Graph, reduction: Reduction, x: Value, axes: &[usize]) -> Value {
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
        return reduce_in_pieces(graph, reduction, partial, &axes[..whole]);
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
    reduce_in_pieces(graph, reduction, partial, &axes[..whole])
}
