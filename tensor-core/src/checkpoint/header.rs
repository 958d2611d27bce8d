//! The JSON of a safetensors file and of an index of shards. It is parsed as it is read, straight into what is kept,
//! so the memory taken follows the text that is really there.

use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{BufReader, Read};

/// The header's length comes first, as a `u64`.
pub(super) const LENGTH_BYTES: u64 = 8;
/// This limits an index and the headers of its shards together. It is room for about 200,000 tensors.
pub(super) const MAX_BYTES: u64 = 25_000_000;

/// The entry of the metadata that says which release's layout a file has. Other writers' files have none.
pub(super) const VERSION_ENTRY: &str = "tensor_core_format";
/// A file has the earliest that can hold it, which is the second only if it has a quantised weight.
pub(super) const VERSIONS: [&str; 2] = ["1", "2"];

const METADATA_KEY: &str = "__metadata__";

pub(super) struct Header {
    pub tensors: Metadata,
    /// `Metadata` has a place for these entries too, but the type of its map changes with the features of `safetensors`.
    pub entries: HashMap<String, String>,
}

/// Parsing also checks that the tensors' ranges fit their shapes, and follow one another.
pub(super) fn parse(text: impl Read) -> serde_json::Result<Header> {
    parse_with(text, HeaderVisitor)
}

/// The shard that holds each key, if the index has a `weight_map`.
pub(super) fn parse_index(text: impl Read) -> serde_json::Result<Option<BTreeMap<String, String>>> {
    parse_with(text, IndexVisitor)
}

/// Padding aligns the data. Equal arguments give equal bytes, which `Metadata`'s own printing does not.
pub(super) fn print(
    version: &str,
    metadata: &[(String, String)],
    tensors: &[(String, TensorInfo)],
) -> Result<Vec<u8>, String> {
    let least = metadata.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum::<u64>();
    if least > MAX_BYTES {
        return Err(format!("its header would have over {least} bytes, and the most is {MAX_BYTES}"));
    }
    // PyTorch's loaders look for the first.
    let mut entries = BTreeMap::from([("format", "pt"), (VERSION_ENTRY, version)]);
    let mut fields = BTreeMap::new();
    let twice = |key: &str| Err(format!("two of its entries would be named `{key}`"));
    for (key, value) in metadata {
        if entries.insert(key, value).is_some() {
            return twice(key);
        }
    }
    fields.insert(METADATA_KEY, serde_json::json!(entries));
    for (key, tensor) in tensors {
        if fields.insert(key, serde_json::json!(tensor)).is_some() {
            return twice(key);
        }
    }
    let mut text = serde_json::to_vec(&fields).expect("a header's keys are text");
    text.resize(text.len().next_multiple_of(LENGTH_BYTES as usize), b' ');
    match text.len() as u64 {
        length @ ..=MAX_BYTES => Ok([&length.to_le_bytes(), &text[..]].concat()),
        length => Err(format!("its header would have {length} bytes, and the most is {MAX_BYTES}")),
    }
}

fn parse_with<'de, V: Visitor<'de>>(text: impl Read, visitor: V) -> serde_json::Result<V::Value> {
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let value = parser.deserialize_map(visitor)?;
    parser.end().map(|()| value)
}

/// `Metadata`'s own parser first builds a tree of the whole text, at up to fifty times its size.
struct HeaderVisitor;

impl<'de> Visitor<'de> for HeaderVisitor {
    type Value = Header;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut metadata: Option<HashMap<String, String>> = None;
        let mut tensors = BTreeMap::<String, TensorInfo>::new();
        while let Some(key) = map.next_key::<String>()? {
            if tensors.contains_key(&key) || key == METADATA_KEY && metadata.is_some() {
                return Err(Error::custom(format!("it has `{key}` twice")));
            } else if key == METADATA_KEY {
                metadata = map.next_value()?;
            } else {
                tensors.insert(key, map.next_value()?);
            }
        }
        let mut tensors = Vec::from_iter(tensors);
        tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
        let tensors = Metadata::new(None, tensors).map_err(Error::custom)?;
        Ok(Header { tensors, entries: metadata.unwrap_or_default() })
    }
}

struct IndexVisitor;

impl<'de> Visitor<'de> for IndexVisitor {
    type Value = Option<BTreeMap<String, String>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map that has a `weight_map`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut shards = None;
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "weight_map" => shards = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(shards)
    }
}
