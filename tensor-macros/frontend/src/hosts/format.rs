//! The narrow forms in which frozen weights are stored.

use tensor_compiler::graph::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bf16,
}

impl Format {
    pub const ALL: [Format; 1] = [Format::Bf16];

    /// The name of the attribute that asks for the format.
    pub fn attribute(self) -> &'static str {
        match self {
            Format::Bf16 => "bf16",
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Format::Bf16 => DType::Bf16,
        }
    }
}
