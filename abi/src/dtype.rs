//! Element types, and how they combine.

use core::fmt;

/// What an element's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
}

/// Declares `DType` from a table of names, kinds and bytes.
macro_rules! dtypes {
    ($($variant:ident $name:literal $kind:ident $bytes:literal;)*) => {
        /// The type of a tensor's elements. The variants have no order: `promote` combines two.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $($variant,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(DType::$variant => Kind::$kind,)* }
            }

            /// Of one element in memory.
            #[inline]
            pub const fn bytes(self) -> usize {
                match self { $(DType::$variant => $bytes,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" Bool 1;
    U8 "u8" Unsigned 1;
    U32 "u32" Unsigned 4;
    I32 "i32" Signed 4;
    Bf16 "bf16" Float 2;
    F32 "f32" Float 4;
}

impl DType {
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Unsigned | Kind::Signed)
    }

    /// The type in which kernels compute with these elements, and sum them.
    #[inline]
    pub const fn accumulator(self) -> DType {
        match self.kind() {
            Kind::Bool | Kind::Unsigned => DType::U32,
            Kind::Signed => DType::I32,
            Kind::Float => DType::F32,
        }
    }

    /// The type of the values that are read from a storage of this one. A narrow float is widened.
    #[inline]
    pub const fn loaded(self) -> DType {
        if self.is_float() { self.accumulator() } else { self }
    }

    /// The type of an operation on both, by PyTorch's rules, with `u32` and `i32` both standing for its `int64`.
    pub fn promote(self, other: DType) -> DType {
        let wider = if self.bytes() >= other.bytes() { self } else { other };
        match (self.kind(), other.kind()) {
            _ if self == other => self,
            (Kind::Bool, _) | (Kind::Unsigned | Kind::Signed, Kind::Float) => other,
            (_, Kind::Bool) | (Kind::Float, Kind::Unsigned | Kind::Signed) => self,
            (Kind::Unsigned, Kind::Signed) | (Kind::Signed, Kind::Unsigned) => DType::I32,
            _ if self.bytes() == other.bytes() => self.accumulator(),
            _ => wider,
        }
    }

    /// The least and the greatest element, unless it is a float.
    #[inline]
    pub const fn range(self) -> Option<(i64, i64)> {
        let values = 1 << (8 * self.bytes());
        match self.kind() {
            Kind::Bool => Some((0, 1)),
            Kind::Unsigned => Some((0, values - 1)),
            Kind::Signed => Some((-values / 2, values / 2 - 1)),
            Kind::Float => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
