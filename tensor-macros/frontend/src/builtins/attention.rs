//! The calls of the attention kernels, for the library, which has checked their arguments.

use crate::diagnostic::Result;
use crate::eval::{Arguments, Definition, Evaluator, Value, define};
use tensor_compiler::graph;
use tensor_compiler::routines::{Attention, CachedAttention};

pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("fused_attention", "operands mask is_causal scale dropout_p random_key definition", fused_attention),
    define("cached_attention", "operands mask window scale definition", cached_attention),
];

/// Without dropout the random key is `None`.
fn fused_attention(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (mask, random_key) = (arguments[1].given(), arguments[5].given().map(Value::as_list).transpose()?);
    let attention = Attention {
        scale: arguments[3].as_number()?.into(),
        has_mask: mask.is_some(),
        is_causal: arguments[2].as_bool()?,
        dropout: random_key.map(|_| arguments[4].as_number()).transpose()?.map(Into::into),
    };
    let operands = arguments[0].as_list()?.iter().chain(mask).chain(random_key.into_iter().flatten());
    let (operands, definition) = defined(this, operands, &arguments[6])?;
    Ok(Value::Tensor(attention.add_to(&mut this.graph, &operands, definition)))
}

fn cached_attention(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (mask, window) = (arguments[1].given(), arguments[2].given().map(Value::as_count).transpose()?);
    let attention = CachedAttention { scale: arguments[3].as_number()?.into(), window, has_mask: mask.is_some() };
    let (operands, definition) = defined(this, arguments[0].as_list()?.iter().chain(mask), &arguments[4])?;
    Ok(Value::Tensor(attention.add_to(&mut this.graph, &operands, definition)))
}

/// Gives an alias of each operand, and the result of `definition`, which is a function of the queries, keys and values.
fn defined<'a>(
    this: &mut Evaluator,
    operands: impl Iterator<Item = &'a Value>,
    definition: &Value,
) -> Result<(Vec<graph::Value>, graph::Value)> {
    let operands = operands.map(|operand| this.tensor(operand)).collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = operands.into_iter().map(|operand| this.graph.alias(operand)).collect();
    let given = Arguments::positional(operands[..3].iter().copied().map(Value::Tensor).collect());
    let result = this.call_value(definition, given)?;
    Ok((operands, this.tensor(&result)?))
}
