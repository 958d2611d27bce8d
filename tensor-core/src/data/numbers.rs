//! The body of an array file: numbers of one type, back to back.

use super::Unnamed;
use crate::element::{Element, ElementKind};
use crate::shape::element_count;
use std::io::Read;

/// Reads all that is left of `file` as the elements of `shape`. `code` is NumPy's for their type, such as `>i4`.
pub(super) fn read<E: Element>(file: impl Read, code: &str, shape: &[usize]) -> Unnamed<Vec<E>> {
    let unknown = || format!("its type is {code:?}, not an integer, a bool, or a float of 32 or 64 bits").into();
    let Some((order @ ("<" | ">" | "|"), name)) = code.split_at_checked(1) else { return Err(unknown()) };
    macro_rules! numbers {
        ($type:ty) => {
            match order {
                ">" => convert(file, shape, |bytes| <$type>::from_be_bytes(bytes) as f64),
                _ => convert(file, shape, |bytes| <$type>::from_le_bytes(bytes) as f64),
            }
        };
    }
    match name {
        "u1" if E::KIND == ElementKind::U8 => {
            Ok(body(file, shape, 1)?.into_iter().map(|byte| E::from_word(byte.into())).collect())
        }
        "b1" | "u1" => numbers!(u8),
        "u2" => numbers!(u16),
        "u4" => numbers!(u32),
        "u8" => numbers!(u64),
        "i1" => numbers!(i8),
        "i2" => numbers!(i16),
        "i4" => numbers!(i32),
        "i8" => numbers!(i64),
        "f4" => numbers!(f32),
        "f8" => numbers!(f64),
        _ => Err(unknown()),
    }
}

fn convert<E: Element, const N: usize>(
    file: impl Read,
    shape: &[usize],
    decode: impl Fn([u8; N]) -> f64,
) -> Unnamed<Vec<E>> {
    let bytes = body(file, shape, N)?;
    let mut elements = Vec::with_capacity(bytes.len() / N);
    for number in bytes.as_chunks().0.iter().copied().map(decode) {
        let word = E::KIND.encode(number).ok_or_else(|| format!("it holds {number}, which is not a {}", E::KIND))?;
        elements.push(E::from_word(word));
    }
    Ok(elements)
}

/// Takes no more memory than the header claims, nor than the file really has.
fn body(file: impl Read, shape: &[usize], width: usize) -> Unnamed<Vec<u8>> {
    let needed = element_count(shape).and_then(|count| count.checked_mul(width));
    let needed = needed.ok_or_else(|| format!("its shape {shape:?} has more elements than can be counted"))?;
    let mut bytes = Vec::new();
    // Asking for one more finds what should not be there, and lets gzip reach its checksum.
    match file.take((needed as u64).saturating_add(1)).read_to_end(&mut bytes)? {
        found if found < needed => {
            Err(format!("it has {found} bytes of data, but its shape {shape:?} needs {needed}"))?
        }
        found if found > needed => Err(format!("it has more data than the {needed} bytes of its shape {shape:?}"))?,
        _ => Ok(bytes),
    }
}
