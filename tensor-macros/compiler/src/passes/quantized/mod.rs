//! Quantised weights. A product that sums along a weight's lines reads its codes in place, and rounds its other operand.
//! Any other user gets floats, which are computed where it needs them.

mod filters;
mod split;

pub(super) use filters::convolve;
pub(super) use split::split_weights;

use super::simplify::simplify;
use crate::graph::layout::PANEL;
use crate::graph::{DType, Graph, Layout, Movement, Node, Op, Value, Window};
use crate::kernel::views::layout_of;
use crate::routines::RoundGroups;
use crate::size::Size;
use crate::target::Target;
use std::rc::Rc;
use tensor_abi::{GROUP, Lines, Quantization};

pub(super) fn choose_matmuls(old: Graph, target: &Target) -> Graph {
    if !old.values().any(|value| matches!(old[value].op, Op::Dequantize(_))) {
        return old;
    }
    simplify(&old.rebuild(|graph, mut node| {
        match node.op {
            Op::Matmul => {
                if let Some(product) = in_place(graph, &node, target) {
                    return product;
                }
                node.inputs.iter_mut().for_each(|input| *input = over_floats(graph, *input));
            }
            // What is broadcast is computed once.
            Op::Move(Movement::Expand) if quantization_of(graph, graph.base(node.inputs[0])).is_some() => {
                node.inputs[0] = graph.copy(node.inputs[0]);
            }
            _ => {}
        }
        graph.push(node)
    }))
}

fn quantization_of(graph: &Graph, value: Value) -> Option<Quantization> {
    if let Op::Dequantize(quantization) = graph[value].op { Some(quantization) } else { None }
}

/// The matmul on a weight's codes, if either operand is such a weight.
fn in_place(graph: &mut Graph, node: &Node, target: &Target) -> Option<Value> {
    let (&[lhs, rhs], rank) = (&node.inputs[..], node.shape.len()) else { return None };
    if !Size::product(&node.shape[..rank - 2]).is(1) || matches!(graph[lhs].op, Op::Im2col { .. }) {
        return None;
    }
    let [lhs, rhs] = [lhs, rhs].map(|operand| graph.reshape(operand, &graph[operand].shape.clone()[rank - 2..]));
    let product = multiply(graph, lhs, rhs, target).or_else(|| {
        let [lhs, rhs] = [rhs, lhs].map(|operand| graph.transpose(operand));
        multiply(graph, lhs, rhs, target).map(|product| graph.transpose(product))
    })?;
    Some(graph.reshape(product, &node.shape))
}

/// `rhs` must be some whole panels of a weight's lines, from the start of a group on.
fn multiply(graph: &mut Graph, lhs: Value, rhs: Value, target: &Target) -> Option<Value> {
    let (shape, group) = (graph[rhs].shape.clone(), GROUP as i64);
    let point = Size::point(&shape);
    let (weight, index) = graph.viewed(rhs, point.clone());
    let quantization = quantization_of(graph, weight).filter(|quantization| quantization.lines != Lines::Filters)?;
    let first_line = (&index[0] - &point[1]).as_constant().filter(|line| line % PANEL == 0)?;
    let first_term = (&index[1] - &point[0]).as_constant().filter(|term| term % group == 0)?;
    let (terms, _) = shape[0].as_constant().zip(shape[1].as_constant())?;
    let padded = (terms + group - 1) / group * group;

    let [codes, scales] = [(0, quantization.codes_in_a_word() as i64), (1, group)].map(|(table, unit)| {
        let lines = graph.slice(graph[weight].inputs[table], Window::new(0, first_line.into(), 1), &shape[1]);
        let part = graph.slice(lines, Window::new(1, (first_term / unit).into(), 1), &(padded / unit).into());
        graph.transpose(part)
    });
    let lhs = graph.cast(lhs, DType::F32);
    let inputs = match target.quantized_lhs {
        DType::U8 => {
            // CSE shares the call among the matmuls that read `lhs`.
            let call = graph.call(Rc::new(RoundGroups), &[lhs], &[]);
            let [bytes, lhs_scales, corrections] =
                [0, 1, 1 + quantization.bits / 4].map(|position| graph.result(call, position));
            vec![bytes, codes, scales, lhs_scales, corrections]
        }
        narrow => {
            let whole_groups = graph.pad(lhs, Window::new(1, Size::ZERO, 1), &padded.into(), 0.0);
            vec![graph.cast(whole_groups, narrow), codes, scales]
        }
    };
    let shape = vec![graph[lhs].shape[0].clone(), shape[1].clone()];
    Some(graph.push(Node { op: Op::QuantizedMatmul(quantization), inputs, shape, dtype: DType::F32 }))
}

/// The same view of a copy in floats, if it is one of a quantised weight. The copy is made here, just before its matmul,
/// so a gradient through many layers has only one of them alive.
fn over_floats(graph: &mut Graph, view: Value) -> Value {
    let node = graph[view].clone();
    if quantization_of(graph, graph.base(view)).is_none() {
        return view;
    } else if let Op::Move(_) | Op::Im2col { .. } = node.op {
        let inputs = vec![over_floats(graph, node.inputs[0])];
        return graph.push(Node { inputs, ..node });
    }
    let (lines, lanes) = (&node.shape[0], Size::from(PANEL));
    if *layout_of(graph, node.inputs[0]) != Layout::Panels(0) || !lines.remainder(&lanes).is(0) {
        return graph.copy(view);
    }
    // The copy has panels too, so that its vectors read whole words of neighbouring lines.
    let cut = graph.reshape(view, &[lines.quotient(&lanes), lanes, node.shape[1].clone()]);
    let panels = graph.permute(cut, &[0, 2, 1]);
    let copy = graph.copy(panels);
    let restored = graph.permute(copy, &[0, 2, 1]);
    graph.reshape(restored, &node.shape)
}
