//! Finds the strides through which products and attention read a view in place.

use crate::graph::{DType, Graph, Op, Value};
use crate::layout::{Layout, PANEL, in_panels};
use crate::plan::{Left, Matrix, Patches, Rows, Stride};
use crate::size::Size;

/// The operand's number, where only the strides matter.
const ANY_OPERAND: usize = 0;

/// Of all that is read through strides, only a product's right operand may be `bf16`.
pub(crate) fn is_legal_left(graph: &Graph, view: Value) -> bool {
    !is_bf16(graph, view) && as_left(graph, view, ANY_OPERAND).is_some()
}

pub(crate) fn is_legal_right(graph: &Graph, view: Value) -> bool {
    as_matrix(graph, view, ANY_OPERAND).is_some()
}

pub(crate) fn is_legal_rows(graph: &Graph, view: Value) -> bool {
    !is_bf16(graph, view) && as_rows(graph, view, ANY_OPERAND).is_some()
}

/// Whether a right operand would gain nothing from being copied into panels.
pub(crate) fn is_packed(graph: &Graph, view: Value) -> bool {
    as_matrix(graph, view, ANY_OPERAND)
        .is_some_and(|own| is_bf16(graph, view) || (own.columns.element.is(1) && own.rows.element.is(PANEL)))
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
    let padded = *layout_of(graph, element.base) == Layout::Panels
        && element.index[0] == in_panels(&shape[batch_rank + 1], parts[1], parts[1] + 1);
    Some(Matrix { operand, offset: element.offset(batch_rank), rows: stride(0)?, columns: stride(1)?, padded })
}

/// As `as_matrix`, for a view that may be patches.
pub(crate) fn as_left(graph: &Graph, view: Value, operand: usize) -> Option<Left> {
    let Op::Patches { slides, transposed } = &graph[view].op else {
        return as_matrix(graph, view, operand).map(Left::Matrix);
    };
    let image = graph[view].inputs[0];
    let (batch, [_, height, width, channels]) = graph[image].shape.split_last_chunk().expect("an image has four axes");
    let element = Element::of(graph, image, Size::point(&graph[image].shape));
    let stride = |axis: usize| element.stride(batch.len() + axis);
    Some(Left::Patches(Box::new(Patches {
        operand,
        offset: element.offset(batch.len()),
        strides: [stride(0)?, stride(1)?, stride(2)?, stride(3)?],
        sizes: [height.clone(), width.clone()],
        channels: channels.clone(),
        slides: (**slides).clone(),
        transposed: *transposed,
    })))
}

/// As `as_matrix`, for an operand of attention.
pub(crate) fn as_rows(graph: &Graph, view: Value, operand: usize) -> Option<Rows> {
    let element = Element::of(graph, view, Size::point(&graph[view].shape));
    let strides = [element.stride(0)?, element.stride(1)?, element.stride(2)?];
    (graph[view].shape[3].is(1) || element.stride(3)?.is(1)).then(|| Rows {
        operand,
        offset: element.offset(0),
        strides,
    })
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

    /// If it goes forward. A stride is a product of sizes, negated by a flip. A size such as `T - 2` is positive in
    /// every call that runs, though not for every `T`, so the sign at the bounds is the sign.
    fn stride(&self, axis: usize) -> Option<Size> {
        self.address.stride(axis).filter(|stride| stride.evaluate(&|dim| dim.bound) >= 0)
    }

    /// The address where every axis from `first` on is zero.
    fn offset(&self, first: usize) -> Size {
        self.address.substitute(&|axis| (axis >= first).then_some(Size::ZERO))
    }
}

/// A computed value that is read through strides is stored row-major.
pub(crate) fn layout_of(graph: &Graph, value: Value) -> &Layout {
    if let Op::Load(storage) = graph[value].op { &graph.storages[storage].layout } else { &Layout::RowMajor }
}

fn is_bf16(graph: &Graph, view: Value) -> bool {
    matches!(graph[graph.base(view)].op, Op::Load(storage) if graph.storages[storage].dtype == DType::Bf16)
}
