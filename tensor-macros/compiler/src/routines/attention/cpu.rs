//! The call of `tensor-kernels`' routine.

use super::{Arguments, Dropout, Rows};
use crate::emit::cpu::instruction::{float, pointer, unsigned};
use crate::emit::indented;
use crate::graph::opaque::Code;

pub(super) fn code(
    Arguments { sizes, scale, diagonal, dropout, tensors }: &Arguments,
    is_backward: bool,
    widest: i64,
) -> Code {
    let sizes = sizes.iter().map(|(name, size)| (*name, size)).chain([("diagonal", diagonal)]);
    let sizes = sizes.map(|(name, size)| format!("{name}: {},\n", unsigned(&size.code())));
    let tensors = tensors.iter().map(|(name, rows)| match rows {
        Some(Rows { operand, offset, batch_stride, head_stride, row_stride }) => format!(
            "{name}: Rows {{ data: {}, batch_stride: {}, head_stride: {}, row_stride: {} }},\n",
            pointer(*operand, offset),
            batch_stride.code(),
            head_stride.code(),
            row_stride.code()
        ),
        None => format!("{name}: Rows::NONE,\n"),
    });
    let dropout = dropout.as_ref().map_or("None".into(), |Dropout { key, probability, factor }| {
        let [first, second] = key.each_ref().map(|word| pointer(word.operand, &word.offset));
        let [probability, factor] = [f64::from(*probability), *factor].map(float);
        format!("Some(Dropout {{ key: [*{first}, *{second}], probability: {probability}, factor: {factor} }})")
    });
    let scalars = format!("scale: {},\ndropout: {dropout},\n", float(*scale));
    let fields: String = sizes.chain([scalars]).chain(tensors).collect();
    let direction = if is_backward { "backward" } else { "forward" };
    Code::Cpu {
        statements: format!("let attention = Attention {{\n{}}};\nattention.{direction}(call);\n", indented(&fields)),
        scratch_bytes: format!("attention_scratch_bytes({widest})"),
    }
}
