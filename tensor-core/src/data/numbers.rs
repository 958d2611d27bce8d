//! The body of an array file: numbers of one type, back to back.

use super::Unnamed;
use crate::element::{Element, ElementKind};
use crate::shape::element_count;
use std::io::Read;

/// Numbers are converted so many at a time.
const PIECE: usize = 1 << 14;

/// Reads the elements of `shape`. `code` is NumPy's for their type, such as `>i4`.
///
/// `measure` is told how many bytes that takes, and says how many `file` has left, or any greater number if that is
/// too many. Nothing is allocated until the two agree.
pub(super) fn read<E: Element>(
    file: impl Read,
    code: &str,
    shape: &[usize],
    measure: impl FnOnce(u64) -> Unnamed<u64>,
) -> Unnamed<Vec<E>> {
    let unknown = || format!("its type is {code:?}, not an integer, a bool, or a float of 32 or 64 bits").into();
    let Some((order @ ("<" | ">" | "|"), name)) = code.split_at_checked(1) else { return Err(unknown()) };
    macro_rules! numbers {
        ($type:ty) => {{
            let count = checked_count(shape, size_of::<$type>(), measure)?;
            match order {
                ">" => convert(file, count, |bytes| element(<$type>::from_be_bytes(bytes) as f64)),
                _ => convert(file, count, |bytes| element(<$type>::from_le_bytes(bytes) as f64)),
            }
        }};
    }
    match name {
        "u1" if E::KIND == ElementKind::U8 => {
            convert(file, checked_count(shape, 1, measure)?, |[byte]| Ok(E::from_word(byte.into())))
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

/// An empty `Vec` with room for `count`.
pub(super) fn room_for<E>(count: usize) -> Unnamed<Vec<E>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(count).map_err(|_| format!("there is no memory for its {count} numbers"))?;
    Ok(elements)
}

fn checked_count(shape: &[usize], width: usize, measure: impl FnOnce(u64) -> Unnamed<u64>) -> Unnamed<usize> {
    let needed = element_count(shape).and_then(|count| count.checked_mul(width));
    let needed = needed.ok_or_else(|| format!("its shape {shape:?} has more elements than can be counted"))? as u64;
    // No data would vouch for their number, and a loader takes memory for each.
    if needed == 0 && shape[0] != 0 {
        return Err(format!("its shape {shape:?} makes every sample empty").into());
    }
    match measure(needed)? {
        found if found < needed => {
            Err(format!("it has {found} bytes of data, but its shape {shape:?} needs {needed}"))?
        }
        found if found > needed => Err(format!("it has more data than the {needed} bytes of its shape {shape:?}"))?,
        _ => Ok(needed as usize / width),
    }
}

fn convert<E, const N: usize>(
    mut file: impl Read,
    count: usize,
    decode: impl Fn([u8; N]) -> Unnamed<E>,
) -> Unnamed<Vec<E>> {
    let (mut elements, mut piece) = (room_for(count)?, Vec::new());
    while elements.len() < count {
        piece.resize(PIECE.min(count - elements.len()), [0; N]);
        file.read_exact(piece.as_flattened_mut())?;
        for &bytes in &piece {
            elements.push(decode(bytes)?);
        }
    }
    Ok(elements)
}

fn element<E: Element>(number: f64) -> Unnamed<E> {
    let word = E::KIND.encode(number).ok_or_else(|| format!("it holds {number}, which is not a {}", E::KIND))?;
    Ok(E::from_word(word))
}
