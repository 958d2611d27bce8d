use super::check_memory;
use super::decode::{MAX_PIXELS, MAX_SIDE, Picture};
use crate::data::{Unnamed, reading};
use crate::error::{Result, fail};
use image::imageops::{self, FilterType};
use image::{DynamicImage, GrayImage, ImageBuffer, Pixel, Rgb};
use std::path::Path;

/// How an image file of any size and colour type becomes `u8` pixels of shape `[channels, height, width]`.
/// Needs the cargo feature `image`.
///
/// The image is turned as its EXIF or XMP data says, its alpha channel is dropped, and 16 bits are scaled to 8.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Transform {
    size: [usize; 2],
    channels: usize,
    crop: Option<f64>,
}

impl Transform {
    /// Stretches the whole image to `[height, width]`, bilinearly with antialiasing, as RGB.
    pub const fn resize(size: [usize; 2]) -> Self {
        Transform { size, channels: 3, crop: None }
    }

    /// Keeps the middle of the image instead of stretching it: the largest part that has the right
    /// proportions, with its sides multiplied by `fraction`. ImageNet's usual one is 0.875.
    pub const fn center_crop(self, fraction: f64) -> Self {
        Transform { crop: Some(fraction), ..self }
    }

    /// Gives one channel instead of three.
    pub const fn grayscale(self) -> Self {
        Transform { channels: 1, ..self }
    }

    /// The pixels of one file.
    ///
    /// # Errors
    /// If the file cannot be read or is damaged, or the size or the fraction is out of range.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        self.check()?;
        let mut pixels = Vec::new();
        self.append_file(path.as_ref(), &mut pixels).map(|()| pixels)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.size.iter().any(|side| !(1..=MAX_SIDE).contains(side)) {
            fail!(OutOfRange, "cannot resize to {:?}: a side must be from 1 to {MAX_SIDE}", self.size);
        } else if self.size[0] as u64 * self.size[1] as u64 > MAX_PIXELS {
            fail!(OutOfRange, "cannot resize to {:?}: an image has at most {MAX_PIXELS} pixels", self.size);
        }
        if let Some(fraction) = self.crop.filter(|&fraction| !(fraction > 0.0 && fraction <= 1.0)) {
            fail!(OutOfRange, "`center_crop` takes a fraction above 0 and at most 1, not {fraction}");
        }
        Ok(())
    }

    pub(super) fn image_shape(&self) -> Vec<usize> {
        vec![self.channels, self.size[0], self.size[1]]
    }

    pub(super) fn mask_shape(&self) -> Vec<usize> {
        vec![1, self.size[0], self.size[1]]
    }

    pub(super) fn append_file(&self, path: &Path, pixels: &mut Vec<u8>) -> Result<()> {
        reading(path, || {
            let image = Picture::read(path)?.image;
            self.append_image(image, pixels)
        })
    }

    pub(super) fn append_image(&self, image: DynamicImage, pixels: &mut Vec<u8>) -> Unnamed<()> {
        let image = self.fit(image.into_rgb8())?;
        pixels.try_reserve(self.channels * image.pixels().len())?;
        if self.channels == 1 {
            pixels.extend(image.pixels().map(luma));
        } else {
            (0..3).for_each(|channel| pixels.extend(image.pixels().map(|pixel| pixel[channel])));
        }
        Ok(())
    }

    /// `mask` is black and white. A pixel of the result is 1 if most of what it covers is white.
    pub(super) fn append_mask(&self, mask: GrayImage, pixels: &mut Vec<u8>) -> Unnamed<()> {
        pixels.extend(self.fit(mask)?.iter().map(|&level| u8::from(level >= 128)));
        Ok(())
    }

    /// A pixel of the result has the class at its centre, since classes cannot be blended.
    pub(super) fn append_classes(&self, mask: &GrayImage, classes: &mut Vec<u8>) {
        let ([left, top, kept_width, kept_height], [height, width]) = (self.kept(mask.dimensions()), self.size);
        let centre = |at: usize, of: usize, kept: u32| ((2 * at as u64 + 1) * u64::from(kept) / (2 * of as u64)) as u32;
        for row in (0..height).map(|row| top + centre(row, height, kept_height)) {
            classes.extend((0..width).map(|column| mask[(left + centre(column, width, kept_width), row)][0]));
        }
    }

    /// The left, top, width and height of the part that stays of an image of this size.
    fn kept(&self, (whole_width, whole_height): (u32, u32)) -> [u32; 4] {
        let Some(fraction) = self.crop else { return [0, 0, whole_width, whole_height] };
        let [height, width] = self.size.map(|side| side as f64);
        let scale = fraction * f64::min(f64::from(whole_width) / width, f64::from(whole_height) / height);
        let [width, height] = [width, height].map(|side| ((side * scale).round() as u32).max(1));
        [(whole_width - width) / 2, (whole_height - height) / 2, width, height]
    }

    fn fit<P: Pixel<Subpixel = u8> + 'static>(
        &self,
        image: ImageBuffer<P, Vec<u8>>,
    ) -> Unnamed<ImageBuffer<P, Vec<u8>>> {
        let [height, width] = self.size.map(|side| side as u32);
        if self.crop.is_none() {
            return resized(&image, width, height);
        }
        let [left, top, kept_width, kept_height] = self.kept(image.dimensions());
        let kept = imageops::crop_imm(&image, left, top, kept_width, kept_height).to_image();
        resized(&kept, width, height)
    }
}

fn resized<P: Pixel<Subpixel = u8> + 'static>(
    image: &ImageBuffer<P, Vec<u8>>,
    width: u32,
    height: u32,
) -> Unnamed<ImageBuffer<P, Vec<u8>>> {
    // `resize` changes the height first, which would blow a thin strip up to far more than the source or the result.
    if image.height() < height / 2 && image.width() > width {
        return resized(&resized(image, width, image.height())?, width, height);
    }
    // Between its two passes, `resize` holds four floats for each pixel.
    let row_bytes =
        u64::from(image.width()) * size_of::<[f32; 4]>() as u64 + u64::from(width * u32::from(P::CHANNEL_COUNT));
    check_memory(u64::from(height) * row_bytes)?;
    Ok(imageops::resize(image, width, height, FilterType::Triangle))
}

/// It uses Pillow's weights, which are not those of `image`.
fn luma(&Rgb([red, green, blue]): &Rgb<u8>) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}
