//! Finds the strides through which matmuls and opaque kernels read a view in place.

use super::{Extent, Im2col, Lhs, Matrix, Stride};
use crate::graph::layout::{PANEL, in_panels};
use crate::graph::opaque::View;
use crate::graph::{DType, Graph, Layout, Op, Value};
use crate::size::Size;

/// A placeholder for the operand's number, where only the strides matter.
const ANY_OPERAND: usize = 0;

/// Whether a matmul that reads those `types` can have `view` as its left operand.
pub(crate) fn is_legal_lhs(graph: &Graph, view: Value, types: &[DType]) -> bool {
    let is_in_order = |lhs: Lhs| match lhs {
        Lhs::Im2col(image) if image.is_channels_last => image.channels.size.is(1) || image.channels.stride.is(1),
        _ => true,
    };
    types.contains(&stored_type(graph, view)) && as_lhs(graph, view, ANY_OPERAND).is_some_and(is_in_order)
}

pub(crate) fn is_legal_rhs(graph: &Graph, view: Value, types: &[DType]) -> bool {
    types.contains(&stored_type(graph, view)) && as_matrix(graph, view, ANY_OPERAND).is_some()
}

/// Whether `view`, or the image of its im2col, lies row-major from the start of its memory.
pub(crate) fn is_dense(graph: &Graph, view: Value) -> bool {
    let view = if let Op::Im2col { .. } = graph[view].op { graph[view].inputs[0] } else { view };
    let (shape, point) = (&graph[view].shape, Size::point(&graph[view].shape));
    Element::of(graph, view, point.clone()).address == Layout::RowMajor.address(shape, &point)
}

/// Whether the elements of `view` along `axis` lie side by side, given that its base is stored.
pub(crate) fn is_consecutive(graph: &Graph, view: Value, axis: usize) -> bool {
    Element::of(graph, view, Size::point(&graph[view].shape)).address.stride(axis).is_some_and(|stride| stride.is(1))
}

/// Whether an opaque kernel can read `view`.
pub(crate) fn is_legal_view(graph: &Graph, view: Value) -> bool {
    stored_type(graph, view) == graph[view].dtype && as_view(graph, view, ANY_OPERAND).is_some()
}

/// The strides of `view`, if it has any, when its base is the kernel's `operand`. The offset is in terms of the batch axes.
pub(crate) fn as_matrix(graph: &Graph, view: Value, operand: usize) -> Option<Matrix> {
    let shape = &graph[view].shape;
    let batch_rank = shape.len() - 2;
    let mut index: Vec<Size> = Size::point(shape);
    let parts = [batch_rank, batch_rank + 2];
    for (offset, panel_axis) in parts.into_iter().enumerate() {
        index[batch_rank + offset] = in_panels(&shape[batch_rank + offset], panel_axis, panel_axis + 1);
    }
    let element = Element::of(graph, view, index);

    let stride = |offset: usize| {
        let extent = &shape[batch_rank + offset];
        let lane = if extent.is(1) { Size::ONE } else { element.stride(parts[offset] + 1)? };
        let panel = if extent.bound() <= PANEL { &lane * PANEL } else { element.stride(parts[offset])? };
        Some(Stride { panel, element: lane })
    };
    let is_padded = matches!(*layout_of(graph, element.base), Layout::Panels(axis)
        if element.index[axis] == in_panels(&shape[batch_rank + 1], parts[1], parts[1] + 1));
    Some(Matrix { operand, offset: element.offset(batch_rank), rows: stride(0)?, columns: stride(1)?, is_padded })
}

/// As `as_matrix`, for a view that may be an im2col.
pub(crate) fn as_lhs(graph: &Graph, view: Value, operand: usize) -> Option<Lhs> {
    let Op::Im2col { axes, is_transposed, is_channels_last } = &graph[view].op else {
        return as_matrix(graph, view, operand).map(Lhs::Matrix);
    };
    let (image, [down, across]) = (graph[view].inputs[0], (**axes).clone());
    let (shape, first) = (&graph[image].shape, graph[image].shape.len() - 4);
    let element = Element::of(graph, image, Size::point(shape));
    let extent =
        |axis: usize| Some(Extent { size: shape[first + axis].clone(), stride: element.stride(first + axis)? });
    Some(Lhs::Im2col(Box::new(Im2col {
        operand,
        offset: element.offset(first),
        images: extent(0)?,
        rows: extent(1)?,
        columns: extent(2)?,
        channels: extent(3)?,
        down,
        across,
        is_transposed: *is_transposed,
        is_channels_last: *is_channels_last,
    })))
}

/// As `as_matrix`, for an operand of an opaque kernel, whose last axis must be contiguous.
pub(crate) fn as_view(graph: &Graph, view: Value, operand: usize) -> Option<View> {
    let (shape, dtype) = (graph[view].shape.clone(), graph[view].dtype);
    let element = Element::of(graph, view, Size::point(&shape));
    let strides: Vec<Size> = (0..shape.len()).map(|axis| element.stride(axis)).collect::<Option<_>>()?;
    let is_contiguous = shape.last().zip(strides.last()).is_none_or(|(size, stride)| size.is(1) || stride.is(1));
    is_contiguous.then(|| View { operand, dtype, shape, offset: element.offset(0), strides })
}

/// Where an element of a view lies.
pub(crate) struct Element {
    pub base: Value,
    index: Vec<Size>,
    pub address: Size,
}

impl Element {
    pub fn of(graph: &Graph, view: Value, index: Vec<Size>) -> Element {
        let (base, index) = graph.viewed(view, index);
        Element { base, address: layout_of(graph, base).address(&graph[base].shape, &index), index }
    }

    /// The stride along `axis`, unless it is uneven or negative.
    ///
    /// A stride is a product of sizes, negated by a flip. A size such as `T - 2` is positive in every call that runs,
    /// so a stride always has the sign that it has at the bounds.
    fn stride(&self, axis: usize) -> Option<Size> {
        self.address.stride(axis).filter(|stride| stride.evaluate(&|dim| dim.bound) >= 0)
    }

    /// The address where every axis from `first` on is zero.
    fn offset(&self, first: usize) -> Size {
        self.address.substitute(&|axis| (axis >= first).then_some(Size::ZERO))
    }
}

/// How `value` lies in memory, if it is read through strides.
pub(crate) fn layout_of(graph: &Graph, value: Value) -> &Layout {
    match graph[value].op {
        Op::Load(storage) => &graph.storages[storage].layout,
        _ => graph.layouts.get(&value).unwrap_or(&Layout::RowMajor),
    }
}

/// The type of the elements in the memory that `view` reads.
pub(crate) fn stored_type(graph: &Graph, view: Value) -> DType {
    if let Op::Load(storage) = graph[graph.base(view)].op { graph.storages[storage].dtype } else { graph[view].dtype }
}
