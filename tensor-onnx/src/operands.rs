//! What operators do with their inputs.

use crate::graph::Node;

/// Whether the input at `position` sets a shape or an option, so that the build must know its values.
pub fn is_static(node: &Node, position: usize) -> bool {
    match node.standard() {
        "ConstantOfShape" | "Range" | "BlackmanWindow" | "HammingWindow" | "HannWindow" => true,
        "Slice" | "Resize" | "Upsample" | "Col2Im" | "DFT" => position > 0,
        "Reshape" | "Expand" | "Tile" | "Squeeze" | "Unsqueeze" | "Split" | "SplitToSequence" | "TopK" | "CumSum"
        | "CumProd" | "Trilu" | "CenterCropPad" | "AffineGrid" | "OneHot" | "SequenceAt" | "SequenceErase" => {
            position == 1
        }
        "Pad" | "STFT" => position == 1 || position == 3,
        "MaxUnpool" | "Dropout" | "SequenceInsert" => position == 2,
        operator => operator.starts_with("Reduce") && position == 1,
    }
}

/// Whether the node reads more of that input than its shape and type.
pub fn reads_values(node: &Node, position: usize) -> bool {
    match node.standard() {
        "Shape" | "Size" | "EyeLike" | "RandomNormalLike" | "RandomUniformLike" | "SequenceLength" => false,
        "CastLike" => position == 0,
        _ => true,
    }
}

/// What a weight is for, which decides how it is stored. Of several uses, the last kind here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Elementwise,
    /// A batch norm's statistics and a quantisation's scales are not trained.
    Statistic,
    /// Its rows are looked up.
    Table,
    /// The weight of a product that has no packed form.
    Unpacked,
    /// A recurrent layer's `[directions, outputs, inputs]`.
    Recurrent,
    TransposedFilters,
    /// A matrix of `[inputs, outputs]`.
    OutputsLast,
    /// A matrix of `[outputs, inputs]`, or filters.
    OutputsFirst,
}

/// `rank` is that of the input at `position`.
pub fn use_of(node: &Node, position: usize, rank: usize) -> Use {
    match (node.standard(), position, rank) {
        ("Gemm", 1, 2) if node.integer("transB").unwrap_or(0) != 0 => Use::OutputsFirst,
        ("Gemm" | "MatMul" | "MatMulInteger", 1, 2) | ("QLinearMatMul", 3, 2) => Use::OutputsLast,
        ("Conv" | "ConvInteger", 1, 3 | 4) | ("QLinearConv", 3, 3 | 4) => Use::OutputsFirst,
        ("ConvTranspose", 1, 3 | 4) => Use::TransposedFilters,
        ("LSTM" | "GRU" | "RNN", 1 | 2, 3) => Use::Recurrent,
        ("Conv" | "ConvTranspose" | "GroupedMatMul", 1, _) | ("Gemm" | "MatMul" | "Einsum", 0 | 1, _) => Use::Unpacked,
        ("Gather", 0, 2) => Use::Table,
        ("BatchNormalization", 3 | 4, _) | ("QuantizeLinear" | "DequantizeLinear", 1, _) => Use::Statistic,
        ("QLinearConv" | "QLinearMatMul", 1 | 4 | 6, _) => Use::Statistic,
        _ => Use::Elementwise,
    }
}
