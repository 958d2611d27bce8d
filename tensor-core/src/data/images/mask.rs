//! Tells foreground from background, however a mask was saved.

use crate::data::Unnamed;
use image::{DynamicImage, GrayImage, ImageFormat, Rgba};

/// The mask in black and white. One with more than two classes is refused, since any choice of foreground is a guess.
pub(super) fn binarize(mask: DynamicImage, format: ImageFormat) -> Unnamed<GrayImage> {
    let (width, height) = (mask.width(), mask.height());
    let step = if mask.color().bytes_per_pixel() == mask.color().channel_count() { 257 } else { 1 };
    let levels = levels(mask, step);
    let peak = levels.iter().copied().max().unwrap_or(0);

    // Levels between the two ends are a soft edge or JPEG's noise, unless they are small numbers or fill an area.
    let is_between = |at: &usize| levels[*at] != 0 && levels[*at] != peak;
    let is_class = |at: &usize| peak < 128 || format != ImageFormat::Jpeg && is_flat(&levels, width as usize, *at);
    if let Some(at) = (0..levels.len()).filter(is_between).find(is_class) {
        let other = levels[at];
        return Err(
            format!("it has areas of both {other} and {peak}, but a mask has only 0 and one other value").into()
        );
    }
    let pixels = levels.iter().map(|&level| if level > peak / 2 { 255 } else { 0 }).collect();
    Ok(GrayImage::from_raw(width, height, pixels).expect("there is a level for each pixel"))
}

/// Each pixel's brightest channel, over a black background. `step` is one of the file's units, in 16 bits.
fn levels(mask: DynamicImage, step: u16) -> Vec<u16> {
    let mask = mask.into_rgba16();
    let over_black = |&Rgba([red, green, blue, alpha]): &Rgba<u16>| {
        (u32::from(red.max(green).max(blue)) * u32::from(alpha) / u32::from(u16::MAX)) as u16 / step
    };
    // Black paint on a clear layer shows only in its alpha.
    let is_in_alpha = mask.pixels().all(|pixel| over_black(pixel) == 0) && mask.pixels().any(|pixel| pixel[3] == 0);
    mask.pixels().map(|pixel| if is_in_alpha { pixel[3] / step } else { over_black(pixel) }).collect()
}

/// Whether a square of 3×3 equal levels starts at `at`.
fn is_flat(levels: &[u16], width: usize, at: usize) -> bool {
    let row = |below: usize| levels.get(at + below * width..at + below * width + 3);
    at % width + 3 <= width && (0..3).all(|below| row(below) == Some(&[levels[at]; 3]))
}
