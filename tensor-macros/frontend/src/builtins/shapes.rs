//! Reading a shape, and the operations that only rearrange a tensor.

use crate::diagnostic::{Blame, Result, refuse};
use crate::eval::{Definition, Evaluator, Value, define};
use tensor_compiler::graph::{self, Window, broadcast_shapes};
use tensor_compiler::size::{ShapeText, Size};

pub const PUBLIC: &[Definition] = &[
    define("shape", "input", |this, given| Ok(Value::sizes(&shaped(this, &given[0])?.1))),
    define("size", "input dim=None", size),
    define("dim", "input", |this, given| Ok(Value::int(shaped(this, &given[0])?.1.len()))),
    define("numel", "input", |this, given| Ok(Value::Int(Size::product(&shaped(this, &given[0])?.1)))),
    define("reshape", "input shape", reshape),
    define("flatten", "input start_dim=0 end_dim=-1", flatten),
    define("unflatten", "input dim sizes", unflatten),
    define("squeeze", "input dim=None", squeeze),
    define("unsqueeze", "input dim", unsqueeze),
    define("permute", "input dims", permute),
    define("transpose", "input dim0 dim1", transpose),
    define("t", "input", t),
    define("expand", "input size", expand),
    define("flip", "input dims", flip),
    define("narrow", "input dim start length", narrow),
];

pub(super) fn shaped(this: &mut Evaluator, input: &Value) -> Result<(graph::Value, Vec<Size>)> {
    let tensor = this.tensor(input)?;
    Ok((tensor, this.graph[tensor].shape.clone()))
}

/// The axis that `dim` names among `count` axes. A scalar counts as having one.
fn axis_among(dim: &Value, count: usize, shape: &[Size]) -> Result<usize> {
    let (dim, count) = (dim.as_integer()?, count.max(1) as i64);
    if !(-count..count).contains(&dim) {
        refuse!(
            blaming Blame::Parameter("dim".into()),
            "dimension {dim} is outside a tensor of shape {}; it must be from {} to {}",
            ShapeText(shape),
            -count,
            count - 1
        );
    }
    Ok(dim.rem_euclid(count) as usize)
}

pub(super) fn axis(dim: &Value, shape: &[Size]) -> Result<usize> {
    if shape.is_empty() {
        refuse!("a scalar has no dimensions");
    }
    axis_among(dim, shape.len(), shape)
}

/// The axes that `dims` names: one dimension, a list of them, or all for `None`.
pub(super) fn axes(dims: &Value, shape: &[Size]) -> Result<Vec<usize>> {
    let listed = match dims {
        Value::None => return Ok((0..shape.len()).collect()),
        Value::List(dims) if dims.is_empty() => return Ok((0..shape.len()).collect()),
        Value::List(dims) => dims,
        one => std::slice::from_ref(one),
    };
    let mut axes = Vec::new();
    for dim in listed {
        let axis = axis_among(dim, shape.len(), shape)?;
        if axes.contains(&axis) {
            refuse!("dimension {axis} is listed twice");
        }
        axes.extend(Some(axis).filter(|_| !shape.is_empty()));
    }
    Ok(axes)
}

fn reshaped(this: &mut Evaluator, tensor: graph::Value, shape: &[Size]) -> Result<Value> {
    this.graph.check_shape(shape)?;
    Ok(Value::Tensor(this.graph.reshape(tensor, shape)))
}

/// `sizes`, with a `-1` replaced so that they hold as many elements as `shape`.
fn inferred(mut sizes: Vec<Size>, shape: &[Size]) -> std::result::Result<Vec<Size>, String> {
    Size::check_simple(&sizes)?;
    let (count, known) = (Size::product(shape), Size::product(sizes.iter().filter(|size| !size.is(-1))));
    let unknown: Vec<usize> = (0..sizes.len()).filter(|&position| sizes[position].is(-1)).collect();
    match unknown[..] {
        _ if sizes.iter().any(|size| size.bound() < 1 && !size.is(-1)) || known.is(0) => {
            Err("a size is at least 1, or -1 for the rest".into())
        }
        [] if known == count => Ok(sizes),
        [position] if count.quotient(&known) * &known == count => {
            sizes[position] = count.quotient(&known);
            Ok(sizes)
        }
        [] => Err(uneven_split(shape, &sizes).unwrap_or_else(|| format!("they have {count} and {known} elements"))),
        [_] => Err(uneven_split(shape, &sizes).unwrap_or_else(|| {
            let [whole, part] = without_common(shape, &sizes).map(|unshared| Size::product(&unshared));
            format!("{whole} is not divisible by {part}")
        })),
        _ => Err("only one size can be -1".into()),
    }
}

/// Recognises `[.., HEADS, D / HEADS]` where the division rounded down.
fn uneven_split(shape: &[Size], sizes: &[Size]) -> Option<String> {
    let [from, to] =
        without_common(shape, sizes).map(|unshared| unshared.iter().filter_map(Size::as_constant).collect::<Vec<_>>());
    let [copies @ .., parts, each] = &to[..] else { return None };
    let copies = copies.iter().fold(1, |product: i64, &size| product.saturating_mul(size));
    let whole = from.last().filter(|&size| size % copies == 0)? / copies;
    (whole % parts != 0 && whole / parts == *each)
        .then(|| format!("{whole} is not divisible by {parts}, so `{whole} / {parts}` rounds down to {each}"))
}

