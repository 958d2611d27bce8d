//! The primitive reductions and matmul, and what the library asks of tensors and checks in them.

use super::shapes::{axes, shaped};
use crate::diagnostic::{Result, listed, refuse, suggestion};
use crate::eval::{Definition, Evaluator, Sum, Value, define};
use tensor_compiler::graph::{DType, Function, Reduction, Role, broadcast_shapes};
use tensor_compiler::size::Size;

pub const PUBLIC: &[Definition] = &[
    define("sum", "input dim=None keepdim=false", |this, given| reduce(this, given, Reduction::Sum)),
    define("amax", "input dim=None keepdim=false", |this, given| reduce(this, given, Reduction::Max)),
    define("amin", "input dim=None keepdim=false", |this, given| reduce(this, given, Reduction::Min)),
    define("matmul", "input other", |this, given| {
        let (lhs, rhs) = (this.tensor(&given[0])?, this.tensor(&given[1])?);
        Ok(Value::Tensor(this.graph.matmul(lhs, rhs)?))
    }),
];

pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("dtype", "input", |this, given| this.tensor(&given[0]).map(|tensor| Value::DType(this.graph[tensor].dtype))),
    define("cast", "input dtype", |this, given| this.convert(&given[0], given[1].as_dtype()?)),
    define("is_constant", "value", |_, given| Ok(Value::Bool(given[0].is_constant()))),
    define("is_list", "value", |_, given| Ok(Value::Bool(matches!(given[0], Value::List(_))))),
    define("is_text", "value", |_, given| Ok(Value::Bool(matches!(given[0], Value::Text(_))))),
    define("is_integer", "value", |_, given| Ok(Value::Bool(matches!(given[0], Value::Int(_))))),
    define("is_same", "tensor other", |this, given| {
        Ok(Value::Bool(this.tensor(&given[0])? == this.tensor(&given[1])?))
    }),
    // Joins strings and numbers, for a key.
    define("text", "parts", |this, given| {
        let written = |part: &Value| part.as_text().map_or_else(|_| this.show(part), String::from);
        Ok(Value::Text(given[0].as_list()?.iter().map(written).collect::<String>().into()))
    }),
    // Whether a condition holds for all bounded sizes.
    define("is_proved", "condition", |_, given| Ok(Value::Bool(matches!(given[0], Value::Bool(true))))),
    define("custom_gradient", "value equivalent", |this, given| {
        if given.iter().all(Value::is_constant) {
            return Ok(given[0].clone());
        }
        let (value, equivalent) = (this.tensor(&given[0])?, this.tensor(&given[1])?);
        Ok(Value::Tensor(this.graph.custom_gradient(value, equivalent)))
    }),
    define("overwrite", "contents value", |this, given| {
        let contents = this.tensor(&given[0])?;
        let Some(field) = this.field_behind(contents) else {
            refuse!("running statistics are written in training, so they must be `Buffer![..]` fields, or `None`")
        };
        this.assign_place(&field, &given[1]).map(|()| Value::unit())
    }),
    // How many elements a reduction over `dim` combines.
    define("reduced_count", "input dim", |this, given| {
        let (_, shape) = shaped(this, &given[0])?;
        Ok(Value::Int(Size::product(axes(&given[1], &shape)?.into_iter().map(|axis| &shape[axis]))))
    }),
    define("check_index", "indices limit noun", check_index),
    define("check", "condition message", check),
    define("check_option", "name value options", check_option),
    define("check_below", "value limit message", |this, given| {
        let value = this.tensor_as(&given[0], DType::U32)?;
        this.guard_each_iteration(value, given[1].as_size()?, given[2].as_text()?.into());
        Ok(Value::unit())
    }),
    define("bound", "size", |_, given| Ok(Value::Int(given[0].as_size()?.bound().into()))),
    define("common_shape", "shapes", |_, given| {
        let shapes = given[0].as_list()?.iter().map(Value::as_sizes).collect::<Result<Vec<_>>>()?;
        Ok(Value::sizes(&broadcast_shapes(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())?))
    }),
];

fn reduce(this: &mut Evaluator, arguments: &[Value], reduction: Reduction) -> Result<Value> {
    let (tensor, shape) = shaped(this, &arguments[0])?;
    let axes = axes(&arguments[1], &shape)?;
    let reduced = this.graph.reduce(reduction, tensor, &axes);
    if reduction == Reduction::Sum && axes.iter().any(|&axis| !shape[axis].is(1)) {
        let count = axes.iter().map(|&axis| shape[axis].bound()).product();
        let sum = Sum { name: "sum", sum: reduced, base: None, terms: tensor, count };
        this.check_sum(sum, |graph, terms| graph.reduce(reduction, terms, &axes))?;
    }
    if arguments[2].as_bool()? {
        return Ok(Value::Tensor(reduced));
    }
    let kept: Vec<Size> =
        shape.into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, size)| size).collect();
    Ok(Value::Tensor(this.graph.reshape(reduced, &kept)))
}

/// Fails the call unless every index is below the limit.
fn check_index(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (indices, noun) = (this.tensor(&arguments[0])?, arguments[2].as_text()?);
    let largest = this.largest_bits(indices);
    let source = this.argument_behind(largest).map_or("a tensor".into(), |name| format!("`{name}`"));
    let message = match this.graph[indices].dtype {
        DType::I32 => format!("{source} holds the {noun} {{signed}}, which is out of bounds for a size of {{limit}}"),
        _ => format!("{source} holds the {noun} {{value}}, but each must be below {{limit}}"),
    };
    this.guard_each_iteration(largest, arguments[1].as_size()?, message);
    Ok(Value::unit())
}

/// Refuses a string that is not among the options.
fn check_option(_: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (name, value) = (arguments[0].as_text()?, arguments[1].as_text()?);
    let options = arguments[2].as_list()?.iter().map(Value::as_text).collect::<Result<Vec<_>>>()?;
    if !options.contains(&value) {
        let quoted: Vec<String> = options.iter().map(|option| format!("{option:?}")).collect();
        refuse!(
            "`{name}` is {}, not {value:?}{}",
            listed(&quoted, "or"),
            suggestion(value, options).replace('`', "\"")
        );
    }
    Ok(Value::unit())
}

/// Fails the call unless a scalar condition holds.
fn check(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let fails = this.apply(Function::Not, &arguments[..1])?;
    let fails = this.tensor_as(&fails, DType::U32)?;
    let is_scalar =
        |name: &&str| this.graph.storages.iter().any(|storage| storage.name == *name && storage.role == Role::Scalar);
    let source = this
        .argument_behind(fails)
        .filter(is_scalar)
        .map_or(String::new(), |name| format!("`{name}` is out of range: "));
    this.guard_each_iteration(fails, Size::ONE, source + arguments[1].as_text()?);
    Ok(Value::unit())
}
