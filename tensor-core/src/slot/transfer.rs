//! Moves a slot's elements in and out of memory, a piece at a time. Outside, they are row-major whatever the encoding.

use super::encoding::Encoded;
use super::pieces::{Cut, Order, PIECE, Piece};
use super::{Rounded, Slot};
use crate::device::Memory;
use crate::element::{Conversion, Element, Unfit, as_bytes_mut, format_of};
use crate::error::{Error, Result, error, fail};
use crate::tensor::zeroed_vec;
use alloc::vec::Vec;
use core::ops::Range;
use tensor_abi::DType;

impl Slot {
    /// `source` fills each piece's buffer with elements of the slot's type.
    ///
    /// # Safety
    /// `memory` has this slot, `source` gives valid elements, and nothing else uses the slot meanwhile.
    pub(crate) unsafe fn write_from(
        &self,
        memory: &dyn Memory,
        order: Order,
        mut source: impl FnMut(&Piece, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut encoded, mut elements) = (Encoded::new(self, memory), Vec::new());
        if let Some(grid) = self.grid() {
            let round = |piece: &Piece, rounded: &mut Rounded| {
                elements.resize(piece.len() * self.dtype.bytes(), 0);
                source(piece, &mut elements)?;
                if let Some(why) = self.unroundable(&elements) {
                    fail!(OutOfRange, "`{}` {why}", self.key);
                }
                grid.round(piece, &elements, rounded);
                Ok(())
            };
            return unsafe { self.write_rounded(memory, grid, round) };
        }
        Piece::all(self.shape, cut_for(order, &encoded)).try_for_each(|piece| {
            elements.resize(piece.len() * self.dtype.bytes(), 0);
            source(&piece, &mut elements)?;
            unsafe { encoded.write(&piece, &elements) }
        })
    }

    /// `sink` gets each piece once, in a buffer that it may overwrite.
    ///
    /// # Safety
    /// `memory` has this slot, and nothing writes it meanwhile.
    pub(crate) unsafe fn read_into(
        &self,
        memory: &dyn Memory,
        order: Order,
        mut sink: impl FnMut(&Piece, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut encoded, mut elements) = (Encoded::new(self, memory), Vec::new());
        if let Some(grid) = self.grid() {
            let widen = |piece: &Piece, rounded: &mut Rounded| {
                elements.resize(piece.len() * self.dtype.bytes(), 0);
                grid.widen(piece, rounded, &mut elements);
                sink(piece, &mut elements)
            };
            return unsafe { self.read_rounded(memory, grid, widen) };
        }
        Piece::all(self.shape, cut_for(order, &encoded)).try_for_each(|piece| {
            elements.resize(piece.len() * self.dtype.bytes(), 0);
            unsafe { encoded.read(&piece, &mut elements) }?;
            sink(&piece, &mut elements)
        })
    }

    /// Copies it to new memory, where it may have another encoding. Skipping zeros keeps their pages out of memory.
    ///
    /// # Safety
    /// Both memories have this slot. Nothing writes `source` meanwhile, and nothing else uses `zeroed_target`.
    pub(crate) unsafe fn copy(&self, source: &dyn Memory, zeroed_target: &dyn Memory) -> Result<()> {
        if let Some(grid) = self.grid() {
            return unsafe { self.copy_rounded(grid, source, zeroed_target) };
        }
        let mut target = Encoded::new(self, zeroed_target);
        if target.encoding != self.encoding(source) {
            let sink = |piece: &Piece, elements: &mut [u8]| {
                if is_zero(elements) { Ok(()) } else { unsafe { target.write(piece, elements) } }
            };
            return unsafe { self.read_into(source, Order::Portable, sink) };
        }
        unsafe { copy_bytes(target.bytes(self.shape), source, zeroed_target) }
    }

