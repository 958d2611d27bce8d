//! Integer arithmetic that wraps around, and the divisions that the library builds on.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Evaluator, Value, define};
use tensor_compiler::graph::{DType, Function};

pub const PUBLIC: &[Definition] = &[
    define("wrapping_add", "input other", |this, given| wrapping(this, Function::Add, given)),
    define("wrapping_sub", "input other", |this, given| wrapping(this, Function::Sub, given)),
    define("wrapping_mul", "input other", |this, given| wrapping(this, Function::Mul, given)),
    define("wrapping_shl", "input other", |this, given| {
        // Rust takes the amount modulo the width too.
        let dtype = this.tensor(&given[0]).map(|input| this.graph[input].dtype)?;
        let amount = this.apply(Function::BitAnd, &[given[1].clone(), Value::int(8 * dtype.bytes() - 1)])?;
        let amount = this.tensor(&amount).map(|amount| Value::Tensor(this.graph.cast(amount, dtype)))?;
        wrapping(this, Function::ShiftLeft, &[given[0].clone(), amount])
    }),
];

pub const FOR_THE_LIBRARY: &[Definition] = &[
    // The quotient is rounded towards zero.
    define("quotient", "input other", |this, given| this.apply(Function::Quotient, given)),
    define("mul_div", "input factor divisor", |this, given| {
        let inputs = given.iter().map(|input| this.tensor_as(input, DType::U32)).collect::<Result<Vec<_>>>()?;
        Ok(Value::Tensor(this.graph.broadcast(Function::MulDiv, &inputs)?))
    }),
];

fn wrapping(this: &mut Evaluator, function: Function, inputs: &[Value]) -> Result<Value> {
    let tensors = this.operands(function, inputs)?;
    if let Some(position) = tensors.iter().position(|&tensor| !this.graph[tensor].dtype.is_integer()) {
        refuse!("only integers wrap around, but this is {}", this.describe(&inputs[position]));
    }
    Ok(Value::Tensor(this.graph.broadcast(function, &tensors)?))
}
