//! One safetensors file, on a disk or in memory.

use super::header::{self, Header, LENGTH_BYTES, MAX_BYTES, VERSION_ENTRY, VERSIONS};
use super::tensors::{TensorInfo, Tensors};
use super::{file_error, io_error};
use crate::element::{ByteOrder, byte_width};
use crate::error::Result;
use crate::file::{self, START_BYTES, Wanted};
use crate::slot::Piece;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

/// Its header has been checked against its length.
pub(super) struct Shard<'a> {
    origin: String,
    pub header_bytes: u64,
    tensors: BTreeMap<String, safetensors::tensor::TensorInfo>,
    bytes: Mutex<Box<dyn Bytes + 'a>>,
}

pub(super) struct Opened<'a> {
    pub shard: Shard<'a>,
    pub metadata: HashMap<String, String>,
}

impl<'a> Shard<'a> {
    /// Its header may have `allowance` bytes.
    pub fn open(path: &Path, allowance: u64) -> Result<Opened<'a>> {
        let (file, length) = file::open(path).map_err(|error| io_error("read", path.display(), error))?;
        Shard::parse(path.display().to_string(), Box::new(file), length, allowance)
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Result<Opened<'a>> {
        Shard::parse("the checkpoint in memory".into(), Box::new(Cursor::new(bytes)), bytes.len() as u64, MAX_BYTES)
    }

    fn parse(origin: String, mut bytes: Box<dyn Bytes + 'a>, whole: u64, allowance: u64) -> Result<Opened<'a>> {
        let mut start = vec![0; whole.min(START_BYTES as u64) as usize];
        let read = bytes.read_exact(&mut start).and_then(|()| bytes.seek(SeekFrom::Start(LENGTH_BYTES)));
        read.map_err(|error| io_error("read", &origin, error))?;

        let refusal =
            |why: String| file_error("read", &origin, file::wrong_kind_of(&start, Wanted::Checkpoint).unwrap_or(why));
        let damaged = |why: &dyn Display| refusal(format!("it is not a whole safetensors file ({why})"));
        let Some(length) = start.first_chunk().copied().map(u64::from_le_bytes) else {
            return Err(damaged(&if whole == 0 { "it is empty" } else { "it has no header" }));
        };
        let rest = whole - LENGTH_BYTES;
        if length > rest && start.get(LENGTH_BYTES as usize).is_none_or(|&first| first == b'{') {
            return Err(damaged(&format!("its header would have {length} bytes")));
        } else if length > rest {
            let shown = start[..start.len().min(32)].escape_ascii();
            return Err(damaged(&format!("it begins with \"{shown}\", not with a header")));
        } else if length > allowance {
            return Err(refusal(format!("its header has {length} bytes, and a checkpoint's may total {MAX_BYTES}")));
        }
        let Header { tensors, entries } = header::parse((&mut bytes).take(length)).map_err(|error| {
            if error.is_io() { io_error("read", &origin, error.into()) } else { damaged(&error).caused_by(error) }
        })?;
        if let Some(other) = entries.get(VERSION_ENTRY).filter(|version| !VERSIONS.contains(&version.as_str())) {
            return Err(refusal(format!(
                "it has format {other:?}, and this release of tensor-core reads {VERSIONS:?}"
            )));
        }
        let (declared, present) = (tensors.data_len() as u64, rest - length);
        if declared != present {
            return Err(damaged(&format!("its tensors take {declared} bytes, but it has {present}")));
        }
        let tensors = tensors.tensors().into_iter().map(|(key, entry)| (key, entry.clone())).collect();
        Ok(Opened {
            shard: Shard { origin, header_bytes: length, tensors, bytes: Mutex::new(bytes) },
            metadata: entries,
        })
    }
}

impl Tensors for Shard<'_> {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn keys(&self) -> Vec<&str> {
        self.tensors.keys().map(String::as_str).collect()
    }

    fn info(&self, key: &str) -> Option<TensorInfo<'_>> {
        self.tensors.get(key).map(|entry| TensorInfo {
            format: entry.dtype,
            shape: &entry.shape,
            grid: None,
            origin: &self.origin,
        })
    }

    fn read(&self, key: &str, piece: &Piece, numbers: &mut [u8]) -> Result<()> {
        let entry = &self.tensors[key];
        let (start, width) = (LENGTH_BYTES + self.header_bytes + entry.data_offsets.0 as u64, byte_width(entry.dtype));
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        for run in piece.runs(width) {
            let sought = bytes.seek(SeekFrom::Start(start + (run.first * width) as u64));
            let read = sought.and_then(|_| bytes.read_exact(&mut numbers[run.bytes]));
            read.map_err(|error| io_error("read", &self.origin, error))?;
        }
        ByteOrder::Little.swap_with_native(entry.dtype, numbers);
        Ok(())
    }
}
