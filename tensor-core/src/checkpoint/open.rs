//! Opens a file, bytes, or the shards that an index names, as one set of named tensors.
//!
//! Each format of file implements `Tensors`, and `open_path` passes that to `of_file`.

use super::header::{self, MAX_BYTES};
use super::onnx::{GRAPH_ENTRY, OnnxFile};
use super::part::KIND_PREFIX;
use super::quantized::WithScales;
use super::section::Section;
use super::shard::{Opened, Shard};
use super::tensors::{TensorInfo, Tensors};
use super::{file_error, folder, io_error};
use crate::error::{Result, fail};
use crate::file::{self, Wanted};
use crate::slot::{Piece, Rounded};
use crate::text::{counted, listed};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::{self, Display};
use std::io::Read;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Component, Path, PathBuf};

/// An opened checkpoint, whose headers have been checked. Whatever reads from a path also reads from this.
///
/// ```no_run
/// use tensor_core::checkpoint::Checkpoint;
/// use tensor_core::prelude::*;
///
/// #[model]
/// mod net {
///     pub struct Net(Linear<3, 1>);
/// }
///
/// fn main() -> tensor_core::Result<()> {
///     let file = Checkpoint::open("from_data_parallel.safetensors")?.strip_prefix("module")?;
///     println!("{}", net::Net::load(&Cpu::new(), &file)?);
///     Ok(())
/// }
/// ```
pub struct Checkpoint<'a> {
    /// What messages call it.
    origin: String,
    files: Vec<File<'a>>,
    tensors: BTreeMap<String, Place>,
    /// Where shards have the same entry, the first one's counts.
    metadata: HashMap<String, String>,
}

/// The bounds are those that users may rely on a `Checkpoint` to have.
type File<'a> = Box<dyn Tensors + Send + Sync + UnwindSafe + RefUnwindSafe + 'a>;

/// Where a tensor lies.
struct Place {
    file: usize,
    /// Its key in that file, which keeps any prefix that has been stripped.
    key: String,
}

