//! Fills slots from a source of named tensors.

use super::contents::{Contents, Item};
use super::fit;
use super::open::Checkpoint;
use super::reader::Reader;
use super::tensors::Tensors;
use crate::error::Result;

/// The source has each item with its shape, except perhaps those with an `if_absent`. A failure leaves the items partly
/// filled, so a caller that would keep them calls `fit::check` first.
///
/// # Safety
/// Each item's memory has its slot, and nothing else uses those meanwhile.
pub(crate) unsafe fn fill(source: &dyn Tensors, items: &[Item]) -> Result<()> {
    items.iter().try_for_each(|item| {
        let Some(tensor) = source.info(&item.key) else {
            let value = item.if_absent.expect("the caller has checked that the source has the other items");
            return unsafe { item.slot.write_constant(item.memory, value) };
        };
        // Rounding again could choose other scales.
        if let Some(grid) = item.slot.grid().filter(|&grid| tensor.grid == Some(grid)) {
            let read = |piece: &_, rounded: &mut _| source.read_rounded(&item.key, piece, rounded);
            return unsafe { item.slot.write_rounded(item.memory, grid, read) };
        }
        let mut reader = Reader::new(source, item, tensor)?;
        unsafe { item.slot.write_from(item.memory, source.order(), |piece, elements| reader.read(piece, elements)) }
    })
}

impl Checkpoint<'_> {
    /// Fills every item of a value that is thrown away if this fails, so the tensors are read only once.
    ///
    /// # Safety
    /// As for `fill`.
    pub(crate) unsafe fn load(&self, contents: &Contents) -> Result<()> {
        self.check_is_no_run()?;
        fit::check_headers(self, contents)?;
        unsafe { fill(self, &contents.items) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::write;
    use crate::element::NumberFormat;
    use crate::slot::Slot;
    use crate::slot::testing::{ENCODINGS, SHAPES, TestMemory, counting, weight};
    use safetensors::SafeTensors;
    use safetensors::tensor::TensorView;
    use tensor_abi::{DType, Encoding};

    fn contents<'a>(slot: &Slot, memory: &'a TestMemory) -> Contents<'a> {
        Contents { items: vec![Item::new(slot.key.into(), *slot, memory)], ..Contents::default() }
    }

    fn saved(slot: &Slot, memory: &TestMemory) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        // SAFETY: the memory was made for the slot.
        unsafe { write(file.path(), contents(slot, memory)) }.unwrap();
        std::fs::read(&file).unwrap()
    }

    fn restore(file: &[u8], slot: &Slot, memory: &TestMemory) -> Result<()> {
        let (file, contents) = (Checkpoint::from_bytes(file)?, contents(slot, memory));
        fit::check(&file, &contents)?;
        // SAFETY: the memory was made for the slot.
        unsafe { fill(&file, &contents.items) }
    }

    fn file_of(format: NumberFormat, shape: &[usize], numbers: &[u8]) -> Vec<u8> {
        safetensors::serialize([("w", TensorView::new(format, shape.into(), numbers).unwrap())], None).unwrap()
    }

    #[test]
    fn a_file_is_the_same_from_every_encoding_and_loads_into_each() {
        for (&dtype, shape) in DType::ALL.iter().flat_map(|dtype| [SHAPES[1], SHAPES[3]].map(|shape| (dtype, shape))) {
            let slot = weight(dtype, shape);
            let filled = ENCODINGS.map(|encoding| TestMemory::holding(&slot, encoding, &counting(&slot)));
            let file = saved(&slot, &filled[0]);
            assert!(filled[1..].iter().all(|memory| file == saved(&slot, memory)), "{dtype} {shape:?}");
            for expected in filled {
                let loaded = TestMemory::new(&slot, expected.encoding);
                restore(&file, &slot, &loaded).unwrap();
                assert!(loaded.bytes() == expected.bytes(), "{dtype} {shape:?} in {:?}", expected.encoding);
            }
        }
    }

    #[test]
    fn an_i32_is_saved_as_i64_and_loads_from_any_integer() {
        let (slot, values) = (weight(DType::I32, &[3]), [i32::MIN, -1, i32::MAX]);
        let memory = TestMemory::holding(&slot, Encoding::RowMajor, &values);
        let file = saved(&slot, &memory);
        let tensor = SafeTensors::deserialize(&file).unwrap().tensor("w").unwrap();
        let expected = values.map(|value| i64::from(value).to_le_bytes());
        assert_eq!((tensor.dtype(), tensor.data()), (NumberFormat::I64, expected.as_flattened()));

        for (file, expected) in [
            (file_of(NumberFormat::I8, &[3], &[0x80, 0xff, 0x7f]), [-128, -1, 127]),
            (file_of(NumberFormat::U8, &[3], &[0x80, 0xff, 0x7f]), [128, 255, 127]),
            (file_of(NumberFormat::I16, &[3], [-300i16, 0, 9].map(i16::to_le_bytes).as_flattened()), [-300, 0, 9]),
            (file_of(NumberFormat::I32, &[3], [-5, 6, -7].map(i32::to_le_bytes).as_flattened()), [-5, 6, -7]),
            (file.clone(), values),
        ] {
            restore(&file, &slot, &memory).unwrap();
            assert_eq!(memory.get::<i32>(&slot).unwrap(), expected);
        }
    }

    #[test]
    fn a_value_that_does_not_fit_changes_nothing_even_in_the_last_piece() {
        let slot = weight(DType::I32, &[70_000]);
        let memory = TestMemory::holding(&slot, Encoding::RowMajor, &counting(&slot));
        let before = memory.bytes();
        for unfit in [-2_147_483_649i64, 2_147_483_648] {
            let numbers = [vec![0; 8 * (slot.len() - 1)], unfit.to_le_bytes().into()].concat();
            let error = restore(&file_of(NumberFormat::I64, slot.shape, &numbers), &slot, &memory).unwrap_err();
            let expected = format!("cannot load the checkpoint in memory: `w` holds {unfit}, which is not an i32");
            assert_eq!(error.to_string(), expected);
        }
        let error = restore(&file_of(NumberFormat::F16, slot.shape, &vec![0; 140_000]), &slot, &memory).unwrap_err();
        assert!(error.to_string().ends_with("wrong type: `w` holds F16, which cannot be read as i32"), "{error}");
        assert!(memory.bytes() == before);
    }
}
