//! Layout assignment: chooses the order of each value's axes in memory.
//!
//! Convolutions read and write channels last. What is computed from their results is rewritten with
//! its axes in that order too, so permutations remain only where a reshape or the caller needs them.

use super::simplify::simplify;
use super::{convolution, quantized};
use crate::HashMap;
use crate::graph::{Graph, Movement, Node, Op, Part, Value, Window, inverse};
use crate::kernel::views::is_consecutive;
use crate::size::Size;
use crate::target::Target;

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// A value with its axes nested in `order`, outermost first.
#[derive(Clone)]
struct LaidOut {
    value: Value,
    order: Vec<usize>,
    /// How many elements would move if a user of the value chose another order.
    weight: i64,
}

/// Assigns the layouts, and replaces each convolution with matmuls or sums of windows.
pub(super) fn assign_layouts(graph: Graph, target: &Target) -> Graph {
    if !graph.values().any(|value| matches!(graph[value].op, Op::Convolve(..))) {
        return graph;
    }
    // A rewritten value is permuted back to its original order, for users that need that. Those
    // permutations are the keys.
    let mut laid_out: HashMap<Value, LaidOut> = HashMap::default();
    simplify(&graph.rebuild(|graph, node| {
        let leader = node.inputs.iter().filter_map(|input| laid_out.get(input)).max_by_key(|input| input.weight);
        let chosen = match (&node.op, leader) {
            (Op::Convolve(Part::Weight, _), _) => return convolve(graph, &node, target),
            (Op::Convolve(..), _) => {
                let image = convolve(graph, &node, target);
                // A few channels that were convolved one by one stay in their planes.
                if node.shape[1].bound() > 1 && is_consecutive(graph, image, 2) {
                    return graph.permute(image, &inverse(&CHANNELS_LAST));
                }
                Some((image, CHANNELS_LAST.to_vec()))
            }
            (_, Some(leader)) => follow(graph, &node, leader),
            (_, None) => None,
        };
        let Some((value, order)) = chosen else { return graph.push(node) };
        let restored = graph.permute(value, &inverse(&order));
        let weight = match (&node.op, leader) {
            (Op::Move(_) | Op::Pad(..), Some(leader)) => leader.weight,
            _ => Size::product(&node.shape).bound(),
        };
        if !order.is_sorted() {
            laid_out.insert(restored, LaidOut { value, order, weight });
        }
        restored
    }))
}

fn convolve(graph: &mut Graph, node: &Node, target: &Target) -> Value {
    let Op::Convolve(part, spec) = &node.op else { unreachable!("only convolutions come here") };
    let inputs = [0, 1].map(|position| match part.others()[position] {
        Part::Weight => node.inputs[position],
        Part::Input | Part::Output => graph.permute(node.inputs[position], &CHANNELS_LAST),
    });
    if *part == Part::Output
        && let Some(output) = quantized::convolve(graph, spec, inputs, target)
    {
        return output;
    }
    convolution::lower(graph, *part, spec, inputs, &node.shape, target)
}

/// Rewrites `node` in the order of its input `leader`, if it can be computed in that order.
fn follow(graph: &mut Graph, node: &Node, leader: &LaidOut) -> Option<(Value, Vec<usize>)> {
    let (order, place) = (&leader.order, inverse(&leader.order));
    let moved = |window: &Window| Window {
        axis: place[window.axis],
        shear: window.shear.map(|(axis, slope)| (place[axis], slope)),
        ..window.clone()
    };
    let op = match &node.op {
        Op::Move(Movement::Permute(axes)) => {
            let renamed = inverse(axes);
            return Some((leader.value, order.iter().map(|&axis| renamed[axis]).collect()));
        }
        Op::Move(Movement::Reshape) => {
            let order = after_reshape(order, &graph[node.inputs[0]].shape, &node.shape)?;
            return Some((graph.reshape(leader.value, &permuted(&node.shape, &order)), order));
        }
        Op::Apply(_) | Op::Move(Movement::Expand) => node.op.clone(),
        Op::Reduce(reduction, axes) => {
            Op::Reduce(*reduction, (0..order.len()).filter(|&axis| axes.contains(&order[axis])).collect())
        }
        Op::Move(Movement::Slice(window)) => Op::Move(Movement::Slice(moved(window))),
        Op::Move(Movement::Flip(axis)) => Op::Move(Movement::Flip(place[*axis])),
        Op::Pad(window, filler) => Op::Pad(moved(window), *filler),
        Op::Concat(axis) => Op::Concat(place[*axis]),
        Op::Gather(axis) => Op::Gather(place[*axis]),
        Op::Scatter(axis, mode) => Op::Scatter(place[*axis], *mode),
        _ => return None,
    };
    let inputs = node.inputs.iter().map(|&input| graph.permute(input, order)).collect();
    Some((graph.push(Node { op, inputs, shape: permuted(&node.shape, order), dtype: node.dtype }), order.clone()))
}

/// The order in which the same memory holds the shape `to`, unless axes that it merges lie apart.
fn after_reshape(order: &[usize], from: &[Size], to: &[Size]) -> Option<Vec<usize>> {
    let mut long_axes = (0..from.len()).filter(|&axis| !from[axis].is(1));
    let order: Vec<usize> = order.iter().copied().filter(|&axis| !from[axis].is(1)).collect();
    // Each new axis sorts by the place of the first old axis that it is cut or merged from.
    let (mut places, mut first, mut next) = (Vec::new(), None, 0);
    let (mut taken, mut given) = (Size::ONE, Size::ONE);
    for size in to {
        let mut starts_a_run = taken == given;
        given = given * size;
        while taken != given && taken.bound() <= given.bound() {
            let axis = long_axes.next()?;
            let place = order.iter().position(|&other| other == axis)?;
            if starts_a_run {
                (first, starts_a_run) = (Some(place), false);
            } else if place != next {
                return None;
            }
            (taken, next) = (taken * &from[axis], place + 1);
        }
        places.push(first);
    }
    let mut order: Vec<usize> = (0..to.len()).collect();
    order.sort_by_key(|&axis| places[axis]);
    (taken == given).then_some(order)
}

fn permuted(shape: &[Size], order: &[usize]) -> Vec<Size> {
    order.iter().map(|&axis| shape[axis].clone()).collect()
}
