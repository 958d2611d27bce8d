//! Finds the strides through which a product can read its operands in place.

use crate::graph::{DType, Graph, Op, Value};
use crate::layout::{Layout, PANEL, in_panels};
use crate::plan::{Left, Matrix, Patches, Rows, Stride};
use crate::size::Size;

/// Of all that is read through strides, only a product's right operand may be `bf16`.
pub(crate) fn is_bf16(graph: &Graph, base: Value) -> bool {
    matches!(graph[base].op, Op::Load(storage) if graph.storages[storage].dtype == DType::Bf16)
}

/// As `as_matrix`, for an operand that may be patches.
pub(crate) fn as_left(graph: &Graph, operand: Value) -> Option<(Value, Left)> {
    let Op::Patches { slides, transposed } = &graph[operand].op else {
        return as_matrix(graph, operand).map(|(base, matrix)| (base, Left::Matrix(matrix)));
    };
    let image = graph[operand].inputs[0];
    let (batch, [_, height, width, channels]) = graph[image].shape.split_last_chunk().expect("an image has four axes");
    let (base, index) = graph.viewed(image, Size::point(&graph[image].shape));
    let address = layout_of(graph, base).address(&graph[base].shape, &index);
    let stride = |axis: usize| address.stride(batch.len() + axis).filter(goes_forward);
    let patches = Patches {
        operand: 0,
        offset: address.substitute(&|axis| (axis >= batch.len()).then_some(Size::ZERO)),
        strides: [stride(0)?, stride(1)?, stride(2)?, stride(3)?],
        sizes: [height.clone(), width.clone()],
        channels: channels.clone(),
        slides: (**slides).clone(),
        transposed: *transposed,
    };
    Some((base, Left::Patches(patches.into())))
}

/// As `as_matrix`, for an operand of attention.
pub(crate) fn as_rows(graph: &Graph, operand: Value) -> Option<(Value, Rows)> {
    let (base, index) = graph.viewed(operand, Size::point(&graph[operand].shape));
    let address = layout_of(graph, base).address(&graph[base].shape, &index);
    let stride = |axis: usize| address.stride(axis).filter(goes_forward);
    let rows = Rows {
        operand: 0,
        offset: address.substitute(&|_| Some(Size::ZERO)),
        strides: [stride(0)?, stride(1)?, stride(2)?],
    };
    (graph[operand].shape[3].is(1) || stride(3)?.is(1)).then_some((base, rows))
}

/// A stride is a product of sizes, negated by a flip. A size such as `T - 2` is positive in every call
/// that runs, though not for every `T`, so the sign at the bounds is the sign.
fn goes_forward(stride: &Size) -> bool {
    stride.evaluate(&|dim| dim.bound) >= 0
}

/// A computed value that is read through strides is stored row-major.
pub(crate) fn layout_of(graph: &Graph, value: Value) -> &Layout {
    if let Op::Load(storage) = graph[value].op { &graph.storages[storage].layout } else { &Layout::RowMajor }
}

/// The value that `operand` is a view of, and the view's strides, if it has any. The offset is in
/// terms of the batch axes.
pub(crate) fn as_matrix(graph: &Graph, operand: Value) -> Option<(Value, Matrix)> {
    let shape = &graph[operand].shape;
    let batch_rank = shape.len() - 2;
    let mut index: Vec<Size> = Size::point(shape);
    let parts = [batch_rank, batch_rank + 2];
    for (offset, panel_axis) in parts.into_iter().enumerate() {
        index[batch_rank + offset] = in_panels(&shape[batch_rank + offset], panel_axis, panel_axis + 1);
    }

    let (base, index) = graph.viewed(operand, index);
    let layout = layout_of(graph, base);
    let address = layout.address(&graph[base].shape, &index);

    let stride = |offset: usize| {
        let element = if shape[batch_rank + offset].is(1) { Size::ONE } else { address.stride(parts[offset] + 1)? };
        let is_one_panel = shape[batch_rank + offset].bound() <= PANEL;
        let panel = if is_one_panel { &element * PANEL } else { address.stride(parts[offset])? };
        (goes_forward(&panel) && goes_forward(&element)).then_some(Stride { panel, element })
    };
    let padded =
        *layout == Layout::Panels && (&index[0] - in_panels(&shape[batch_rank + 1], parts[1], parts[1] + 1)).is(0);
    let offset = address.substitute(&|axis| (axis >= batch_rank).then_some(Size::ZERO));
    Some((base, Matrix { operand: 0, offset, rows: stride(0)?, columns: stride(1)?, padded }))
}
