//! The body of an array file: numbers of one type, back to back.

use super::Unnamed;
use crate::element::{ByteOrder, Conversion, Element, NumberFormat, as_bytes_mut, byte_width, format_of, with_article};
use crate::shape::element_count;
use std::io::Read;

/// Numbers are converted so many at a time.
const PIECE: usize = 1 << 14;

/// Reads the elements of `shape`. `code` is NumPy's for their type, such as `>i4`.
///
/// `measure` is told how many bytes that takes, and says how many `file` has left, or any greater number if that is
/// too many. Nothing is allocated until the two agree.
pub(super) fn read<E: Element>(
    mut file: impl Read,
    code: &str,
    shape: &[usize],
    measure: impl FnOnce(u64) -> Unnamed<u64>,
) -> Unnamed<Vec<E>> {
    let (order, name) = code.split_at(usize::from(code.starts_with(['<', '>', '|', '='])));
    let order = match order {
        "<" => ByteOrder::Little,
        ">" => ByteOrder::Big,
        _ => ByteOrder::NATIVE,
    };
    let format = match name {
        "b1" => NumberFormat::BOOL,
        "u1" => NumberFormat::U8,
        "u2" => NumberFormat::U16,
        "u4" => NumberFormat::U32,
        "u8" => NumberFormat::U64,
        "i1" => NumberFormat::I8,
        "i2" => NumberFormat::I16,
        "i4" => NumberFormat::I32,
        "i8" => NumberFormat::I64,
        "f2" => NumberFormat::F16,
        "f4" => NumberFormat::F32,
        "f8" => NumberFormat::F64,
        _ => return Err(unsupported(code, name).into()),
    };
    let count = checked_count(shape, byte_width(format), measure)?;
    let (mut elements, mut conversion) = (room_for(count)?, Conversion::new(format, format_of(E::DTYPE)));
    for start in (0..count).step_by(PIECE) {
        elements.resize(count.min(start + PIECE), E::default());
        let read = |numbers: &mut [u8]| -> Unnamed<()> {
            file.read_exact(numbers)?;
            order.swap_with_native(format, numbers);
            if format == NumberFormat::BOOL {
                // NumPy takes any byte but zero as true.
                numbers.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
            }
            Ok(())
        };
        let refusal = |value| format!("it holds {value}, which is not {}", with_article(E::DTYPE)).into();
        // SAFETY: the conversion is to `E`.
        conversion.fill(unsafe { as_bytes_mut(&mut elements[start..]) }, read, refusal)?;
    }
    Ok(elements)
}

/// Says what a type is and what to do about it. `name` is its code without the byte order.
fn unsupported(code: &str, name: &str) -> String {
    let (what, advice) = match name.chars().next() {
        Some('O') => ("pickled Python objects", "save one array of numbers, whose rows are equally long"),
        Some('S' | 'U') => ("text", "save a number for each value, as `numpy.unique(a, return_inverse=True)` gives"),
        Some('c') => ("complex numbers", "save `numpy.stack([a.real, a.imag], -1)`"),
        Some('M' | 'm') => ("dates or durations", "save `a.astype(\"int64\")`"),
        _ => ("no integer, bool, or float of 16, 32 or 64 bits", "save `a.astype(\"float32\")`"),
    };
    format!("its type is {code:?}, which is {what}; {advice}")
}

/// An empty `Vec` with room for `count`.
pub(super) fn room_for<E>(count: usize) -> Unnamed<Vec<E>> {
    Ok(super::order::room_for(count).ok_or_else(|| format!("there is no memory for its {count} numbers"))?)
}

fn checked_count(shape: &[usize], width: usize, measure: impl FnOnce(u64) -> Unnamed<u64>) -> Unnamed<usize> {
    let needed = element_count(shape).and_then(|count| count.checked_mul(width));
    let needed = needed.ok_or_else(|| format!("its shape {shape:?} has more elements than can be counted"))? as u64;
    // No data would vouch for their number, and a shuffle takes memory for each.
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
