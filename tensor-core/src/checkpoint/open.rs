//! Opens a file, or the shards that an index names, and reads runs of elements.

use super::{convert, file_error};
use crate::element::ElementKind;
use crate::error::Result;
use safetensors::tensor::{Metadata, TensorInfo};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

/// The header's length comes first, as a `u64`.
pub(super) const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(crate) struct Checkpoint {
    path: PathBuf,
    shards: Vec<Shard>,
    /// The shard that holds each key.
    homes: BTreeMap<String, usize>,
}

/// An open file, whose header has been checked against its length.
struct Shard {
    path: PathBuf,
    file: File,
    header: Metadata,
    data_start: u64,
}

impl Checkpoint {
    /// A path that ends in `.json` is an index.
    pub fn open(path: &Path) -> Result<Checkpoint> {
        if path.extension().is_some_and(|extension| extension == "json") {
            return Checkpoint::open_index(path);
        }
        let shard = Shard::open(path)?;
        let homes = shard.header.offset_keys().into_iter().map(|key| (key, 0)).collect();
        Ok(Checkpoint { path: path.into(), shards: vec![shard], homes })
    }

    fn open_index(path: &Path) -> Result<Checkpoint> {
        let refusal = |why: String| file_error("read", path, why);
        let file = File::open(path).map_err(|error| refusal(error.to_string()))?;
        let index: serde_json::Value = serde_json::from_reader(BufReader::new(file))
            .map_err(|error| refusal(format!("it is not an index of shards ({error})")))?;
        let Some(map) = index["weight_map"].as_object() else {
            return Err(refusal("it is not an index of shards (it has no `weight_map`)".into()));
        };
        let (mut shards, mut homes, mut opened) = (Vec::new(), BTreeMap::new(), HashMap::new());
        let stays_inside = |name: &&str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        for (key, written) in map {
            let Some(name) = written.as_str().filter(stays_inside) else {
                return Err(refusal(format!("it puts `{key}` in {written}, which is not a file in its folder")));
            };
            let home = *opened.entry(name).or_insert(shards.len());
            if home == shards.len() {
                shards.push(Shard::open(&path.with_file_name(name))?);
            }
            if shards[home].header.info(key).is_none() {
                return Err(refusal(format!("it puts `{key}` in {written}, which has no such tensor")));
            }
            homes.insert(key.clone(), home);
        }
        Ok(Checkpoint { path: path.into(), shards, homes })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shards.iter().find_map(|shard| shard.header.metadata().as_ref()?.get(key)).map(String::as_str)
    }

    /// Sorted by key.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &TensorInfo)> {
        self.homes.keys().filter_map(|key| Some((&**key, self.tensor(key)?)))
    }

    pub fn tensor(&self, key: &str) -> Option<&TensorInfo> {
        self.shards[*self.homes.get(key)?].header.info(key)
    }

    /// Fills `words` with the elements from `first` on, of a tensor that has them. `bytes` is scratch.
    pub(super) fn read(
        &self,
        key: &str,
        element: ElementKind,
        first: usize,
        words: &mut [u32],
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let (shard, tensor) = (&self.shards[self.homes[key]], self.tensor(key).expect("the file has this key"));
        let unfit = |why: String| file_error("load", &shard.path, format!("`{key}` {why}"));
        let (decode, size) = (convert::decoder(tensor.dtype, element).map_err(unfit)?, tensor.dtype.bitsize() / 8);
        bytes.resize(words.len() * size, 0);
        let (mut file, start) = (&shard.file, shard.data_start + (tensor.data_offsets.0 + first * size) as u64);
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(bytes));
        read.map_err(|error| file_error("read", &shard.path, error))?;
        decode(bytes, element, words).map_err(unfit)
    }
}

impl Shard {
    fn open(path: &Path) -> Result<Shard> {
        let unreadable = |error: std::io::Error| file_error("read", path, error);
        let damaged =
            |why: &dyn Display| file_error("read", path, format!("it is not a whole safetensors file ({why})"));
        let mut file = File::open(path).map_err(unreadable)?;
        let Some(rest) = file.metadata().map_err(unreadable)?.len().checked_sub(LENGTH_BYTES) else {
            return Err(damaged(&"it has no header"));
        };
        let mut length = [0; LENGTH_BYTES as usize];
        file.read_exact(&mut length).map_err(unreadable)?;
        let length = u64::from_le_bytes(length);
        if length > rest.min(MAX_HEADER_BYTES) {
            return Err(damaged(&format!("its header would have {length} bytes")));
        }
        let mut text = vec![0; length as usize];
        file.read_exact(&mut text).map_err(unreadable)?;
        // This also checks that the tensors' ranges fit their shapes, and follow one another.
        let header: Metadata = serde_json::from_slice(&text).map_err(|error| damaged(&error))?;
        let (declared, present) = (header.data_len() as u64, rest - length);
        if declared != present {
            return Err(damaged(&format!("its tensors take {declared} bytes, but it has {present}")));
        }
        Ok(Shard { path: path.into(), file, header, data_start: LENGTH_BYTES + length })
    }
}