/// Both lists without the sizes that they share, and without `-1`.
fn without_common(shape: &[Size], sizes: &[Size]) -> [Vec<Size>; 2] {
    let (mut from, mut to) = (shape.to_vec(), Vec::new());
    for size in sizes.iter().filter(|size| !size.is(-1)) {
        match from.iter().position(|candidate| candidate == size) {
            Some(position) => drop(from.remove(position)),
            None => to.push(size.clone()),
        }
    }
    [from, to]
}

fn size(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (_, shape) = shaped(this, &arguments[0])?;
    arguments[1].given().map_or(Ok(Value::sizes(&shape)), |dim| Ok(Value::Int(shape[axis(dim, &shape)?].clone())))
}

fn reshape(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let ((tensor, shape), wanted) = (shaped(this, &arguments[0])?, arguments[1].as_sizes()?);
    match inferred(wanted.clone(), &shape) {
        Ok(sizes) => reshaped(this, tensor, &sizes),
        Err(why) => refuse!("cannot reshape {} to {}: {why}", ShapeText(&shape), ShapeText(&wanted)),
    }
}

fn flatten(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, mut shape) = shaped(this, &arguments[0])?;
    if shape.is_empty() {
        shape.push(Size::ONE);
    }
    let (first, last) = (axis(&arguments[1], &shape)?, axis(&arguments[2], &shape)?);
    if first > last {
        refuse!("`start_dim` {first} comes after `end_dim` {last}");
    }
    reshaped(this, tensor, &[&shape[..first], &[Size::product(&shape[first..=last])], &shape[last + 1..]].concat())
}

fn unflatten(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let ((tensor, shape), wanted) = (shaped(this, &arguments[0])?, arguments[2].as_sizes()?);
    let axis = axis(&arguments[1], &shape)?;
    match inferred(wanted.clone(), &shape[axis..=axis]) {
        Ok(sizes) => reshaped(this, tensor, &[&shape[..axis], &sizes, &shape[axis + 1..]].concat()),
        Err(why) => {
            refuse!("cannot split dimension {axis} of {} into {}: {why}", ShapeText(&shape), ShapeText(&wanted))
        }
    }
}

fn squeeze(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    let axes = axes(&arguments[1], &shape)?;
    if let Some(bounded) = axes.iter().map(|&axis| &shape[axis]).find(|size| size.range().0 <= 1 && size.bound() > 1) {
        refuse!(
            "`{bounded}` in {} is 1 only in some calls, so it cannot be squeezed; name the dimensions to remove",
            ShapeText(&shape)
        );
    }
    let kept = shape.iter().enumerate().filter(|(axis, size)| !axes.contains(axis) || !size.is(1));
    reshaped(this, tensor, &kept.map(|(_, size)| size.clone()).collect::<Vec<_>>())
}

fn unsqueeze(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, mut shape) = shaped(this, &arguments[0])?;
    shape.insert(axis_among(&arguments[1], shape.len() + 1, &shape)?, Size::ONE);
    reshaped(this, tensor, &shape)
}

fn permute(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    if arguments[1].as_list()?.len() != shape.len() {
        refuse!(
            "`permute` must list each dimension of {} once, but it has {}",
            ShapeText(&shape),
            this.show(&arguments[1])
        );
    }
    Ok(Value::Tensor(this.graph.permute(tensor, &axes(&arguments[1], &shape)?)))
}

fn transpose(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.swap(axis(&arguments[1], &shape)?, axis(&arguments[2], &shape)?);
    Ok(Value::Tensor(this.graph.permute(tensor, &order)))
}

fn t(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    if shape.len() > 2 {
        refuse!("`t` is for matrices, but the shape is {}; use `transpose(-2, -1)`", ShapeText(&shape));
    }
    Ok(Value::Tensor(this.graph.permute(tensor, &(0..shape.len()).rev().collect::<Vec<_>>())))
}

fn expand(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let ((tensor, shape), mut wanted) = (shaped(this, &arguments[0])?, arguments[1].as_sizes()?);
    for (size, current) in wanted.iter_mut().rev().zip(shape.iter().rev()).filter(|(size, _)| size.is(-1)) {
        *size = current.clone();
    }
    if broadcast_shapes(&[&shape, &wanted]).ok().as_ref() != Some(&wanted) {
        refuse!("{} does not broadcast to {}: only a size of 1 can be repeated", ShapeText(&shape), ShapeText(&wanted));
    }
    this.graph.check_shape(&wanted)?;
    Ok(Value::Tensor(this.graph.expand(tensor, &wanted)))
}

fn flip(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    let is_empty = arguments[1].as_list().is_ok_and(<[Value]>::is_empty);
    let axes = if is_empty { Vec::new() } else { axes(&arguments[1], &shape)? };
    Ok(Value::Tensor(axes.into_iter().fold(tensor, |tensor, axis| this.graph.flip(tensor, axis))))
}

fn narrow(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    let (axis, written, length) = (axis(&arguments[1], &shape)?, arguments[2].as_size()?, arguments[3].as_size()?);
    let start = this.resolve_position(&written, &shape[axis])?;
    let rule =
        || format!("{length} elements from position {written} do not fit dimension {axis} of {}", ShapeText(&shape));
    for slack in [start.clone(), &length - 1, &shape[axis] - &start - &length] {
        this.graph.require(slack, rule)?;
    }
    Ok(Value::Tensor(this.graph.slice(tensor, Window::new(axis, start, 1), &length)))
}
