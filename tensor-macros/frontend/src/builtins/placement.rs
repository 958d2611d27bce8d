//! Operations that put elements in new places: joining, padding, and choosing by indices.

use super::shapes::{axis, shaped};
use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Evaluator, Sum, Value, define};
use tensor_compiler::graph::{self, DType, ScatterMode, Window, agree_off};
use tensor_compiler::size::ShapeText;

pub const PUBLIC: &[Definition] = &[define("cat", "tensors dim=0", cat)];

/// The library has checked the arguments' shapes. An index that is out of range counts as the last position.
pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("place", "input dim start length filler", |this, given| {
        let ((input, shape), length) = (shaped(this, &given[0])?, given[3].as_size()?);
        let window = Window::new(axis(&given[1], &shape)?, given[2].as_size()?, 1);
        let dtype = this.graph[input].dtype;
        let wide = this.graph.cast(input, dtype.accumulator());
        let placed = this.graph.pad(wide, window, &length, given[4].as_number()?);
        let placed = this.graph.cast(placed, dtype);
        this.graph.check_shape(&this.graph[placed].shape.clone())?;
        Ok(Value::Tensor(placed))
    }),
    define("gather", "input dim index", |this, given| {
        let ((input, shape), index) = (shaped(this, &given[0])?, positions(this, &given[2])?);
        Ok(Value::Tensor(this.graph.gather(input, index, axis(&given[1], &shape)?)))
    }),
    define("scatter_add", "input dim index src", |this, given| scatter(this, given, ScatterMode::Add)),
    define("scatter_over", "input dim index src", |this, given| scatter(this, given, ScatterMode::Replace)),
    // No gradient passes through these two.
    define("scatter_max", "input dim index src", |this, given| scatter(this, given, ScatterMode::Max)),
    define("scatter_min", "input dim index src", |this, given| scatter(this, given, ScatterMode::Min)),
    // `view` is a chain of slices of `input`, and `part` has its shape and type.
    define("with_part", "input view part", |this, given| {
        let [input, view, part] = [this.tensor(&given[0])?, this.tensor(&given[1])?, this.tensor(&given[2])?];
        Ok(Value::Tensor(this.graph.with_part(input, [input, view], part)?))
    }),
];

fn scatter(this: &mut Evaluator, given: &[Value], mode: ScatterMode) -> Result<Value> {
    let ((input, shape), index) = (shaped(this, &given[0])?, positions(this, &given[2])?);
    let dtype = this.graph[input].dtype;
    let (axis, source) = (axis(&given[1], &shape)?, this.tensor_as(&given[3], dtype.accumulator())?);
    let working = if mode == ScatterMode::Replace { dtype } else { dtype.accumulator() };
    let [base, source] = [input, source].map(|operand| {
        let operand = this.graph.cast(operand, working);
        if matches!(mode, ScatterMode::Max | ScatterMode::Min) { this.graph.detach(operand) } else { operand }
    });
    let result = this.graph.scatter(mode, [base, index, source], axis);
    if mode == ScatterMode::Add && dtype == dtype.accumulator() {
        let count = this.graph[source].shape[axis].bound();
        this.check_sum(
            Sum { name: "scatter_add", sum: result, base: Some(base), terms: source, count },
            |graph, terms| {
                let zeros = graph.constant_like(0.0, base);
                graph.scatter(mode, [zeros, index, terms], axis)
            },
        )?;
    }
    Ok(Value::Tensor(this.graph.cast(result, dtype)))
}

/// A negative index counts as out of range.
fn positions(this: &mut Evaluator, index: &Value) -> Result<graph::Value> {
    this.tensor(index).map(|index| this.graph.cast(index, DType::U32))
}

fn cat(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let pieces = this.elements(&arguments[0])?.iter().map(|piece| this.tensor(piece)).collect::<Result<Vec<_>>>()?;
    let Some(dtype) = pieces.iter().map(|&piece| this.graph[piece].dtype).reduce(DType::promote) else {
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
    let pieces: Vec<_> = pieces.into_iter().map(|piece| this.converted(piece, dtype)).collect();
    let joined = this.graph.concat(&pieces, axis);
    this.graph.check_shape(&this.graph[joined].shape.clone())?;
    Ok(Value::Tensor(joined))
}
