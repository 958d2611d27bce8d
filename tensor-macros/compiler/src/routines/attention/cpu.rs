//! The calls of `tensor-kernels`' routines.

use super::cached::Cached;
use super::{Arguments, Dropout, Flash, Pass, Rows, widest};
use crate::emit::cpu::instruction::{float, pointer, unsigned};
use crate::emit::indented;
use crate::graph::DType;
use crate::graph::opaque::{Code, View, Views};

pub(super) fn code(flash: &Flash, views: &Views) -> Code {
    let direction = if flash.is_backward() { "backward" } else { "forward" };
    Code::Cpu {
        statements: format!("{}attention.{direction}(call);\n", description(&flash.arguments(views))),
        scratch_bytes: format!("attention_scratch_bytes({})", widest(views)),
    }
}

pub(super) fn cached_code(cached: &Cached, views: &Views) -> Code {
    let start = |view: &View| pointer(view.operand, &view.offset);
    let (records, method) = match cached.pass {
        Pass::Split => (views.results[0].as_ref(), "split"),
        Pass::Merge => (views.inputs.last(), "finish"),
        _ => (None, "finish"),
    };
    let fields = format!(
        "attention,\nplaces: {},\nwindow: {},\nis_bf16: {},\nrecords: {},\nsplit_tokens: {},\n",
        start(&views.inputs[3]),
        cached.attention.window.map_or("usize::MAX".into(), |window| window.to_string()),
        views.inputs[1].dtype == DType::Bf16,
        records.map_or("::core::ptr::null_mut()".into(), start),
        cached.records.as_ref().map_or(0, |records| records.tokens),
    );
    let (attention, fields) = (description(&cached.arguments(views)), indented(&fields));
    Code::Cpu {
        statements: format!("{attention}let cached = CachedAttention {{\n{fields}}};\ncached.{method}(call);\n"),
        scratch_bytes: format!("cached_attention_scratch_bytes({})", widest(views)),
    }
}

/// Declares `attention`.
fn description(Arguments { sizes, scale, diagonal, dropout, tensors }: &Arguments) -> String {
    let sizes = sizes.iter().map(|(name, size)| (*name, size)).chain([("diagonal", diagonal)]);
    let sizes = sizes.map(|(name, size)| format!("{name}: {},\n", unsigned(&size.code())));
    let tensors = tensors.iter().map(|(name, rows)| match rows {
        Some(Rows { operand, dtype, offset, batch_stride, head_stride, row_stride }) => format!(
            "{name}: Rows {{ data: {}{}, batch_stride: {}, head_stride: {}, row_stride: {} }},\n",
            pointer(*operand, offset),
            if *dtype == DType::F32 { "" } else { ".cast()" },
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
    format!("let attention = Attention {{\n{}}};\n", indented(&fields))
}
