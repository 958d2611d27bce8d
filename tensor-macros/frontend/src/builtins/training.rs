//! Gradients, modes and writes.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Evaluator, Value, define};
use tensor_compiler::{autodiff, graph};

pub const PUBLIC: &[Definition] = &[
    define("backward", "loss", |this, given| {
        this.interface.training.takes_gradients = true;
        loss(this, &given[0]).and_then(|loss| this.backward(loss))
    }),
    define("grad", "output input", grad),
    define("with_gradient", "output inputs backward", |this, given| {
        this.with_gradient(&given[0], &given[1], &given[2])
    }),
    define("parameters", "block", |this, given| {
        Ok(Value::List(this.parameters(&given[0])?.into_iter().map(|(_, tensor)| tensor).collect()))
    }),
    define("named_parameters", "block", |this, given| {
        let pair = |(key, tensor): (String, Value)| Value::List([Value::Text(key.into()), tensor].into());
        Ok(Value::List(this.parameters(&given[0])?.into_iter().map(pair).collect()))
    }),
    define("detach", "input", |this, given| {
        this.tensor(&given[0]).map(|tensor| Value::Tensor(this.graph.detach(tensor)))
    }),
    define("step", "optimizer block gradients", |this, given| match given {
        [Value::Optimizer(optimizer), block, Value::Gradients(gradients)] => {
            this.step(optimizer, &this.block_behind(block)?, gradients).map(|()| Value::unit())
        }
        [Value::Optimizer(_), _, other] => refuse!(
            "`gradients` of `step` should come from `backward()`, but it is {}; write `opt.step(self, loss.backward())`",
            this.describe(other)
        ),
        _ => refuse!("a step belongs to an optimizer, as in `opt.step(self, loss.backward())`"),
    }),
    define("lerp_", "target source weight", |this, given| {
        this.blend(&this.block_behind(&given[0])?, &this.block_behind(&given[1])?, &given[2]).map(|()| Value::unit())
    }),
    define("assign", "field value", |this, given| this.assign_place(&given[0], &given[1]).map(|()| Value::unit())),
    define("training", "block=None", |this, arguments| {
        let is_training = match arguments[0].given() {
            None => this.training(),
            Some(Value::Block(block)) => block.training,
            Some(other) => return other.mismatch("a block"),
        };
        this.has_seen_training |= is_training;
        Ok(Value::Bool(is_training))
    }),
    define("eval", "block", |_, given| {
        let Value::Block(mut block) = given[0].clone() else { return given[0].mismatch("a block") };
        block.training = false;
        Ok(Value::Block(block))
    }),
];

fn loss(this: &mut Evaluator, value: &Value) -> Result<graph::Value> {
    let loss = this.tensor(value)?;
    let node = &this.graph[loss];
    if !node.dtype.is_float() || node.shape.iter().any(|size| !size.is(1)) {
        refuse!(
            "a gradient is taken of one float, but this is {}; reduce it with `mean()` or `sum()`",
            this.describe(value)
        );
    }
    Ok(loss)
}

fn grad(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let output = loss(this, &arguments[0])?;
    let input = this.tensor(&arguments[1])?;
    if !this.graph[input].dtype.is_float() {
        refuse!("only floats have gradients, but this is {}", this.describe(&arguments[1]));
    }
    this.interface.training.takes_gradients |= this.field_behind(input).is_some();
    match autodiff::gradients(&mut this.graph, output, &[input])?[0] {
        Some(gradient) => Ok(Value::Tensor(gradient)),
        None => refuse!(
            "no gradient reaches this input: the output does not depend on it, or only through `detach` or a comparison"
        ),
    }
}
