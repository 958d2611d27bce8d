//! Declares a weight, in the layout that its products read fastest.

use crate::graph::Place;
use crate::operands::Use;
use crate::{Element, Weight};

pub fn declaration(Weight { name, tensor, usage, is_parameter }: &Weight, field: &str) -> String {
    let storage = match usage {
        _ if !is_parameter => "",
        Use::OutputsFirst => "#[packed]\n",
        Use::OutputsLast => "#[packed(1)]\n",
        Use::TransposedFilters => "#[packed]\n#[summed_dim(0)]\n",
        Use::Recurrent => "#[packed(1)]\n#[fewest_bits(16)]\n",
        Use::Unpacked => "#[fewest_bits(16)]\n",
        Use::Table => "#[fewest_bits(8)]\n",
        // Exporters give biases and norms' scales more dimensions, and their rounding would reach every result.
        Use::Elementwise | Use::Statistic if tensor.shape.len() > 1 => "#[fewest_bits(32)]\n",
        Use::Elementwise | Use::Statistic => "",
    };
    // The codes of an integer product are never trained, and a `bf16` holds each exactly.
    let holds_codes =
        matches!(&tensor.place, Place::Dequantized(parts) if parts.scale.is_none() && parts.codes.element.bits() <= 8);
    let storage = match storage {
        _ if holds_codes && *usage < Use::OutputsLast => "#[frozen]\n#[fewest_bits(32)]\n".into(),
        packed if holds_codes => format!("{packed}#[bf16]\n"),
        other => other.into(),
    };
    let dtype = match tensor.element {
        element if element.is_float() => None,
        Element::Bool => Some("dtype = bool".into()),
        Element::Uint8 => Some("dtype = u8".into()),
        _ => Some("dtype = i32".into()),
    };
    let arguments = Vec::from_iter(tensor.shape.iter().map(usize::to_string).chain(dtype)).join(", ");
    format!("#[key = {name:?}]\n{storage}{field}: {}![{arguments}],", if *is_parameter { "Param" } else { "Buffer" })
}
