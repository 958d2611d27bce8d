//! Writes each format from its parts, whether or not those agree.

use flate2::{Compression, Crc, write::GzEncoder};
use image::{DynamicImage, GrayImage, ImageFormat, Luma};
use serde_json::Value;
use std::io::{Cursor, Write};

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// The header and the data of a whole file.
pub fn split_safetensors(file: &[u8]) -> (Value, &[u8]) {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    (serde_json::from_slice(header).unwrap(), data)
}

pub fn idx(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32 + 1).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), b"\n", data]
        .concat()
}

/// A white rectangle on black, so that it also serves as a mask.
pub fn picture(width: u32, height: u32) -> DynamicImage {
    GrayImage::from_fn(width, height, |x, y| Luma([if x > 4 && y < 7 { 255 } else { 0 }])).into()
}

pub fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// Overwrites the width and height in the header of a file from `encoded`. They are cut to the format's bits.
pub fn claim_size(file: &mut [u8], format: ImageFormat, size: [u32; 2]) {
    let short = size.map(|side| side as u16);
    let (start, bytes) = match format {
        ImageFormat::Png => (16, size.map(u32::to_be_bytes).concat()),
        ImageFormat::Bmp => (18, size.map(u32::to_le_bytes).concat()),
        ImageFormat::Gif => (6, short.map(u16::to_le_bytes).concat()),
        _ => (jpeg_frame(file) + 5, [short[1], short[0]].map(u16::to_be_bytes).concat()),
    };
    file[start..][..bytes.len()].copy_from_slice(&bytes);
    if format == ImageFormat::Png {
        mend_png(file);
    }
}

/// Where the marker of a baseline frame starts.
pub fn jpeg_frame(file: &[u8]) -> usize {
    file.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap()
}

/// Gives each chunk its right checksum, so that a change gets past that.
pub fn mend_png(file: &mut [u8]) {
    let mut rest = file.get_mut(8..).unwrap_or_default();
    while let Some((length, chunk)) = rest.split_first_chunk_mut()
        && let Some((checked, after)) = chunk.split_at_mut_checked(u32::from_be_bytes(*length) as usize + 4)
        && let Some((checksum, after)) = after.split_first_chunk_mut()
    {
        let mut crc = Crc::new();
        crc.update(checked);
        (*checksum, rest) = (crc.sum().to_be_bytes(), after);
    }
}
