//! The call of the template in `attention.cuh`.

use super::{Arguments, Rows};
use crate::emit::cuda::{braced, instruction};
use crate::graph::DType;
use crate::graph::opaque::Code;
use tensor_abi::cuda::{ATTENTION_ROWS, ATTENTION_SHARED, THREADS};

pub(super) fn code(Arguments { sizes, scale, diagonal, tensors }: &Arguments, is_backward: bool, widest: i64) -> Code {
    let scalars = format!("{}, {},\n", instruction::constant(*scale, DType::F32), diagonal.code());
    let tensors = tensors.iter().map(|(_, rows)| match rows {
        Some(Rows { operand, offset, batch_stride, head_stride, row_stride }) => {
            let [offset, batch, head, row] = [offset, batch_stride, head_stride, row_stride].map(|size| size.code());
            format!("{{p{operand} + ({offset}), {batch}, {head}, {row}}},\n")
        }
        None => "{},\n".into(),
    });
    let fields: String = sizes.iter().map(|(_, size)| size.code() + ", ").chain([scalars]).chain(tensors).collect();
    let description = braced("const Attention<Index> attention =", &fields);

    let [batches, heads, key_heads, queries, keys, ..] = sizes.each_ref().map(|(_, size)| size);
    let mut blocks = batches * heads * queries.quotient_up(ATTENTION_ROWS as i64);
    if is_backward {
        blocks = blocks + batches * key_heads * keys.quotient_up(ATTENTION_ROWS as i64);
    }
    // The threads of a row's team each hold so many of its columns.
    let columns = (widest as usize).div_ceil(THREADS / ATTENTION_ROWS);
    let template = if is_backward { "attend_backward" } else { "attend" };
    Code::Cuda {
        statements: format!(
            "{};\n{template}<{columns}>((float*)shared, attention, Index(blockIdx.x));\n",
            description.trim_end()
        ),
        blocks: blocks.bound(),
        shared_bytes: 4 * ATTENTION_SHARED as i64,
    }
}
