//! Between a file's little-endian elements, which need not be aligned, and words.

use crate::element::ElementKind;
use safetensors::Dtype;

/// Fills the words from as many elements, or says which value does not fit.
type Decoder = fn(&[u8], ElementKind, &mut [u32]) -> Result<(), String>;

pub(super) fn decoder(dtype: Dtype, element: ElementKind) -> Result<Decoder, String> {
    macro_rules! floats {
        ($type:ty, $bits:expr) => {
            |bytes, _, words| {
                let pairs = words.iter_mut().zip(bytes.as_chunks().0);
                pairs.for_each(|(word, chunk)| *word = $bits(<$type>::from_le_bytes(*chunk)));
                Ok(())
            }
        };
    }
    macro_rules! integers {
        ($type:ty) => {
            |bytes, element, words| {
                for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
                    let number = <$type>::from_le_bytes(*chunk);
                    *word = element
                        .encode(number as f64)
                        .ok_or_else(|| format!("holds {number}, which is not a {element}"))?;
                }
                Ok(())
            }
        };
    }
    Ok(match (dtype, element) {
        (Dtype::F32, ElementKind::F32 | ElementKind::Bf16) => floats!(u32, u32::from),
        (Dtype::F64, ElementKind::F32 | ElementKind::Bf16) => floats!(f64, |number| (number as f32).to_bits()),
        (Dtype::F16, ElementKind::F32 | ElementKind::Bf16) => floats!(u16, widened),
        (Dtype::BF16, ElementKind::F32 | ElementKind::Bf16) => floats!(u16, |bits| u32::from(bits) << 16),
        (Dtype::I64, _) => integers!(i64),
        (Dtype::I32, _) => integers!(i32),
        (Dtype::I16, _) => integers!(i16),
        (Dtype::I8, _) => integers!(i8),
        (Dtype::U64, _) => integers!(u64),
        (Dtype::U32, _) => integers!(u32),
        (Dtype::U16, _) => integers!(u16),
        (Dtype::U8 | Dtype::BOOL, _) => integers!(u8),
        _ => return Err(format!("holds {dtype}, which cannot be read as {element}")),
    })
}

/// The bits of the `f32` that equals an `f16`.
fn widened(half: u16) -> u32 {
    const SMALLEST: f32 = 1.0 / (1 << 24) as f32;
    let (sign, magnitude) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7fff));
    sign | match magnitude >> 10 {
        0 => (magnitude as f32 * SMALLEST).to_bits(),
        31 => magnitude << 13 | f32::INFINITY.to_bits(),
        _ => (magnitude << 13) + ((127 - 15) << 23),
    }
}

pub(super) fn saved_type(element: ElementKind) -> Dtype {
    match element {
        ElementKind::F32 => Dtype::F32,
        ElementKind::Bf16 => Dtype::BF16,
        ElementKind::U32 => Dtype::I64,
        ElementKind::U8 => Dtype::U8,
        ElementKind::Bool => Dtype::BOOL,
    }
}

/// Replaces `bytes` with the words as elements of `saved_type`.
pub(super) fn encode(element: ElementKind, words: &[u32], bytes: &mut Vec<u8>) {
    let words = words.iter().copied();
    bytes.clear();
    match element {
        ElementKind::F32 => bytes.extend(words.flat_map(u32::to_le_bytes)),
        ElementKind::Bf16 => bytes.extend(words.flat_map(|word| ((word >> 16) as u16).to_le_bytes())),
        ElementKind::U32 => bytes.extend(words.flat_map(|word| i64::from(word).to_le_bytes())),
        ElementKind::U8 | ElementKind::Bool => bytes.extend(words.map(|word| word as u8)),
    }
}
