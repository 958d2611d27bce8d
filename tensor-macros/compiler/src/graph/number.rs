//! Constants, and how each element type holds them.

use super::DType;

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

/// The float of `dtype` that is nearest to `x`, with ties to even. Other types leave it as it is.
pub(crate) fn rounded(x: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F32 => (x as f32).into(),
        DType::Bf16 if !x.is_nan() => {
            let bits = (x as f32).to_bits();
            f32::from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000).into()
        }
        _ => x,
    }
}

/// The integer of `dtype` that has the low bits of `exact`.
pub(crate) fn wrapped(exact: i64, dtype: DType) -> f64 {
    let (low, high) = dtype.range().expect("only integers wrap around");
    (exact.wrapping_sub(low).rem_euclid(high - low + 1) + low) as f64
}

/// The 32 bits that a kernel computes with for the constant `x`.
pub(crate) fn bits(x: f64, dtype: DType) -> u32 {
    if dtype.is_float() { (x as f32).to_bits() } else { x as i64 as u32 }
}
