//! MNIST's file format.

use super::{TensorDataset, Unnamed, numbers, reading};
use crate::element::Element;
use crate::error::Result;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl<E: Element> TensorDataset<E> {
    /// Reads an IDX file, plain or gzipped whatever its name, and converts its numbers to `E`.
    /// Needs the cargo feature `idx`.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or has a number that an integer `E` cannot hold.
    pub fn read_idx(path: impl AsRef<Path>) -> Result<Self> {
        reading(path.as_ref(), || {
            let mut file = BufReader::new(File::open(&path)?);
            let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
            if is_gzip { parse(&mut MultiGzDecoder::new(file)) } else { parse(&mut file) }
        })
    }
}

fn parse<E: Element>(file: &mut dyn Read) -> Unnamed<TensorDataset<E>> {
    let (code, rank) = match word(file)? {
        [0, 0, 0x08, rank] => (">u1", rank),
        [0, 0, 0x09, rank] => (">i1", rank),
        [0, 0, 0x0b, rank] => (">i2", rank),
        [0, 0, 0x0c, rank] => (">i4", rank),
        [0, 0, 0x0d, rank] => (">f4", rank),
        [0, 0, 0x0e, rank] => (">f8", rank),
        _ => return Err("it is not an IDX file".into()),
    };
    let shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word(file)?) as usize)).collect::<Unnamed<Vec<_>>>()?;
    Ok(TensorDataset::new(numbers::read(file, code, &shape)?, shape)?)
}

fn word(file: &mut dyn Read) -> Unnamed<[u8; 4]> {
    let mut bytes = [0; 4];
    match file.read_exact(&mut bytes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err("it ends within its header".into()),
        result => Ok(result.map(|()| bytes)?),
    }
}