    /// Its elements in row-major order, if `E` holds each of them exactly.
    ///
    /// # Safety
    /// As for `read_into`.
    pub(crate) unsafe fn get<E: Element>(&self, memory: &dyn Memory) -> Result<Vec<E>> {
        let mut values: Vec<E> = zeroed_vec(self.shape)?;
        let conversion = Conversion::new(format_of(self.dtype), format_of(E::DTYPE));
        let sink = |piece: &Piece, elements: &mut [u8]| {
            piece.runs(self.dtype.bytes()).try_for_each(|run| {
                let target = &mut values[run.first..][..run.bytes.len() / self.dtype.bytes()];
                // SAFETY: the conversion is to `E`.
                let converted = conversion.run_exactly(&elements[run.bytes], unsafe { as_bytes_mut(target) });
                converted.map_err(|unfit| self.inexact::<E>(&unfit))
            })
        };
        unsafe { self.read_into(memory, Order::Stored, sink) }.map(|()| values)
    }

    /// Overwrites it with row-major `data`, or fails before it writes anything if the length or a value does not fit.
    ///
    /// # Safety
    /// `memory` has this slot, and nothing else uses it meanwhile.
    pub(crate) unsafe fn set<E: Element>(&self, memory: &dyn Memory, data: &[E]) -> Result<()> {
        let Slot { key, shape, dtype, .. } = self;
        if data.len() != self.len() {
            let (given, needed) = (data.len(), self.len());
            fail!(Shape, "`data` has {given} elements, but `{key}` has shape {shape:?}, which is {needed}");
        }
        let conversion = Conversion::new(format_of(E::DTYPE), format_of(*dtype));
        let refusal = |unfit| error!(OutOfRange, "`{key}` holds {dtype}, so it cannot take {unfit}");
        conversion.check(bytemuck::cast_slice(data)).map_err(refusal)?;
        if let Some(why) = (E::DTYPE == DType::F32).then(|| self.unroundable(bytemuck::cast_slice(data))).flatten() {
            fail!(OutOfRange, "the data for `{key}` {why}");
        }
        let source = |piece: &Piece, elements: &mut [u8]| {
            piece.runs(dtype.bytes()).try_for_each(|run| {
                let given = &data[run.first..][..run.bytes.len() / dtype.bytes()];
                conversion.run(bytemuck::cast_slice(given), &mut elements[run.bytes]).map_err(refusal)
            })
        };
        unsafe { self.write_from(memory, Order::Stored, source) }
    }

    #[cold]
    fn inexact<E: Element>(&self, value: &Unfit) -> Error {
        let (key, wanted) = (self.key, E::DTYPE);
        let exact = if self.dtype.is_float() { self.dtype.accumulator() } else { self.dtype };
        error!(OutOfRange, "`{key}` holds {value}, which no {wanted} equals; read it with `get_as::<{exact}>`")
    }
}

/// Skips pieces of zeros, which keeps their pages out of memory.
///
/// # Safety
/// Both memories have that range. Nothing writes `source` meanwhile, and nothing else uses `zeroed_target`.
pub(crate) unsafe fn copy_bytes(range: Range<usize>, source: &dyn Memory, zeroed_target: &dyn Memory) -> Result<()> {
    let (step, mut bytes) = (PIECE * size_of::<f32>(), Vec::new());
    range.clone().step_by(step).try_for_each(|start| {
        bytes.resize(step.min(range.end - start), 0);
        unsafe { source.read(start, &mut bytes) }?;
        if is_zero(&bytes) { Ok(()) } else { unsafe { zeroed_target.upload(start, &bytes) } }
    })
}

fn cut_for(order: Order, encoded: &Encoded) -> Cut {
    match order {
        Order::Stored => encoded.preferred_cut(),
        Order::Portable => Cut::Bands,
    }
}

/// Comparing slices calls `memcmp`, which is fast in an unoptimised build too.
fn is_zero(bytes: &[u8]) -> bool {
    bytes.split_first().is_none_or(|(&first, rest)| first == 0 && rest == &bytes[..rest.len()])
}

#[cfg(test)]
mod tests {
    use crate::slot::Slot;
    use crate::slot::testing::{ENCODINGS, SHAPES, TestMemory, counting, weight};
    use tensor_abi::{DType, Encoding, PANEL};

