//! Tensors that come from no other: constants, positions and random numbers.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Evaluator, Value, define};
use tensor_compiler::graph::{DType, Function};
use tensor_compiler::size::Size;

/// Each element of a constant tensor is a token in the generated code.
const MAX_CONSTANTS: usize = 1 << 16;

pub const PUBLIC: &[Definition] = &[
    define("tensor", "data dtype=None", tensor),
    define("full", "size fill_value dtype=None", full),
    define("rand", "size", |this, given| Ok(draw(this, &given[0], None, 1)?.remove(0))),
];

pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("iota", "length", |this, given| {
        let length = given[0].as_size()?;
        this.graph.check_shape(std::slice::from_ref(&length))?;
        Ok(Value::Tensor(this.graph.iota(&length)))
    }),
    // The elements of a tensor as constants and sizes, or `None` if they depend on more than those.
    define("known", "input", |this, given| this.known(&given[0])),
    define("size_vector", "sizes", |this, given| {
        let sizes = given[0]
            .as_list()?
            .iter()
            .map(|size| this.tensor_as(size, DType::I32).map(|scalar| this.graph.reshape(scalar, &[Size::ONE])));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        Ok(Value::Tensor(this.graph.concat(&sizes, 0)))
    }),
    // Gives the numbers of `rand`, and the next 24 bits of the same draws as a second tensor.
    define("rand_digits", "size key=None", |this, given| {
        Ok(Value::List(draw(this, &given[0], given[1].given(), 2)?.into()))
    }),
    // The uniform numbers that two words give at those positions. All three broadcast.
    define("keyed_uniform", "first second positions", |this, given| this.apply(Function::Uniform, given)),
    // Draws that are given one such key are equal.
    define("rand_key", "", |this, _| Ok(Value::List(new_key(this)?.into()))),
];

/// `torch.tensor`, of nested arrays of constants.
fn tensor(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (mut shape, mut elements) = (Vec::new(), vec![&arguments[0]]);
    while let Some(Value::List(first)) = elements.first() {
        if elements.iter().any(|row| !row.as_list().is_ok_and(|row| row.len() == first.len())) {
            refuse!("the rows of a `tensor` need one length, and the first has {}", first.len());
        }
        if elements.len() * first.len() > MAX_CONSTANTS {
            refuse!("a `tensor` has at most {MAX_CONSTANTS} constants; keep more in a `Buffer![..]`");
        }
        shape.push(Size::from(first.len() as i64));
        this.graph.check_tensor(&shape)?;
        elements = elements.iter().flat_map(|row| row.as_list().expect("each was a list")).collect();
    }
    let typed = |element: &&Value| match element {
        Value::Bool(truth) => Ok((f64::from(*truth), DType::Bool)),
        Value::Float(number) => Ok((*number, DType::F32)),
        Value::Int(size) if let Some(whole) = size.as_constant() => {
            Ok((whole as f64, if whole < 0 { DType::I32 } else { DType::U32 }))
        }
        other => {
            refuse!("a `tensor` is made of constant numbers, not {}; `stack` joins other values", this.describe(other))
        }
    };
    let (mut numbers, types): (Vec<f64>, Vec<DType>) = elements.iter().map(typed).collect::<Result<_>>()?;
    let promoted = types.into_iter().reduce(DType::promote).expect("no size is zero");
    let dtype = arguments[1].given().map_or(Ok(promoted), Value::as_dtype)?;
    for number in &mut numbers {
        let is_held = |(least, greatest): (i64, i64)| (least as f64..=greatest as f64).contains(&number.trunc());
        if dtype.is_integer() && !dtype.range().is_some_and(is_held) {
            refuse!("{number} is outside the range of {dtype}");
        }
        *number = Function::Cast.evaluate(&[*number], dtype);
    }
    Ok(Value::Tensor(this.graph.literal(&numbers, &shape, dtype)))
}

fn full(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let shape = arguments[0].as_sizes()?;
    this.graph.check_tensor(&shape)?;
    let filler = match arguments[2].given() {
        Some(dtype) => this.tensor_as(&arguments[1], dtype.as_dtype()?)?,
        None => this.tensor(&arguments[1])?,
    };
    if !this.graph[filler].shape.is_empty() {
        return arguments[1].mismatch("a scalar to fill with");
    }
    Ok(Value::Tensor(this.graph.expand(filler, &shape)))
}

/// Each use, and each iteration of a `scan`, has its own key, so the numbers depend on neither fusion nor the number of threads.
fn new_key(this: &mut Evaluator) -> Result<[Value; 2]> {
    let mut keys = [this.random_word(), this.random_word()];
    for iteration in this.iteration_numbers() {
        keys[1] = derived_key(this, &keys[1], Value::Tensor(iteration))?;
    }
    Ok(keys)
}

/// Draws uniform numbers, and gives a tensor for each of their first `digits` digits of 24 bits.
fn draw(this: &mut Evaluator, size: &Value, key: Option<&Value>, digits: usize) -> Result<Vec<Value>> {
    let shape = size.as_sizes()?;
    this.graph.check_tensor(&shape)?;
    let positions = this.graph.iota(&Size::product(&shape));
    let mut keys = match key.map(Value::as_list).transpose()? {
        Some(words) => [words[0].clone(), words[1].clone()],
        None => new_key(this)?,
    };
    let (positions, mut drawn) = (Value::Tensor(this.graph.reshape(positions, &shape)), Vec::new());
    for digit in 0..digits {
        if digit > 0 {
            keys = [derived_key(this, &keys[0], Value::int(1))?, derived_key(this, &keys[1], Value::int(1))?];
        }
        drawn.push(this.apply(Function::Uniform, &[keys[0].clone(), keys[1].clone(), positions.clone()])?);
    }
    Ok(drawn)
}

fn derived_key(this: &mut Evaluator, key: &Value, number: Value) -> Result<Value> {
    let operands = [this.tensor(key)?, this.graph.constant(f64::from(0x9e37_79b1u32), &[], DType::U32)];
    let operands = [this.graph.broadcast(Function::Mul, &operands)?, this.tensor(&number)?];
    Ok(Value::Tensor(this.graph.broadcast(Function::Add, &operands)?))
}