impl<'a> Checkpoint<'a> {
    /// Opens a safetensors file, the `.json` index of a sharded one, a model's folder that has either, or an ONNX file.
    ///
    /// # Errors
    /// If a file cannot be read, is damaged, or has another format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Checkpoint::open_path(path.as_ref())
    }

    /// Borrows the bytes of a safetensors or ONNX file, as from `include_bytes!` or a download. They need not be aligned.
    ///
    /// # Errors
    /// If they are damaged, or have another format.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        if file::is_onnx(bytes) {
            return Checkpoint::of_onnx("the checkpoint in memory".into(), tensor_onnx::Model::from_bytes(bytes));
        }
        Shard::of_bytes(bytes).and_then(Checkpoint::of_shard)
    }

    /// Takes `prefix` and the dot after it off each key that starts with them. Other keys stay as they are.
    ///
    /// # Errors
    /// If no key starts so, or two keys would become the same.
    pub fn strip_prefix(self, prefix: &str) -> Result<Self> {
        if prefix.is_empty() {
            return Ok(self);
        }
        let start = format!("{}.", prefix.strip_suffix('.').unwrap_or(prefix));
        if !self.keys().any(|key| key.starts_with(&start)) {
            fail!(Key, "{} has no tensors under `{prefix}`; it has {}", self.origin, listed(self.keys()));
        }
        let stripped = |key: &str| key.strip_prefix(&start).unwrap_or(key).to_string();
        // An entry whose value is a key ties another key to it.
        let entries = self.metadata.iter().map(|(name, text)| {
            (stripped(name), if self.tensors.contains_key(text) { stripped(text) } else { text.clone() })
        });
        // An entry that had the prefix wins over one that had the same name without it.
        let mut entries: Vec<_> = self.metadata.keys().map(|name| name.starts_with(&start)).zip(entries).collect();
        entries.sort_by_key(|(had_prefix, _)| *had_prefix);
        let metadata = entries.into_iter().map(|(_, entry)| entry).collect();

        let mut tensors = BTreeMap::new();
        for (key, place) in self.tensors {
            if tensors.insert(stripped(&key), place).is_some() {
                let key = stripped(&key);
                fail!(Key, "{} has both `{key}` and `{start}{key}`, so `{prefix}` cannot be stripped", self.origin);
            }
        }
        Ok(Checkpoint { tensors, metadata, ..self })
    }

    /// The keys of its tensors, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    fn open_path(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &folder::checkpoint_in(path)? } else { path };
        if path.extension().is_some_and(|extension| extension == "json") {
            return Checkpoint::open_index(path);
        }
        let start = file::open(path).and_then(|(file, _)| file::start_of(file)).unwrap_or_default();
        if file::is_onnx(&start) {
            return Checkpoint::of_onnx(path.display().to_string(), tensor_onnx::Model::open(path));
        }
        Shard::open(path, MAX_BYTES).and_then(Checkpoint::of_shard)
    }

    fn of_onnx(origin: String, opened: tensor_onnx::Result<tensor_onnx::Model<'a>>) -> Result<Self> {
        OnnxFile::new(origin, opened).map(|(file, metadata)| Checkpoint::of_file(Box::new(file), metadata))
    }

    fn of_shard(Opened { shard, metadata }: Opened<'a>) -> Result<Self> {
        Ok(Checkpoint::of_file(Box::new(WithScales::new(shard, &metadata)?), metadata))
    }

    fn of_file(file: File<'a>, metadata: HashMap<String, String>) -> Self {
        let tensors = file.keys().into_iter().map(|key| (key.into(), Place { file: 0, key: key.into() })).collect();
        Checkpoint { origin: file.origin().into(), files: vec![file], tensors, metadata }
    }

    fn open_index(path: &Path) -> Result<Self> {
        let refusal = |why: String| file_error("read", path.display(), why);
        let no_index = |why: &dyn Display| {
            let kind = file::wrong_kind(path, Wanted::Checkpoint);
            refusal(kind.unwrap_or_else(|| format!("it is not an index of shards ({why})")))
        };
        let (file, length) = file::open(path).map_err(|error| io_error("read", path.display(), error))?;
        let Some(mut allowance) = MAX_BYTES.checked_sub(length) else {
            return Err(no_index(&format!("it has {length} bytes, and the most is {MAX_BYTES}")));
        };
        let map = header::parse_index(file.take(length)).map_err(|error| no_index(&error).caused_by(error))?;
        let map = map.ok_or_else(|| no_index(&"it has no `weight_map`; for a model's weights, pass its folder"))?;

        let (mut files, mut opened) = (Vec::<File>::new(), HashMap::new());
        let (mut tensors, mut metadata) = (BTreeMap::new(), HashMap::new());
        for (key, name) in map {
            if name.is_empty() || !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(refusal(format!("it puts `{key}` in {name:?}, which is not a file in its folder")));
            }
            let file = *opened.entry(PathBuf::from(&name)).or_insert(files.len());
            if file == files.len() {
                let Opened { shard, metadata: entries } = Shard::open(&path.with_file_name(&name), allowance)?;
                allowance -= shard.header_bytes;
                files.push(Box::new(WithScales::new(shard, &entries)?));
                for (name, text) in entries {
                    metadata.entry(name).or_insert(text);
                }
            }
            if !files[file].has(&key) {
                return Err(refusal(format!("it puts `{key}` in {name:?}, which has no such tensor")));
            }
            tensors.insert(key.clone(), Place { file, key });
        }
        // An index also lists the scales of quantised weights, which are no tensors of their own.
        let visible: Vec<HashSet<&str>> = files.iter().map(|file| file.keys().into_iter().collect()).collect();
        tensors.retain(|key, place| visible[place.file].contains(key.as_str()));
        Ok(Checkpoint { origin: path.display().to_string(), files, tensors, metadata })
    }

    pub(crate) fn section<'s>(&'s self, prefix: &'s str) -> Section<'s> {
        Section::new(&self.origin, &self.metadata, prefix)
    }

    /// An ONNX file's nodes and small constants are compiled in, so only a file that has the same may fill that `block`.
    pub(crate) fn check_graph(&self, owner: &str, graphs: &[(&str, &str)], block: &str) -> Result<()> {
        let mut own = graphs.iter().filter(|(key, _)| *key == block.trim_end_matches('.')).peekable();
        match self.metadata.get(GRAPH_ENTRY) {
            Some(found) if own.peek().is_some() && own.all(|(_, fingerprint)| fingerprint != found) => fail!(
                Checkpoint,
                "{} has other nodes or constants than the file that `{owner}` was built from; only the weights may differ",
                self.origin
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn check_is_no_run(&self) -> Result<()> {
        let names = self.section(KIND_PREFIX).names();
        if !names.is_empty() {
            let (path, names) = (&self.origin, listed(names));
            fail!(
                Checkpoint,
                "{path} is from `checkpoint::save`, so read it with `checkpoint::restore`; it has {names}"
            );
        }
        Ok(())
    }

    /// Python's `save_model` stores tied tensors under one of their keys, and gives that as the metadata of the others.
    pub(crate) fn stored_key<'s>(&'s self, key: &'s str) -> &'s str {
        let mut keys = std::iter::once(key).chain(self.metadata.get(key).map(String::as_str));
        keys.find(|key| self.has(key)).unwrap_or(key)
    }
}

impl Tensors for Checkpoint<'_> {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn keys(&self) -> Vec<&str> {
        Checkpoint::keys(self).collect()
    }

    fn info(&self, key: &str) -> Option<TensorInfo<'_>> {
        let place = self.tensors.get(key)?;
        self.files[place.file].info(&place.key)
    }

    fn read(&self, key: &str, piece: &Piece, numbers: &mut [u8]) -> Result<()> {
        let place = &self.tensors[key];
        self.files[place.file].read(&place.key, piece, numbers)
    }

    fn read_rounded(&self, key: &str, piece: &Piece, rounded: &mut Rounded) -> Result<()> {
        let place = &self.tensors[key];
        self.files[place.file].read_rounded(&place.key, piece, rounded)
    }
}

impl fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Checkpoint({} in {})", counted(self.tensors.len(), "tensor"), self.origin)
    }
}
