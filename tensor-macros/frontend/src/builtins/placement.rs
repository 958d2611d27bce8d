//! Operations that put elements in new places: joining, padding, and choosing by indices.

use super::shapes::{axis, shaped};
use super::{Definition, define};
use crate::diagnostic::{Result, refuse};
use crate::eval::{Evaluator, Value};
use tensor_compiler::graph::{self, DType, Landing, Window, agree_off};
use tensor_compiler::size::ShapeText;

pub const PUBLIC: &[Definition] = &[define("cat", "tensors dim=0", cat)];

/// The library has checked their shapes. An index that is out of range counts as the last.
pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("place", "input dim start length filler", |this, given| {
        let ((input, shape), length) = (shaped(this, &given[0])?, given[3].as_size()?);
        let window = Window::new(axis(&given[1], &shape)?, given[2].as_size()?, 1);
        let placed =
            through_numbers(this, input, |graph, input| Ok(graph.pad(input, window, &length, given[4].as_number()?)))?;
        this.graph.check_shape(&this.graph[placed].shape.clone())?;
        Ok(Value::Tensor(placed))
    }),
    define("gather", "input dim index", |this, given| {
        let ((input, shape), index) = (shaped(this, &given[0])?, this.tensor_as(&given[2], DType::U32)?);
        Ok(Value::Tensor(this.graph.gather(input, index, axis(&given[1], &shape)?)))
    }),
    define("scatter_add", "input dim index src", |this, given| scatter(this, given, Landing::Add)),
    define("scatter_over", "input dim index src", |this, given| scatter(this, given, Landing::Replace)),
];

fn scatter(this: &mut Evaluator, given: &[Value], landing: Landing) -> Result<Value> {
    let ((input, shape), index) = (shaped(this, &given[0])?, this.tensor_as(&given[2], DType::U32)?);
    let (axis, source) =
        (axis(&given[1], &shape)?, this.tensor_as(&given[3], this.graph[input].dtype.max(DType::U32))?);
    through_numbers(this, input, |graph, input| Ok(graph.scatter(landing, [input, index, source], axis)))
        .map(Value::Tensor)
}

/// Kernels select and add only `u32` and `f32`.
fn through_numbers(
    this: &mut Evaluator,
    input: graph::Value,
    operation: impl FnOnce(&mut graph::Graph, graph::Value) -> Result<graph::Value>,
) -> Result<graph::Value> {
    let dtype = this.graph[input].dtype;
    let wide = this.graph.cast(input, dtype.max(DType::U32));
    let result = operation(&mut this.graph, wide)?;
    Ok(this.graph.cast(result, dtype))
}

fn cat(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let pieces = this.elements(&arguments[0])?.iter().map(|piece| this.tensor(piece)).collect::<Result<Vec<_>>>()?;
    let Some(dtype) = pieces.iter().map(|&piece| this.graph[piece].dtype).max() else {
        refuse!("`cat` needs at least one tensor")
    };
    let first = this.graph[pieces[0]].shape.clone();
    let axis = axis(&arguments[1], &first)?;
    if let Some(other) =
        pieces.iter().map(|&piece| &this.graph[piece].shape).find(|shape| !agree_off(axis, shape, &first))
    {
        refuse!(
            "cannot join {} and {} along dimension {axis}: all their other sizes must be equal",
            ShapeText(&first),
            ShapeText(other)
        );
    }
    let pieces: Vec<_> = pieces.into_iter().map(|piece| this.graph.cast(piece, dtype)).collect();
    let joined = this.graph.concat(&pieces, axis);
    this.graph.check_shape(&this.graph[joined].shape.clone())?;
    Ok(Value::Tensor(joined))
}
