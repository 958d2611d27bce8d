//! From a file to its pixels, the right way up.

use crate::data::Unnamed;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use std::io::Cursor;
use std::path::Path;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

/// Goes by the content, since many a `.jpg` is a PNG.
pub(super) fn decode(path: &Path) -> Unnamed<(DynamicImage, ImageFormat)> {
    let bytes = std::fs::read(path)?;
    let format = image::guess_format(&bytes).map_err(|_| "it is not an image")?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if width == 0 || height == 0 || Limits::default().reserve(decoder.total_bytes()).is_err() {
        return Err(format!("it claims to be {width}×{height} pixels, which is too many or too few").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = match format {
        ImageFormat::Jpeg => strict_jpeg(&bytes, width, height)?,
        _ => DynamicImage::from_decoder(decoder)?,
    };
    image.apply_orientation(orientation);
    Ok((image, format))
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
