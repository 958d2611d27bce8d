//! The values that a slot starts with.

use super::Slot;
use super::pieces::{Order, Piece};
use crate::device::Memory;
use crate::element::{Conversion, NumberFormat, format_of};
use crate::error::Result;
use crate::random::Rng;
use alloc::collections::BTreeMap;
use core::f64::consts::TAU;
use core::ops::{Range, RangeInclusive};
#[cfg(target_os = "none")]
use num_traits::Float;
use tensor_abi::{Encoding, PANEL};

/// Every element's size divides this.
const PATTERN_BYTES: usize = 8;
/// So many lie on the stack, which is small on a microcontroller.
const PATTERNS: usize = if cfg!(target_os = "none") { 16 } else { 2048 };
const UNFIT: &str = "the macro checks that an integer starts at a constant that it holds";

#[derive(Clone, Copy)]
pub enum Init {
    /// Equal ends give a constant.
    Uniform {
        low: f32,
        high: f32,
    },
    Normal {
        mean: f32,
        std: f32,
    },
    TruncatedNormal {
        mean: f32,
        std: f32,
        low: f32,
        high: f32,
    },
}

impl Init {
    pub(crate) fn constant(self) -> Option<f32> {
        match self {
            Init::Uniform { low, high } if low == high => Some(low),
            _ => None,
        }
    }

    /// Whether new memory already holds these values.
    pub(crate) fn is_zero(self) -> bool {
        self.constant().is_some_and(|value| value.to_bits() == 0)
    }

    #[inline(always)]
    fn draw(self, random: &mut Rng) -> f64 {
        match self {
            Init::Uniform { low, high } if low == high => f64::from(low),
            Init::Uniform { low, high } => f64::from(low) + (f64::from(high) - f64::from(low)) * random.f64(),
            Init::Normal { mean, std } => {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                f64::from(mean) + f64::from(std) * radius * (TAU * random.f64()).cos()
            }
            Init::TruncatedNormal { mean, std, low, high } => {
                truncated_normal(mean.into(), std.into(), low.into()..=high.into(), random)
            }
        }
    }
}

impl Slot {
    /// Writes its first contents. Whatever its encoding, the elements draw from `random` in row-major order.
    ///
    /// # Safety
    /// `memory` has this slot, and nothing else uses it meanwhile.
    pub(crate) unsafe fn initialise(&self, memory: &dyn Memory, random: &mut Rng) -> Result<()> {
        if let Some(value) = self.init.constant().filter(|_| self.zero_row.is_none()) {
            return unsafe { self.write_constant(memory, value) };
        }
        let zeros = self.zero_row.map_or(0..0, |row| {
            let length = self.len() / self.shape[0];
            row * length..(row + 1) * length
        });
        let mut draws = Draws { init: self.init, zeros, cursors: BTreeMap::from([(0, random.clone())]) };
        let mut conversion = Conversion::new(NumberFormat::F32, format_of(self.dtype));
        let source = |piece: &Piece, elements: &mut [u8]| {
            let draw = |floats: &mut [u8]| {
                piece
                    .runs(size_of::<f32>())
                    .for_each(|run| draws.fill(run.first, &mut floats[run.bytes], piece.rows.len()));
                Ok(())
            };
            conversion.fill(elements, draw, |_| unreachable!("{UNFIT}"))
        };
        unsafe { self.write_from(memory, Order::Stored, source) }?;
        *random = draws.cursors.remove(&self.len()).expect("some run ends with the last element");
        Ok(())
    }

    /// Sets every element to `value`, which the slot's type holds. For a row-major slot, it allocates nothing.
    ///
    /// # Safety
    /// As for `initialise`.
    pub(crate) unsafe fn write_constant(&self, memory: &dyn Memory, value: f32) -> Result<()> {
        let (width, mut element) = (self.dtype.bytes(), [0; PATTERN_BYTES]);
        let conversion = Conversion::new(NumberFormat::F32, format_of(self.dtype));
        conversion.run(&value.to_ne_bytes(), &mut element[..width]).expect(UNFIT);
        let patterns = [core::array::from_fn::<u8, PATTERN_BYTES, _>(|byte| element[byte % width]); PATTERNS];
        let filler = patterns.as_flattened();
        if self.encoding(memory) != Encoding::RowMajor || self.quantization.is_some() {
            let source = |_: &Piece, elements: &mut [u8]| {
                elements.chunks_mut(filler.len()).for_each(|chunk| chunk.copy_from_slice(&filler[..chunk.len()]));
                Ok(())
            };
            return unsafe { self.write_from(memory, Order::Stored, source) };
        }
        let bytes = self.len() * width;
        (0..bytes).step_by(filler.len()).try_for_each(|start| unsafe {
            memory.upload(self.offset + start, &filler[..filler.len().min(bytes - start)])
        })
    }
}

