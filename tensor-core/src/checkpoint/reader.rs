//! Reads a source's tensor as the elements of a slot.

use super::contents::Item;
use super::file_error;
use super::tensors::{TensorInfo, Tensors};
use crate::element::{Conversion, NumberFormat, format_of, is_float, with_article};
use crate::error::{Error, Result};
use crate::slot::{Piece, Slot};

pub(super) struct Reader<'a> {
    source: &'a dyn Tensors,
    item: &'a Item<'a>,
    tensor: TensorInfo<'a>,
    conversion: Conversion,
}

impl<'a> Reader<'a> {
    /// `tensor` is what the source has under the item's key.
    pub fn new(source: &'a dyn Tensors, item: &'a Item<'a>, tensor: TensorInfo<'a>) -> Result<Self> {
        if let Some(why) = wrong_type(tensor.format, &item.slot) {
            return Err(refusal(item, tensor, &why));
        }
        let target =
            if is_float_count(tensor.format, &item.slot) { NumberFormat::F32 } else { format_of(item.slot.dtype) };
        Ok(Reader { source, item, tensor, conversion: Conversion::new(tensor.format, target) })
    }

    /// Fills `elements` with valid ones, or says which value does not fit.
    pub fn read(&mut self, piece: &Piece, elements: &mut [u8]) -> Result<()> {
        let Reader { source, item, tensor, .. } = *self;
        let unfit =
            |value| refusal(item, tensor, &format!("holds {value}, which is not {}", with_article(item.slot.dtype)));
        self.conversion.fill(elements, |numbers| source.read(&item.key, piece, numbers), unfit)?;
        if let Some(why) = item.slot.unroundable(elements) {
            return Err(refusal(item, tensor, &why));
        }
        if is_float_count(tensor.format, &item.slot) {
            // A count that overflowed the narrow float is lost, and starts again.
            let float: f32 = bytemuck::pod_read_unaligned(elements);
            elements.copy_from_slice(&if float.is_finite() { float as u32 } else { 0 }.to_ne_bytes());
        }
        Ok(())
    }
}

/// Says why numbers of this format cannot fill the slot, whatever their values.
pub(super) fn wrong_type(format: NumberFormat, slot: &Slot) -> Option<String> {
    let loses_fractions = is_float(format) && !slot.dtype.is_float() && !slot.counts_batches();
    let is_wrong = loses_fractions || !Conversion::exists(format, format_of(slot.dtype));
    is_wrong.then(|| format!("holds {format}, which cannot be read as {}", slot.dtype))
}

/// Casting a whole `state_dict` to a narrow float also casts its counters, so those are cut to a whole number.
fn is_float_count(format: NumberFormat, slot: &Slot) -> bool {
    is_float(format) && slot.counts_batches()
}

fn refusal(item: &Item, tensor: TensorInfo, why: &str) -> Error {
    file_error("load", tensor.origin, format!("`{}` {why}", item.key))
}
