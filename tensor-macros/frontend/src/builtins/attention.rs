//! The call of the fused attention kernel, for the library, which has checked its arguments.

use crate::diagnostic::Result;
use crate::eval::{Arguments, Definition, Evaluator, Value, define};
use tensor_compiler::routines::Attention;

pub const FOR_THE_LIBRARY: &[Definition] =
    &[define("fused_attention", "operands mask diagonal scale definition", fused_attention)];

/// A diagonal is `None`, zero or a scalar. The definition is a function of the queries, keys and values.
fn fused_attention(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (mask, diagonal) = (arguments[1].given(), arguments[2].given());
    let moved = diagonal.filter(|diagonal| !diagonal.is_constant());
    let operands = arguments[0].as_list()?.iter().chain(mask).chain(moved).map(|operand| this.tensor(operand));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = operands.into_iter().map(|operand| this.graph.alias(operand)).collect();
    let scale = arguments[3].as_number()?.into();
    let attention =
        Attention { scale, has_mask: mask.is_some(), is_causal: diagonal.is_some(), has_diagonal: moved.is_some() };
    let given = Arguments::positional(operands[..3].iter().copied().map(Value::Tensor).collect());
    let definition = this.call_value(&arguments[4], given)?;
    let definition = this.tensor(&definition)?;
    Ok(Value::Tensor(attention.add_to(&mut this.graph, &operands, definition)))
}
