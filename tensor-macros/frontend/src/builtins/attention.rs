//! The call of the fused attention kernel, for the library, which has checked its arguments.

use crate::diagnostic::Result;
use crate::eval::{Arguments, Definition, Evaluator, Value, define};
use tensor_compiler::routines::Attention;

pub const FOR_THE_LIBRARY: &[Definition] =
    &[define("fused_attention", "operands mask diagonal scale dropout_p random_key definition", fused_attention)];

/// A diagonal is `None`, zero or a scalar. Without dropout the random key is `None`. The definition is a function of
/// the queries, keys and values.
fn fused_attention(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let (mask, diagonal) = (arguments[1].given(), arguments[2].given());
    let moved = diagonal.filter(|diagonal| !diagonal.is_constant());
    let random_key = arguments[5].given().map(Value::as_list).transpose()?;
    let operands = arguments[0].as_list()?.iter().chain(mask).chain(moved).chain(random_key.into_iter().flatten());
    let operands = operands.map(|operand| this.tensor(operand)).collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = operands.into_iter().map(|operand| this.graph.alias(operand)).collect();
    let attention = Attention {
        scale: arguments[3].as_number()?.into(),
        has_mask: mask.is_some(),
        is_causal: diagonal.is_some(),
        has_diagonal: moved.is_some(),
        dropout: random_key.map(|_| arguments[4].as_number()).transpose()?.map(Into::into),
    };
    let given = Arguments::positional(operands[..3].iter().copied().map(Value::Tensor).collect());
    let definition = this.call_value(&arguments[6], given)?;
    let definition = this.tensor(&definition)?;
    Ok(Value::Tensor(attention.add_to(&mut this.graph, &operands, definition)))
}
