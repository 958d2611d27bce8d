//! Writes a safetensors file, a piece at a time.

use super::{Contents, Item, Part, file_error, header, io_error, quantized};
use crate::element::{ByteOrder, Conversion, Representation, byte_width, format_of};
use crate::error::Result;
use crate::slot::{Order, Piece, Rounded};
use safetensors::tensor::TensorInfo;
use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{Cursor, Seek, SeekFrom, Write};
use std::path::Path;

/// # Safety
/// Each item's memory has its slot, and nothing writes those meanwhile.
pub(crate) unsafe fn write(path: &Path, contents: Contents) -> Result<()> {
    let name = path.display();
    if path.extension().is_some_and(|extension| extension == "json") {
        return Err(file_error("write", name, "a name that ends in .json would be read as an index of shards"));
    }
    #[cfg(any(unix, windows))]
    {
        let unwritable = |error: std::io::Error| io_error("write", &name, error);
        let mut replacement = super::replace::Replacement::begin(path).map_err(unwritable)?;
        unsafe { write_to(&mut replacement.file, &name, contents) }?;
        replacement.commit().map_err(unwritable)
    }
    #[cfg(not(any(unix, windows)))]
    {
        drop(contents);
        Err(file_error("write", name, "this target has no files; a model's `to_bytes` gives the same contents"))
    }
}

/// The file that a part has on its own.
pub(crate) fn to_bytes(part: &dyn Part) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    // SAFETY: the items are the part's own, and a shared borrow keeps writers away.
    unsafe { write_to(&mut bytes, &"the checkpoint in memory", part.contents()) }.map(|()| bytes.into_inner())
}

/// # Safety
/// As for `write`.
unsafe fn write_to(file: &mut (impl Write + Seek), name: &dyn Display, contents: Contents) -> Result<()> {
    let Contents { items, mut metadata, .. } = contents;
    let mut tensors: Vec<(String, TensorInfo)> = Vec::new();
    for Item { key, slot, .. } in &items {
        let mut add = |key, dtype, shape| tensors.push((key, TensorInfo { dtype, shape, data_offsets: (0, 0) }));
        if let Some(grid) = slot.grid() {
            metadata.push(quantized::entry_of(key, grid, slot.shape));
            quantized::tensors_of(key, grid).into_iter().for_each(|part| add(part.key, part.format, part.shape.into()));
        } else {
            add(key.clone(), Representation::of(slot.dtype).in_checkpoints, slot.shape.into());
        }
    }
    // With the widest first, every tensor is aligned for readers that map the file.
    let mut widest_first = Vec::from_iter(tensors.iter_mut().map(|(_, tensor)| tensor));
    widest_first.sort_by_key(|tensor| Reverse(byte_width(tensor.dtype)));
    widest_first.into_iter().fold(0, |start, tensor| {
        tensor.data_offsets = (start, start + tensor.shape.iter().product::<usize>() * byte_width(tensor.dtype));
        tensor.data_offsets.1
    });
    let version = header::VERSIONS[usize::from(tensors.len() > items.len())];
    let header = header::print(version, &metadata, &tensors).map_err(|why| file_error("write", name, why))?;

    let unwritable = |error: std::io::Error| io_error("write", name, error);
    file.write_all(&header).map_err(unwritable)?;
    let mut put = |tensor: &TensorInfo, piece: &Piece, numbers: &mut [u8]| {
        let width = byte_width(tensor.dtype);
        ByteOrder::Little.swap_with_native(tensor.dtype, numbers);
        piece.runs(width).try_for_each(|run| {
            let position = SeekFrom::Start((header.len() + tensor.data_offsets.0 + run.first * width) as u64);
            file.seek(position).and_then(|_| file.write_all(&numbers[run.bytes])).map_err(unwritable)
        })
    };
    let (mut tensors, mut converted) = (tensors.iter().map(|(_, tensor)| tensor), Vec::new());
    let mut next = || tensors.next().expect("each item has its tensors");
    for Item { slot, memory, .. } in items {
        let tensor = next();
        if let Some(grid) = slot.grid() {
            let of_scales = next();
            let sink = |piece: &Piece, rounded: &mut Rounded| {
                put(tensor, &quantized::bytes_of(grid, piece), &mut quantized::packed(grid, piece, &rounded.codes))?;
                put(of_scales, &grid.scales_of(piece), bytemuck::cast_slice_mut(&mut rounded.scales))
            };
            unsafe { slot.read_rounded(memory, grid, sink) }?;
            continue;
        }
        let conversion = Conversion::new(format_of(slot.dtype), tensor.dtype);
        let sink = |piece: &Piece, elements: &mut [u8]| {
            if tensor.dtype == format_of(slot.dtype) {
                return put(tensor, piece, elements);
            }
            converted.resize(piece.len() * byte_width(tensor.dtype), 0);
            conversion.run(elements, &mut converted).expect("a checkpoint's format holds every element");
            put(tensor, piece, &mut converted)
        };
        unsafe { slot.read_into(memory, Order::Stored, sink) }?;
    }
    Ok(())
}