/// One slot's random numbers, for runs that do not come in row-major order.
struct Draws {
    init: Init,
    /// The elements at these positions are zero, and draw nothing.
    zeros: Range<usize>,
    /// Pieces take turns among the rows of a wide band, so this keeps the generator's state where each run ended.
    cursors: BTreeMap<usize, Rng>,
}

impl Draws {
    /// Fills `floats` with the `f32`s from the position `first` on. They are a run of a piece with so many `rows`.
    fn fill(&mut self, first: usize, floats: &mut [u8], rows: usize) {
        let (init, zeros, floats) = (self.init, self.zeros.clone(), floats.as_chunks_mut().0);
        let (&start, cursor) =
            self.cursors.range(..=first).next_back().expect("a run starts at or after an earlier end");
        let mut cursor = cursor.clone();
        for position in start..first {
            if !zeros.contains(&position) {
                init.draw(&mut cursor);
            }
        }
        for (float, position) in floats.iter_mut().zip(first..) {
            *float = if zeros.contains(&position) { 0.0 } else { init.draw(&mut cursor) as f32 }.to_ne_bytes();
        }
        self.cursors.remove(&first);
        self.cursors.insert(first + floats.len(), cursor);
        if self.cursors.len() > rows.max(PANEL) {
            self.cursors.pop_first();
        }
    }
}

/// Draws evenly, and keeps a draw with a chance that follows its density. That is quick even far out in a tail.
fn truncated_normal(mean: f64, std: f64, range: RangeInclusive<f64>, random: &mut Rng) -> f64 {
    let (low, high) = range.into_inner();
    let peak = mean.clamp(low, high);
    let distance = (peak - mean) / std;
    // Further from the peak, the density is below 2e-14 of what it is there.
    let reach = 64.0 / (distance.hypot(8.0) + distance.abs());
    let (first, last) = (((low - peak) / std).max(-reach), ((high - peak) / std).min(reach));
    loop {
        let step = first + (last - first) * random.f64();
        if random.f64() < (-step * (distance + step / 2.0)).exp() {
            return (peak + std * step).clamp(low, high);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slot::testing::{ENCODINGS, SHAPES, TestMemory, weight};
    use tensor_abi::DType;

    /// Checks all of the memory's bytes against the `expected` elements, and gives the generator's last state.
    fn check(slot: &Slot, encoding: Encoding, expected: &[f32]) -> u64 {
        let (memory, mut random) = (TestMemory::new(slot, encoding), Rng::with_seed(7));
        // SAFETY: the memory was made for the slot.
        unsafe { slot.initialise(&memory, &mut random) }.unwrap();
        let is_right = memory.bytes() == TestMemory::holding(slot, encoding, expected).bytes();
        assert!(is_right, "{} {:?} in {encoding:?}", slot.dtype, slot.shape);
        random.get_seed()
    }

    #[test]
    fn a_constant_fills_elements_of_every_width() {
        for &dtype in DType::ALL {
            let value = if dtype.range().is_some_and(|(least, _)| least == 0) { 1.0 } else { -3.0 };
            let slot = Slot { init: Init::Uniform { low: value, high: value }, ..weight(dtype, &[33, 301]) };
            for encoding in ENCODINGS {
                assert_eq!(check(&slot, encoding, &vec![value; slot.len()]), 7, "a constant draws nothing");
            }
        }
    }

    #[test]
    fn elements_draw_in_row_major_order_whatever_the_encoding() {
        let init = Init::TruncatedNormal { mean: 0.0, std: 1.0, low: -1.0, high: 2.0 };
        for (shape, dtype) in SHAPES.into_iter().zip([DType::F32, DType::Bf16].into_iter().cycle()) {
            let (slot, mut random) = (Slot { init, zero_row: Some(2), ..weight(dtype, shape) }, Rng::with_seed(7));
            let rows = (0..slot.len()).map(|position| position / (slot.len() / shape[0]));
            let expected: Vec<f32> =
                rows.map(|row| if row == 2 { 0.0 } else { init.draw(&mut random) as f32 }).collect();
            assert_eq!(
                ENCODINGS.map(|encoding| check(&slot, encoding, &expected)),
                [random.get_seed(); ENCODINGS.len()]
            );
        }
    }
}