    #[test]
    fn each_encoding_puts_every_element_in_its_place_and_leaves_the_rest_zero() {
        for (&dtype, shape) in DType::ALL.iter().flat_map(|dtype| SHAPES.map(|shape| (dtype, shape))) {
            let (slot, width) = (weight(dtype, shape), dtype.bytes());
            let (values, columns) = (counting(&slot), slot.len() / shape[0]);
            let row_major = TestMemory::holding(&slot, Encoding::RowMajor, &values).bytes();
            let (elements, unused) = row_major[slot.offset..].split_at(slot.len() * width);
            assert!(row_major[..slot.offset].iter().chain(unused).all(|&byte| byte == 0));

            let taps: usize = shape.iter().skip(2).product();
            for encoding in ENCODINGS {
                let mut expected = vec![0; row_major.len()];
                for (position, element) in elements.chunks(width).enumerate() {
                    let (row, column) = (position / columns, position % columns);
                    let place = match encoding {
                        Encoding::RowMajor => position,
                        Encoding::InnerPanels(_) => unreachable!("these weights have their outputs first"),
                        Encoding::Panels => (row / PANEL * columns + column) * PANEL + row % PANEL,
                        Encoding::ChannelsLast => (row * taps + column % taps) * (columns / taps) + column / taps,
                    };
                    expected[slot.offset + place * width..][..width].copy_from_slice(element);
                }
                let memory = TestMemory::holding(&slot, encoding, &values);
                assert!(memory.bytes() == expected, "{dtype} {shape:?} in {encoding:?}");
                assert!(memory.get::<i32>(&slot).unwrap() == values);
            }
        }
    }

    #[test]
    fn a_copy_takes_the_encoding_of_its_target() {
        for slot in SHAPES.map(|shape| [DType::F32, DType::Bf16].map(|dtype| weight(dtype, shape))).as_flattened() {
            let mut values = counting(slot);
            // Whole pieces of zeros are skipped.
            values[..slot.len() * 4 / 5].fill(0);
            let filled = ENCODINGS.map(|encoding| TestMemory::holding(slot, encoding, &values));
            for (source, expected) in filled.iter().flat_map(|source| filled.iter().map(move |other| (source, other))) {
                let target = TestMemory::new(slot, expected.encoding);
                // SAFETY: both memories were made for the slot.
                unsafe { slot.copy(source, &target) }.unwrap();
                assert!(target.bytes() == expected.bytes(), "{:?} from {:?}", slot.shape, source.encoding);
            }
        }
    }

    #[test]
    fn negative_integers_are_kept_or_refused() {
        let slot = weight(DType::I32, &[3]);
        let memory = TestMemory::holding(&slot, Encoding::RowMajor, &[-7, -16_777_217, i32::MIN]);
        let refusals = [
            (memory.get::<f32>(&slot).err(), "`w` holds -16777217, which no f32 equals; read it with `get_as::<i32>`"),
            (memory.get::<u32>(&slot).err(), "`w` holds -7, which no u32 equals; read it with `get_as::<i32>`"),
            (memory.set(&slot, &[1, 2, 1u32 << 31]).err(), "`w` holds i32, so it cannot take 2147483648"),
            (memory.set(&slot, &[1.0, 2.0, -0.5]).err(), "`w` holds i32, so it cannot take -0.5"),
            (memory.set(&Slot { dtype: DType::U32, ..slot }, &[1, 2, -3]).err(), "`w` holds u32, so it cannot take -3"),
        ];
        refusals.into_iter().for_each(|(error, expected)| assert_eq!(error.unwrap().to_string(), expected));
        assert_eq!(memory.get::<i32>(&slot).unwrap(), [-7, -16_777_217, i32::MIN]);
        memory.set(&slot, &[-1.0, 0.0, -2_147_483_648.0]).unwrap();
        assert_eq!(memory.get::<f32>(&slot).unwrap(), [-1.0, 0.0, -2_147_483_648.0]);
    }
}
