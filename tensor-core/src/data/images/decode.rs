//! From a file to its pixels, the right way up.

use crate::data::Unnamed;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage, Rgba};
use std::io::{Cursor, Read};
use std::path::Path;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

/// The most that a JPEG file can have.
pub(super) const MAX_SIDE: usize = u16::MAX as usize;
/// Pillow's limit.
const MAX_PIXELS: u64 = 178_956_970;
/// A file of any length may claim so many, since some formats need not store a background.
const FREE_PIXELS: u64 = 1 << 20;
const MAX_BYTES: u64 = 512 << 20;
/// Enough of a file's start to tell its format.
const MAGIC_BYTES: u64 = 32;

/// Goes by the content, since many a `.jpg` is a PNG.
pub(super) fn decode(path: &Path) -> Unnamed<(DynamicImage, ImageFormat)> {
    let ((mut file, length), mut bytes) = (crate::file::open(path)?, Vec::new());
    (&mut file).take(MAGIC_BYTES).read_to_end(&mut bytes)?;
    let format = image::guess_format(&bytes).map_err(|_| "it is not an image")?;
    if length > MAX_BYTES {
        return Err(format!("it has {length} bytes, and the most for an image is {MAX_BYTES}").into());
    }
    file.read_to_end(&mut bytes)?;

    let (most_pixels, mut limits) = (most_pixels(format, length), Limits::default());
    // This bounds what the header's size does not: a GIF's frame, or a PNG's compressed colour profile.
    limits.max_alloc = Some(MAX_BYTES.min(most_pixels * size_of::<Rgba<u16>>() as u64));
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let (pixels, claim) = (u64::from(width) * u64::from(height), || format!("it claims to be {width}×{height} pixels"));
    if pixels == 0 || pixels > MAX_PIXELS || width.max(height) as usize > MAX_SIDE || decoder.total_bytes() > MAX_BYTES
    {
        return Err(format!("{}, which is too many or too few", claim()).into());
    } else if pixels > most_pixels {
        return Err(format!("{}, which its {length} bytes cannot hold", claim()).into());
    }
    let orientation = decoder.orientation()?;
    let mut image = match format {
        ImageFormat::Jpeg => strict_jpeg(&bytes, width, height)?,
        _ => DynamicImage::from_decoder(decoder)?,
    };
    image.apply_orientation(orientation);
    Ok((image, format))
}

/// What `length` bytes hold at the format's best compression.
fn most_pixels(format: ImageFormat, length: u64) -> u64 {
    let per_byte = match format {
        // A block of 8×8 takes a bit, or half of one where brightness is subsampled.
        ImageFormat::Jpeg => 1024,
        // No LZW code stands for more, nor a BMP's run.
        ImageFormat::Gif | ImageFormat::Bmp => 4096,
        // DEFLATE's best, at one bit a pixel.
        ImageFormat::Png => 1032 * 8,
        _ => MAX_PIXELS,
    };
    (length * per_byte).clamp(FREE_PIXELS, MAX_PIXELS)
}

/// `image` runs this same decoder leniently, which makes up whatever a damaged file lacks.
fn strict_jpeg(bytes: &[u8], width: u32, height: u32) -> Unnamed<DynamicImage> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(width as usize)
        .set_max_height(height as usize)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let pixels = JpegDecoder::new_with_options(Cursor::new(bytes), options).decode();
    let pixels = pixels.map_err(|error| format!("it is a damaged JPEG file ({})", error.to_string().trim()))?;
    Ok(RgbImage::from_raw(width, height, pixels).ok_or("its colours cannot be read as RGB")?.into())
}
