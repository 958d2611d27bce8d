//! Attention's kernel: a description for the shared routine.

use super::body::with_declarations;
use super::instruction::{float, pointer, unsigned};
use crate::emit::indented;
use crate::plan::{Attention, Rows};

pub(super) fn kernel_body(attention: &Attention) -> String {
    let sizes = attention.named_sizes().chain([("diagonal", attention.diagonal_code())]);
    let sizes = sizes.map(|(name, size)| format!("{name}: {},\n", unsigned(&size)));
    let tensors = attention.named_tensors().map(|(name, rows)| match rows {
        Some(Rows { operand, offset, strides }) => {
            let strides = strides.each_ref().map(|stride| stride.code()).join(", ");
            format!("{name}: Rows {{ data: {}, strides: [{strides}] }},\n", pointer(*operand, offset))
        }
        None => format!("{name}: Rows::NONE,\n"),
    });
    let fields: String = sizes.chain([format!("scale: {},\n", float(attention.scale.get()))]).chain(tensors).collect();
    let direction = if attention.is_backward { "backward" } else { "forward" };
    with_declarations(
        &attention.operands,
        &format!("let attention = Attention {{\n{}}};\nattention.{direction}(call);\n", indented(&fields)),
    )
}
