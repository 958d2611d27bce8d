//! Writes a safetensors file, a piece at a time.

use super::replace::Replacement;
use super::{Contents, Item, file_error, header, io_error};
use crate::element::{ByteOrder, Conversion, Representation, byte_width, format_of};
use crate::error::Result;
use crate::slot::{Order, Piece};
use safetensors::tensor::TensorInfo;
use std::cmp::Reverse;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

/// # Safety
/// Each item's memory has its slot, and nothing writes those meanwhile.
pub(crate) unsafe fn write(path: &Path, Contents { mut items, metadata, .. }: Contents) -> Result<()> {
    let refusal = |why: &str| file_error("write", path.display(), why);
    if path.extension().is_some_and(|extension| extension == "json") {
        return Err(refusal("a name that ends in .json would be read as an index of shards"));
    }
    let saved_format = |item: &Item| Representation::of(item.slot.dtype).in_checkpoints;
    let width = |item: &Item| byte_width(saved_format(item));
    // With the widest first, every tensor is aligned for readers that map the file.
    items.sort_by_key(|item| Reverse(width(item)));
    let mut end = 0;
    let tensors = items.iter().map(|item| {
        let start = end;
        end += item.slot.len() * width(item);
        let (dtype, shape) = (saved_format(item), item.slot.shape.to_vec());
        (&*item.key, TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    let header = header::print(&metadata, &Vec::from_iter(tensors)).map_err(|why| refusal(&why))?;

    let unwritable = |error: std::io::Error| io_error("write", path.display(), error);
    let mut replacement = Replacement::begin(path).map_err(unwritable)?;
    let file = &mut replacement.file;
    file.write_all(&header).map_err(unwritable)?;
    let (mut start, mut converted) = (header.len(), Vec::new());
    for item in &items {
        let (format, width) = (saved_format(item), width(item));
        let in_memory = format_of(item.slot.dtype);
        let conversion = Conversion::new(in_memory, format);
        let sink = |piece: &Piece, elements: &mut [u8]| {
            let numbers = if format == in_memory {
                elements
            } else {
                converted.resize(piece.len() * width, 0);
                conversion.run(elements, &mut converted).expect("a checkpoint's format holds every element");
                &mut converted
            };
            ByteOrder::Little.swap_with_native(format, numbers);
            piece.runs(width).try_for_each(|run| {
                let position = SeekFrom::Start((start + run.first * width) as u64);
                file.seek(position).and_then(|_| file.write_all(&numbers[run.bytes])).map_err(unwritable)
            })
        };
        unsafe { item.slot.read_into(item.memory, Order::Stored, sink) }?;
        start += item.slot.len() * width;
    }
    replacement.commit().map_err(unwritable)
}
