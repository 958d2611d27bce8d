//! Prints plans as source code, one module for each back end. An emitter makes no choice of layout or tiling.

pub mod cpu;
pub mod cuda;

use crate::graph::number::bits;
use crate::graph::{DType, Number};
use crate::size::Size;

pub(crate) fn indented(text: &str) -> String {
    text.lines().filter(|line| !line.is_empty()).flat_map(|line| ["    ", line, "\n"]).collect()
}

/// The bits of each number, separated by commas.
fn table_of(numbers: &[Number], dtype: DType) -> String {
    numbers.iter().map(|number| format!("{:#x}", bits(number.get(), dtype))).collect::<Vec<_>>().join(", ")
}

/// Statements that split `flat` into one index for each of `axes`, the last of them fastest. Each
/// begins with `declare`.
fn unflatten(declare: &str, extents: &[Size], flat: &str, axes: &[usize]) -> String {
    let statement = |(position, &axis): (usize, &usize)| {
        let inner = Size::product(axes[position + 1..].iter().map(|&axis| &extents[axis]));
        let index = if inner.is(1) { flat.to_string() } else { format!("quotient({flat}, {})", inner.code()) };
        match position {
            0 => format!("{declare} i{axis} = {index};\n"),
            _ => format!("{declare} i{axis} = remainder({index}, {});\n", extents[axis].code()),
        }
    };
    axes.iter().enumerate().map(statement).collect()
}
