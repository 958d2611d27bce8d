//! The wire format of protocol buffers. Generated readers copy every field, but a file's weights must stay on the disk.

use crate::Result;
use std::io::{BufReader, Read, Seek};
use std::ops::Range;

/// A file may have so many bytes of names and attributes, where each field counts as `FIELD_COST` more.
const ALLOWANCE: u64 = 64 << 20;
const FIELD_COST: u64 = 32;

pub trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

pub struct Wire<'a> {
    source: BufReader<Box<dyn Bytes + 'a>>,
    position: u64,
    spent: u64,
}

pub struct Field {
    pub number: u64,
    /// Where its value lies in the file.
    pub bytes: Range<u64>,
    /// The value, if it is written as a varint.
    pub integer: i64,
}

pub fn damaged<T>(why: &str) -> Result<T> {
    Err(format!("it is not a whole ONNX file ({why})"))
}

impl<'a> Wire<'a> {
    pub fn new(source: Box<dyn Bytes + 'a>) -> Self {
        Wire { source: BufReader::new(source), position: 0, spent: 0 }
    }

    /// Gives `visit` each field of the message that lies in `bytes`.
    pub fn message(&mut self, bytes: &Range<u64>, mut visit: impl FnMut(&mut Self, Field) -> Result<()>) -> Result<()> {
        let mut next = bytes.start;
        while next < bytes.end {
            self.spend(FIELD_COST)?;
            self.seek(next)?;
            let tag = self.varint()?;
            let (mut start, mut integer) = (self.position, 0);
            let length = match tag & 7 {
                _ if tag < 8 => return damaged(&format!("byte {next} begins no field")),
                0 => {
                    integer = self.varint()? as i64;
                    self.position - start
                }
                1 => 8,
                2 => {
                    let length = self.varint()?;
                    start = self.position;
                    length
                }
                5 => 4,
                _ => return damaged(&format!("byte {next} begins no field")),
            };
            if start.saturating_add(length) > bytes.end {
                return damaged(&format!("the field at byte {next} has {length} bytes, which reach past its end"));
            }
            next = start + length;
            visit(self, Field { number: tag >> 3, bytes: start..next, integer })?;
        }
        Ok(())
    }

    /// The bytes of a field that is kept.
    pub fn contents(&mut self, field: &Field) -> Result<Vec<u8>> {
        self.spend(field.bytes.end - field.bytes.start)?;
        let mut bytes = Vec::new();
        self.append(&field.bytes, &mut bytes).map(|()| bytes)
    }

    /// Control characters are escaped, so that a name stays on its line wherever it is printed.
    pub fn text(&mut self, field: &Field) -> Result<String> {
        let text = String::from_utf8(self.contents(field)?).or_else(|_| damaged("a name is not UTF-8"))?;
        if !text.contains(char::is_control) {
            return Ok(text);
        }
        Ok(text.escape_debug().to_string())
    }

    /// The integers of a repeated field, whether it is packed or not.
    pub fn integers(&mut self, field: &Field) -> Result<Vec<i64>> {
        self.spend(8 * (field.bytes.end - field.bytes.start))?;
        varints(&self.contents(field)?)
    }

    /// `range` lies inside the file.
    pub fn append(&mut self, range: &Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        let start = bytes.len();
        bytes.resize(start + (range.end - range.start) as usize, 0);
        self.seek(range.start)?;
        self.read(&mut bytes[start..])
    }

    fn spend(&mut self, cost: u64) -> Result<()> {
        self.spent += cost;
        if self.spent > ALLOWANCE {
            return Err(format!("its graph would take more than {} MiB without its weights", ALLOWANCE >> 20));
        }
        Ok(())
    }

    fn seek(&mut self, position: u64) -> Result<()> {
        let distance = position as i64 - std::mem::replace(&mut self.position, position) as i64;
        self.source.seek_relative(distance).map_err(|error| error.to_string())
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        self.source.read_exact(bytes).or_else(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => damaged("it ends inside a field"),
            _ => Err(error.to_string()),
        })
    }

    fn varint(&mut self) -> Result<u64> {
        let (mut value, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.read(&mut byte)?;
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        damaged("a number has more than 64 bits")
    }
}

pub fn varints(bytes: &[u8]) -> Result<Vec<i64>> {
    let decode = |groups: &[u8]| match groups {
        [.., ..0x80] if groups.len() <= 10 => {
            Ok(groups.iter().rfold(0, |high, &low| high << 7 | i64::from(low & 0x7f)))
        }
        _ => damaged("a number has no end"),
    };
    bytes.split_inclusive(|&byte| byte < 0x80).map(decode).collect()
}
