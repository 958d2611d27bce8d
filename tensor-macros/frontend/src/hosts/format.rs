//! The narrow forms in which frozen weights are stored.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bf16,
    Int8,
    Int4,
}

impl Format {
    pub const ALL: [Format; 3] = [Format::Bf16, Format::Int8, Format::Int4];

    /// The name of the attribute that asks for the format.
    pub fn attribute(self) -> &'static str {
        match self {
            Format::Bf16 => "bf16",
            Format::Int8 => "int8",
            Format::Int4 => "int4",
        }
    }

    /// The bits of a code, if the format has scales.
    pub fn code_bits(self) -> Option<usize> {
        match self {
            Format::Bf16 => None,
            Format::Int8 => Some(8),
            Format::Int4 => Some(4),
        }
    }
}
