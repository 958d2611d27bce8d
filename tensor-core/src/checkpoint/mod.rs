//! Safetensors files, with PyTorch's keys, layouts and element types.

use crate::device::Device;
use crate::element::ElementKind;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::slot::Slot;
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensors};
use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use wildmatch::WildMatch;

/// A message lists at most so many keys of one kind.
const MAX_LISTED: usize = 20;

/// A tensor that a file has, and its place in memory.
pub(crate) struct Item<'a, D: Device> {
    pub key: String,
    pub slot: Slot,
    pub memory: &'a D::Memory,
    /// What to fill it with if the file lacks it.
    pub if_absent: Option<f32>,
}

/// # Safety
/// Each item's memory has its slot, and nothing writes those meanwhile.
pub(crate) unsafe fn save<D: Device>(path: &Path, items: &[Item<D>], metadata: Vec<(String, String)>) -> Result<()> {
    let mut encoded = Vec::new();
    for item in items {
        encoded.push(encode(item.slot.element, &unsafe { item.slot.read::<D>(item.memory) }?));
    }
    let views = items.iter().zip(&encoded).map(|(item, (dtype, bytes))| {
        (&item.key, TensorView::new(*dtype, item.slot.shape.to_vec(), bytes).expect("the bytes fit the shape"))
    });
    // PyTorch's loaders look for this entry.
    let metadata = metadata.into_iter().chain([("format".into(), "pt".into())]).collect();
    safetensors::serialize_to_file(views, Some(metadata), path).map_err(|error| file_error("write", path, error))
}

fn encode(element: ElementKind, words: &[u32]) -> (Dtype, Vec<u8>) {
    let words = words.iter().copied();
    match element {
        ElementKind::F32 => (Dtype::F32, words.flat_map(u32::to_le_bytes).collect()),
        ElementKind::U32 => (Dtype::I64, words.flat_map(|word| i64::from(word).to_le_bytes()).collect()),
        ElementKind::U8 => (Dtype::U8, words.map(|word| word as u8).collect()),
        ElementKind::Bool => (Dtype::BOOL, words.map(|word| word as u8).collect()),
    }
}

/// `bytes` need not be aligned.
fn decode(element: ElementKind, dtype: Dtype, bytes: &[u8]) -> std::result::Result<Vec<u32>, String> {
    macro_rules! converted {
        ($type:ty) => {{
            let numbers = bytes.as_chunks().0.iter().map(|chunk| <$type>::from_le_bytes(*chunk));
            numbers
                .map(|number| {
                    element.encode(number as f64).ok_or_else(|| format!("holds {number}, which is not a {element}"))
                })
                .collect()
        }};
    }
    match (dtype, element == ElementKind::F32) {
        (Dtype::F32, true) => Ok(bytes.as_chunks().0.iter().map(|chunk| u32::from_le_bytes(*chunk)).collect()),
        (Dtype::F64, true) => converted!(f64),
        (Dtype::I64, _) => converted!(i64),
        (Dtype::I32, _) => converted!(i32),
        (Dtype::U32, _) => converted!(u32),
        (Dtype::U8 | Dtype::BOOL, _) => converted!(u8),
        _ => Err(format!("holds {dtype}, which cannot be read as {element}")),
    }
}

/// A whole file, whose header has been checked against its length.
pub(crate) struct Checkpoint {
    path: PathBuf,
    bytes: Vec<u8>,
    header: Metadata,
}

impl Checkpoint {
    pub fn read(path: &Path) -> Result<Checkpoint> {
        let bytes = std::fs::read(path).map_err(|error| file_error("read", path, error))?;
        let damaged = |error| file_error("read", path, format!("it is not a whole safetensors file ({error})"));
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(damaged)?;
        Ok(Checkpoint { path: path.into(), bytes, header })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys = self.header.offset_keys();
        keys.sort();
        keys
    }

    pub fn shape(&self, key: &str) -> Option<&[usize]> {
        Some(&self.header.info(key)?.shape)
    }

    /// The elements of a tensor that the file has.
    pub fn words(&self, key: &str, element: ElementKind) -> Result<Vec<u32>> {
        let tensor = self.header.info(key).expect("the file has this key");
        decode(element, tensor.dtype, self.data(tensor))
            .map_err(|why| file_error("load", &self.path, format!("`{key}` {why}")))
    }

    /// Fills every item. `owner` names what they belong to, and `ignored` are patterns of keys that
    /// the file may have besides.
    ///
    /// # Safety
    /// Each item's memory has its slot, and nothing else uses those meanwhile.
    pub unsafe fn load<D: Device>(&self, owner: &str, items: &[Item<D>], ignored: &[&str]) -> Result<()> {
        self.check_fit(owner, items, ignored)?;
        for Item { key, slot, memory, if_absent } in items {
            let words = match self.shape(key) {
                Some(_) => self.words(key, slot.element)?,
                None => vec![if_absent.unwrap_or_default().to_bits(); slot.len()],
            };
            unsafe { slot.write::<D>(memory, &words) }?;
        }
        Ok(())
    }

    fn data(&self, tensor: &TensorInfo) -> &[u8] {
        &self.bytes[self.bytes.len() - self.header.data_len()..][tensor.data_offsets.0..tensor.data_offsets.1]
    }

    fn check_fit<D: Device>(&self, owner: &str, items: &[Item<D>], ignored: &[&str]) -> Result<()> {
        let (mut missing, mut misshapen) = (Vec::new(), Vec::new());
        for Item { key, slot, if_absent, .. } in items {
            match self.header.info(key) {
                None if if_absent.is_none() => missing.push(key.clone()),
                Some(tensor) if tensor.shape != slot.shape => {
                    misshapen.push(format!("{key} is {:?}, not {:?}", tensor.shape, slot.shape))
                }
                _ => {}
            }
        }
        let expected: HashSet<&str> = items.iter().map(|item| item.key.as_str()).collect();
        let ignored: Vec<WildMatch> = ignored.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let mut unexpected = self.keys();
        unexpected
            .retain(|key| !expected.contains(key.as_str()) && !ignored.iter().any(|pattern| pattern.matches(key)));

        let problems = [("missing", missing), ("wrong shape", misshapen), ("unexpected", unexpected)];
        let problems = problems.iter().filter(|(_, keys)| !keys.is_empty());
        let report: String =
            problems.map(|(what, keys)| format!("\n  {what}: {}", listed(keys.iter().map(String::as_str)))).collect();
        if !report.is_empty() {
            fail!(Checkpoint, "{} does not fit `{owner}`:{report}", self.path.display());
        }
        Ok(())
    }
}

pub(crate) fn listed<'a>(keys: impl ExactSizeIterator<Item = &'a str>) -> String {
    let rest = (keys.len() > MAX_LISTED).then(|| format!("and {} more", keys.len() - MAX_LISTED));
    keys.take(MAX_LISTED).map(String::from).chain(rest).collect::<Vec<_>>().join("; ")
}

fn file_error(action: &str, path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Checkpoint, format!("cannot {action} {}: {cause}", path.display()))
}
