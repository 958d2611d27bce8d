//! TensorBoard's event files: `Event` messages of protocol buffers, in TFRecord's frames.

use crate::checkpoint::io_error;
use crate::error::Result;
use crc::{CRC_32_ISCSI, Crc};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The keys of the fields that are used, each with its number and its wire type.
const EVENT_WALL_TIME: u8 = 1 << 3 | 1;
const EVENT_STEP: u8 = 2 << 3;
const EVENT_FILE_VERSION: u8 = 3 << 3 | 2;
const EVENT_SUMMARY: u8 = 5 << 3 | 2;
const SUMMARY_VALUE: u8 = 1 << 3 | 2;
const VALUE_TAG: u8 = 1 << 3 | 2;
const VALUE_SIMPLE: u8 = 2 << 3 | 5;

/// A log that `tensorboard --logdir FOLDER` shows. Each writer adds a file of its own, and writes each number at once.
#[derive(Debug)]
pub struct SummaryWriter {
    file: File,
    path: PathBuf,
}

impl SummaryWriter {
    /// Creates `folder` if it is not there.
    ///
    /// # Errors
    /// If the folder or the file cannot be made.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, now) = (folder.as_ref(), now());
        // TensorBoard reads a folder's files in the order of their names.
        let name = format!("events.out.tfevents.{}.{:09}.{}", now.as_secs(), now.subsec_nanos(), std::process::id());
        let path = folder.join(name);
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        let mut writer =
            SummaryWriter { file: file.map_err(|cause| io_error("write a log in", folder.display(), cause))?, path };
        writer.write(0, &delimited(EVENT_FILE_VERSION, b"brain.Event:2")).map(|()| writer)
    }

    /// Adds a point to the curve `tag`. TensorBoard keeps it as an `f32`.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn add_scalar(&mut self, tag: &str, value: impl Into<f64>, step: usize) -> Result<()> {
        let number = (value.into() as f32).to_le_bytes();
        let value = [&delimited(VALUE_TAG, tag.as_bytes())[..], &[VALUE_SIMPLE], &number].concat();
        self.write(step, &delimited(EVENT_SUMMARY, &delimited(SUMMARY_VALUE, &value)))
    }

    fn write(&mut self, step: usize, what: &[u8]) -> Result<()> {
        let time = now().as_secs_f64().to_le_bytes();
        let event = [&[EVENT_WALL_TIME][..], &time, &[EVENT_STEP], &varint(step), what].concat();
        let length = (event.len() as u64).to_le_bytes();
        let record = [&length[..], &masked_checksum(&length), &event, &masked_checksum(&event)].concat();
        self.file.write_all(&record).map_err(|cause| io_error("write", self.path.display(), cause))
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn delimited(key: u8, bytes: &[u8]) -> Vec<u8> {
    [&[key][..], &varint(bytes.len()), bytes].concat()
}

fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    static CRC_32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    CRC_32C.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
