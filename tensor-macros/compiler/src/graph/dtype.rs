//! The types of elements, and constants.

/// The type of a value's elements. Later variants hold every value of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DType {
    Bool,
    U8,
    U32,
    /// Only a storage has this type. Its elements are read as `F32`, and never written.
    Bf16,
    F32,
}

impl DType {
    pub fn bytes(self) -> usize {
        match self {
            DType::Bool | DType::U8 => 1,
            DType::Bf16 => 2,
            DType::U32 | DType::F32 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        self.computed() == DType::F32
    }

    /// The type of the values that are read from a storage of this one.
    pub fn computed(self) -> DType {
        if self == DType::Bf16 { DType::F32 } else { self }
    }

    pub fn name(self) -> &'static str {
        match self {
            DType::Bool => "bool",
            DType::U8 => "u8",
            DType::U32 => "u32",
            DType::Bf16 => "bf16",
            DType::F32 => "f32",
        }
    }
}

/// An `f64` that compares by its bits, so that nodes can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number(u64);

impl Number {
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Number {
        Number(value.to_bits())
    }
}
