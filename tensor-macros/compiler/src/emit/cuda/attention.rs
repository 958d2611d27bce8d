//! Attention's kernel: a description for the template.

use super::{Body, braced, instruction};
use crate::graph::DType;
use crate::plan::{Attention, Rows};

/// As in the template: the rows that a block owns, and its shared memory.
const TEAMS: i64 = 16;
const SHARED_FLOATS: i64 = (16 + 64) * 33;

pub(super) fn body(attention: &Attention) -> Body {
    let sizes = attention.named_sizes().map(|(_, size)| format!("{size}, "));
    let scalars =
        format!("{}, {},\n", instruction::constant(attention.scale.get(), DType::F32), attention.diagonal_code());
    let tensors = attention.named_tensors().map(|(_, rows)| match rows {
        Some(Rows { operand, offset, strides }) => {
            format!(
                "{{p{operand} + ({}), {}}},\n",
                offset.code(),
                strides.each_ref().map(|stride| stride.code()).join(", ")
            )
        }
        None => "{},\n".into(),
    });
    let description =
        braced("const Attention<Index> attention =", &sizes.chain([scalars]).chain(tensors).collect::<String>());

    let [batches, heads, key_heads, queries, keys, ..] = &attention.sizes;
    let mut blocks = batches * heads * queries.quotient_up(TEAMS);
    if attention.is_backward {
        blocks = blocks + batches * key_heads * keys.quotient_up(TEAMS);
    }
    let (routine, columns) =
        (if attention.is_backward { "attend_backward" } else { "attend" }, (attention.widest() + 15) / 16);
    let code = format!("{};\n{routine}<{columns}>(shared, attention, Index(blockIdx.x));\n", description.trim_end());
    Body { code, blocks: blocks.bound(), shared_floats: SHARED_FLOATS }
}
