//! Opens a file, or the shards that an index names, and reads runs of elements.

use super::header::{self, LENGTH_BYTES, MAX_BYTES, VERSION, VERSION_ENTRY};
use super::{convert, file_error};
use crate::element::ElementKind;
use crate::error::{Result, fail};
use safetensors::tensor::{Metadata, TensorInfo};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

pub(crate) struct Checkpoint {
    path: PathBuf,
    shards: Vec<Shard>,
    /// The shard that holds each key.
    homes: BTreeMap<String, usize>,
    /// Metadata that came from no file.
    received: Option<HashMap<String, String>>,
}

/// An open file, whose header has been checked against its length.
struct Shard {
    path: PathBuf,
    file: File,
    header: Metadata,
    entries: header::Entries,
    data_start: u64,
}

/// The entries of a file's metadata that start with a prefix, by the rest of their names.
pub struct Section<'a> {
    file: &'a Checkpoint,
    prefix: &'a str,
}

impl Checkpoint {
    /// A path that ends in `.json` is an index.
    pub fn open(path: &Path) -> Result<Checkpoint> {
        if path.extension().is_some_and(|extension| extension == "json") {
            return Checkpoint::open_index(path);
        }
        let shard = Shard::open(path, MAX_BYTES)?;
        let homes = shard.header.offset_keys().into_iter().map(|key| (key, 0)).collect();
        Ok(Checkpoint { path: path.into(), shards: vec![shard], homes, received: None })
    }

    /// With no tensors. Messages call it `origin`.
    pub fn of_metadata(origin: &str, entries: HashMap<String, String>) -> Checkpoint {
        Checkpoint { path: origin.into(), shards: Vec::new(), homes: BTreeMap::new(), received: Some(entries) }
    }

    fn open_index(path: &Path) -> Result<Checkpoint> {
        let refusal = |why: String| file_error("read", path, why);
        let no_index = |why: &dyn Display| refusal(format!("it is not an index of shards ({why})"));
        let (file, length) = crate::file::open(path).map_err(|error| refusal(error.to_string()))?;
        let Some(mut allowance) = MAX_BYTES.checked_sub(length) else {
            return Err(no_index(&format!("it has {length} bytes, and the most is {MAX_BYTES}")));
        };
        let map = header::parse_index(file.take(length)).map_err(|error| no_index(&error))?;
        let map = map.ok_or_else(|| no_index(&"it has no `weight_map`"))?;
        let (mut shards, mut homes, mut opened) = (Vec::new(), BTreeMap::new(), HashMap::new());
        for (key, name) in map {
            if name.is_empty() || !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(refusal(format!("it puts `{key}` in {name:?}, which is not a file in its folder")));
            }
            let home = *opened.entry(PathBuf::from(&name)).or_insert(shards.len());
            if home == shards.len() {
                let shard = Shard::open(&path.with_file_name(&name), allowance)?;
                allowance -= shard.data_start - LENGTH_BYTES;
                shards.push(shard);
            }
            if shards[home].header.info(&key).is_none() {
                return Err(refusal(format!("it puts `{key}` in {name:?}, which has no such tensor")));
            }
            homes.insert(key, home);
        }
        Ok(Checkpoint { path: path.into(), shards, homes, received: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn section<'a>(&'a self, prefix: &'a str) -> Section<'a> {
        Section { file: self, prefix }
    }

    /// Sorted by key.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &TensorInfo)> {
        self.homes.keys().filter_map(|key| Some((&**key, self.tensor(key)?)))
    }

    pub fn tensor(&self, key: &str) -> Option<&TensorInfo> {
        self.shards[*self.homes.get(key)?].header.info(key)
    }

    /// Python's `save_model` stores tied tensors under one of their keys, and gives that as the metadata of the others.
    pub fn stored_key<'a>(&'a self, key: &'a str) -> &'a str {
        let mut keys = std::iter::once(key).chain(self.metadata().filter_map(|entries| Some(&**entries.get(key)?)));
        keys.find(|key| self.homes.contains_key(*key)).unwrap_or(key)
    }

    fn metadata(&self) -> impl Iterator<Item = &HashMap<String, String>> {
        self.shards.iter().filter_map(|shard| shard.entries.as_ref()).chain(&self.received)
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
    /// Its header may have `allowance` bytes.
    fn open(path: &Path, allowance: u64) -> Result<Shard> {
        let refusal = |why: &dyn Display| file_error("read", path, why);
        let damaged = |why: &dyn Display| refusal(&format!("it is not a whole safetensors file ({why})"));
        let (mut file, whole) = crate::file::open(path).map_err(|error| refusal(&error))?;
        let Some(rest) = whole.checked_sub(LENGTH_BYTES) else {
            return Err(damaged(&"it has no header"));
        };
        let mut length = [0; LENGTH_BYTES as usize];
        file.read_exact(&mut length).map_err(|error| refusal(&error))?;
        let length = u64::from_le_bytes(length);
        if length > rest {
            return Err(damaged(&format!("its header would have {length} bytes")));
        } else if length > allowance {
            return Err(refusal(&format!("its header has {length} bytes, and a checkpoint's may total {MAX_BYTES}")));
        }
        let (header, entries) = header::parse((&file).take(length)).map_err(|error| damaged(&error))?;
        let version = entries.as_ref().and_then(|entries| entries.get(VERSION_ENTRY));
        if let Some(other) = version.filter(|&version| version != VERSION) {
            return Err(refusal(&format!(
                "it has format {other:?}, and this release of tensor-core reads {VERSION:?}"
            )));
        }
        let (declared, present) = (header.data_len() as u64, rest - length);
        if declared != present {
            return Err(damaged(&format!("its tensors take {declared} bytes, but it has {present}")));
        }
        Ok(Shard { path: path.into(), file, header, entries, data_start: LENGTH_BYTES + length })
    }
}

impl<'a> Section<'a> {
    pub(crate) fn path(&self) -> std::path::Display<'a> {
        self.file.path.display()
    }

    /// Sorted.
    pub(crate) fn names(&self) -> Vec<&'a str> {
        let keys = self.file.metadata().flat_map(HashMap::keys);
        let mut names: Vec<&str> = keys.filter_map(|key| key.strip_prefix(self.prefix)).collect();
        names.sort_unstable();
        names
    }

    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        let key = format!("{}{name}", self.prefix);
        self.file.metadata().find_map(|entries| entries.get(&key)).map(String::as_str)
    }

    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let Ok(value) = text.parse() else {
            let (path, prefix, wanted) = (self.path(), self.prefix, std::any::type_name::<T>());
            fail!(Checkpoint, "{path} gives `{prefix}{name}` as {text:?}, which is no {wanted}");
        };
        Ok(Some(value))
    }

    pub(crate) fn required<T: FromStr>(&self, name: &str) -> Result<T> {
        let Some(value) = self.parsed(name)? else {
            fail!(Checkpoint, "{} has no `{}{name}` in its metadata", self.path(), self.prefix);
        };
        Ok(value)
    }
}
