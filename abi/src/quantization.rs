//! How a weight is stored as small integers, called codes, and their scales.
//!
//! The weight is cut into lines, each of which a product sums along. It is stored as two or three matrices with a row for
//! each line, in the device's encoding for a weight of two dimensions.

use crate::{ALIGNMENT, DType, GROUP, PANEL};
use core::ops::RangeInclusive;

/// In a file, a weight's key and this name its scales.
pub const SCALES_SUFFIX: &str = "_scale";
/// From this float to its neighbours is a step of one, and so it is with their bits. Adding it rounds a float to a whole
/// number in the low bits, and a sum of integers that starts at its bits is a float with no conversion.
pub const INTEGER_OFFSET: f32 = 12_582_912.0;
/// No weight is larger, so that `INTEGER_OFFSET` times a scale is finite.
pub const LARGEST_WEIGHT: f32 = 1e30;
/// The other operand has no smaller scale, so that zeros need no division by zero, and no scale is subnormal.
pub const SMALLEST_SCALE: f32 = 2.0 * f32::MIN_POSITIVE;
/// A longer filter's products with bytes could overflow an `i32`.
const LONGEST_FILTER: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    /// A code has 4 or 8.
    pub bits: usize,
    pub lines: Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lines {
    /// They run along the last dimension, in groups.
    Last,
    /// They run along the first dimension, in groups.
    First,
    /// Each is all of a convolution's weights for one output, with one scale. It is stored with its channels
    /// last, and those are padded to whole words.
    Filters,
}

/// The sizes of one quantised weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub lines: usize,
    /// The elements in a line.
    pub length: usize,
    /// The elements that share a scale.
    pub group: usize,
    /// The positions in a filter's window. Other lines have one.
    pub taps: usize,
    /// The codes in a stored line, with the zeros that pad it.
    pub codes: usize,
}

/// One of the matrices that hold a quantised weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: &'static str,
    pub dtype: DType,
    pub columns: usize,
    /// Its distance in bytes from the weight's start.
    pub offset: usize,
}

impl Quantization {
    /// The quantisation for a weight of this shape, unless the shape does not suit one. A filter always gets eight bits.
    pub fn suiting(bits: usize, lines: Lines, shape: &[usize]) -> Option<Quantization> {
        let quantization = Quantization { bits: if lines == Lines::Filters { 8 } else { bits }, lines };
        let Geometry { length, taps, codes, .. } = quantization.geometry(shape);
        // With one channel, as in a depthwise convolution, three quarters of a filter would be padding.
        let is_a_poor_filter = lines == Lines::Filters && (length == taps || codes > LONGEST_FILTER);
        (length >= GROUP && !is_a_poor_filter).then_some(quantization)
    }

    pub fn name(self) -> &'static str {
        if self.bits == 4 { "int4" } else { "int8" }
    }

    /// A filter lacks -128, which AVX2 could not negate.
    pub fn range(self) -> RangeInclusive<i32> {
        let half = 1 << (self.bits - 1);
        i32::from(self.lines == Lines::Filters) - half..=half - 1
    }

    /// What is added to a code before it is stored. Processors multiply unsigned bytes by signed ones, and a filter,
    /// whose images are unsigned, is the signed side.
    pub fn bias(self) -> i32 {
        if self.lines == Lines::Filters { 0 } else { 1 << (self.bits - 1) }
    }

    pub fn codes_in_a_word(self) -> usize {
        32 / self.bits
    }

    /// Where a line's code number `k` lies within its word. Four neighbours are in four bytes, and with four bits the next
    /// four are in the upper halves of those.
    #[inline]
    pub fn shift(self, k: usize) -> usize {
        k % 4 * 8 + if self.bits == 4 { k & 4 } else { 0 }
    }

    /// The code at position `k` of a line, from the word that holds it.
    #[inline]
    pub fn code(self, word: u32, k: usize) -> i8 {
        ((word >> self.shift(k) & ((1 << self.bits) - 1)) as i32 - self.bias()) as i8
    }

    /// The shape has at least two dimensions.
    pub fn geometry(self, shape: &[usize]) -> Geometry {
        let elements: usize = shape.iter().product();
        let length = match self.lines {
            Lines::Last => shape[shape.len() - 1],
            Lines::First => shape[0],
            Lines::Filters => elements / shape[0],
        };
        let (group, taps, codes) = match self.lines {
            Lines::Filters => (length, length / shape[1], length / shape[1] * shape[1].next_multiple_of(4)),
            _ => (GROUP, 1, length.next_multiple_of(GROUP)),
        };
        Geometry { lines: elements / length, length, group, taps, codes }
    }

    /// The codes, the scales and, for filters, the sum of each one's codes.
    pub fn tables(self, geometry: Geometry) -> impl Iterator<Item = Table> {
        let tables = [
            ("codes", DType::U32, geometry.codes / self.codes_in_a_word()),
            ("scales", DType::Bf16, geometry.length.div_ceil(geometry.group)),
            ("sums", DType::I32, 1),
        ];
        let count = if self.lines == Lines::Filters { 3 } else { 2 };
        tables.into_iter().take(count).scan(0, move |end, (name, dtype, columns)| {
            let table = Table { name, dtype, columns, offset: *end };
            *end += table.bytes(geometry.lines);
            Some(table)
        })
    }

    /// The room that a weight of this shape takes, in any encoding.
    pub fn bytes(self, shape: &[usize]) -> usize {
        let geometry = self.geometry(shape);
        self.tables(geometry).map(|table| table.bytes(geometry.lines)).sum()
    }
}

impl Geometry {
    /// Where a line's element number `k` is among its stored codes.
    #[inline]
    pub fn position(self, k: usize) -> usize {
        if self.taps == 1 { k } else { k % self.taps * (self.codes / self.taps) + k / self.taps }
    }
}

impl Table {
    fn bytes(self, lines: usize) -> usize {
        (lines.next_multiple_of(PANEL) * self.columns * self.dtype.bytes()).next_multiple_of(ALIGNMENT)
    }
}
