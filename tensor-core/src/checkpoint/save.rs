//! Writes a file beside its path, syncs it, and renames it.

use super::open::LENGTH_BYTES;
use super::{Item, convert, file_error};
use crate::device::Device;
use crate::error::Result;
use atomic_write_file::AtomicWriteFile;
use safetensors::tensor::{Metadata, TensorInfo};
use std::cmp::Reverse;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

/// # Safety
/// Each item's memory has its slot, and nothing writes those meanwhile.
pub(crate) unsafe fn save<D: Device>(path: &Path, items: &[Item<D>], metadata: Vec<(String, String)>) -> Result<()> {
    if path.is_dir() {
        return Err(file_error("write", path, "it is a folder"));
    }
    let width = |item: &Item<D>| convert::saved_type(item.slot.element).bitsize() / 8;
    // With the widest first, every tensor is aligned for readers that map the file.
    let mut items: Vec<&Item<D>> = items.iter().collect();
    items.sort_by_key(|item| Reverse(width(item)));
    let mut end = 0;
    let tensors = items.iter().map(|item| {
        let start = end;
        end += item.slot.len() * width(item);
        let (dtype, shape) = (convert::saved_type(item.slot.element), item.slot.shape.to_vec());
        (item.key.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    // PyTorch's loaders look for this entry.
    let metadata = metadata.into_iter().chain([("format".into(), "pt".into())]).collect();
    let header = Metadata::new(Some(metadata), tensors.collect()).expect("the ranges fit the shapes");
    let mut text = serde_json::to_vec(&header).expect("a header's keys are text");
    text.resize(text.len().next_multiple_of(LENGTH_BYTES as usize), b' ');

    let unwritable = |error: std::io::Error| file_error("write", path, error);
    let mut file = AtomicWriteFile::open(path).map_err(unwritable)?;
    let mut bytes = [&(text.len() as u64).to_le_bytes(), &text[..]].concat();
    file.write_all(&bytes).map_err(unwritable)?;
    let mut start = bytes.len();
    for item in items {
        let sink = |first: usize, words: &[u32]| {
            convert::encode(item.slot.element, words, &mut bytes);
            let position = SeekFrom::Start((start + first * width(item)) as u64);
            file.seek(position).and_then(|_| file.write_all(&bytes)).map_err(unwritable)
        };
        unsafe { item.slot.read_into::<D>(item.memory, sink) }?;
        start += item.slot.len() * width(item);
    }
    file.commit().map_err(unwritable)
}
