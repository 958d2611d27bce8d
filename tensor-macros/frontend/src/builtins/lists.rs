//! Methods of arrays, ranges and constants, as Rust spells them. Iterators are evaluated at once.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Arguments, Definition, Evaluator, Range, Value, define};
use std::rc::Rc;
use tensor_compiler::graph::Function;
use tensor_compiler::size::Size;

pub const PUBLIC: &[Definition] = &[
    define("len", "list", |this, given| Ok(Value::int(this.elements(&given[0])?.len()))),
    define("iter", "list", |this, given| rearranged(this, given, |_| ())),
    define("into_iter", "list", |this, given| rearranged(this, given, |_| ())),
    define("rev", "list", |this, given| match &given[0] {
        Value::Range(range)
            if [&range.start, &range.end].iter().any(|end| end.as_ref().and_then(Size::as_constant).is_none()) =>
        {
            refuse!(
                "`rev` needs a range with two constant ends; reverse a tensor with `x.flip(0)`, or loop over one with `scan`"
            )
        }
        _ => rearranged(this, given, |items| items.reverse()),
    }),
    define("enumerate", "list", |this, given| {
        let items = this.elements(&given[0])?.into_iter().enumerate();
        let pairs = items.map(|(index, item)| Value::List([Value::int(index), item].into())).collect();
        Ok(this.derived_from(given, Value::List(pairs)))
    }),
    define("zip", "list other", |this, given| {
        let pairs = this.elements(&given[0])?.into_iter().zip(this.elements(&given[1])?);
        let pairs = pairs.map(|pair| Value::List(<[Value; 2]>::from(pair).into())).collect();
        Ok(this.derived_from(given, Value::List(pairs)))
    }),
    define("chain", "list other", |this, given| {
        let both = [this.elements(&given[0])?, this.elements(&given[1])?].concat();
        Ok(this.derived_from(given, Value::List(both.into())))
    }),
    define("map", "list function", |this, given| {
        let items = this.elements(&given[0])?.into_iter();
        let results = items.map(|item| this.call_value(&given[1], Arguments::positional(vec![item])));
        let results = results.collect::<Result<_>>()?;
        Ok(this.derived_from(given, Value::List(results)))
    }),
    define("fold", "list initial function", |this, given| {
        let mut items = this.elements(&given[0])?.into_iter();
        items.try_fold(given[1].clone(), |total, item| {
            this.call_value(&given[2], Arguments::positional(vec![total, item]))
        })
    })
    .or_for_a_tensor("col2im"),
    define("scan", "combine_fn init xs dim=0 reverse=false", |this, given| {
        this.scan(&given[0], &given[1], &given[2], given[3].as_integer()?, given[4].as_bool()?)
    }),
    define("step_by", "range step", step_by),
    define("Some", "value", |_, given| Ok(given[0].clone())),
    define("clone", "value", |_, given| Ok(given[0].clone())),
    define("max", "value other=None", |this, given| extreme(this, given, Function::Maximum, "max")),
    define("min", "value other=None", |this, given| extreme(this, given, Function::Minimum, "min")),
    define("ln", "value", |this, given| this.apply(Function::Log, given)),
    define("powf", "value exponent", |this, given| this.apply(Function::Pow, given)),
    define("powi", "value exponent", |this, given| this.apply(Function::Pow, given)),
];

fn rearranged(this: &mut Evaluator, given: &[Value], rearrange: impl FnOnce(&mut Vec<Value>)) -> Result<Value> {
    let mut items = this.elements(&given[0])?;
    rearrange(&mut items);
    Ok(this.derived_from(given, Value::List(items.into())))
}

fn step_by(this: &mut Evaluator, given: &[Value]) -> Result<Value> {
    let step @ 1.. = given[1].as_integer()? else { refuse!("a step is at least 1") };
    match &given[0] {
        Value::Range(range) if range.step == 1 => Ok(Value::Range(Rc::new(Range { step, ..Range::clone(range) }))),
        _ => rearranged(this, given, |items| *items = items.iter().step_by(step as usize).cloned().collect()),
    }
}

/// On a tensor, Rust's `max(other)` and PyTorch's `max(dim)` disagree, so neither is guessed.
fn extreme(this: &mut Evaluator, given: &[Value], function: Function, name: &str) -> Result<Value> {
    let is_scalar = |value: &Value| match value {
        Value::Tensor(tensor) => this.graph[*tensor].shape.is_empty(),
        other => !matches!(other, Value::None),
    };
    if matches!(given[0], Value::List(_) | Value::Range(_)) {
        refuse!("`{name}` is for two scalars; for an array, write `parts.fold(parts[0], {name}imum)`");
    }
    if !given.iter().all(is_scalar) {
        refuse!(
            "`{name}` is for two scalars; for a tensor, `a{name}(dim)` gives the values, `arg{name}(dim)` the indices, \
             and `{name}imum(other)` compares two"
        );
    }
    this.apply(function, given)
}
