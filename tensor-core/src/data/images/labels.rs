//! Masks with several classes. Nothing is guessed: a pixel that names no class is an error.

use super::decode::Picture;
use crate::data::Unnamed;
use image::{GrayImage, ImageFormat, Rgb};
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(super) enum Labels {
    /// A pixel's palette index or grey value is its class.
    Numbers {
        count: usize,
        ignored: Option<u8>,
    },
    Colors(HashMap<[u8; 3], u8>),
}

impl Labels {
    pub fn read(&self, mask: Picture) -> Unnamed<GrayImage> {
        if mask.format == ImageFormat::Jpeg {
            return Err("JPEG changes values, so it cannot hold classes; save the mask as PNG".into());
        }
        let (width, height) = (mask.image.width(), mask.image.height());
        let classes: Unnamed<Vec<u8>> = match self {
            Labels::Numbers { count, ignored } => {
                let class = |number: u16| {
                    let known = u8::try_from(number)
                        .ok()
                        .filter(|&class| usize::from(class) < *count || Some(class) == *ignored);
                    known.ok_or_else(|| format!("it has the value {number}, but there are {count} classes").into())
                };
                numbers(mask)?.into_iter().map(class).collect()
            }
            Labels::Colors(classes) => {
                let class = |Rgb(color): &Rgb<u8>| {
                    classes
                        .get(color)
                        .copied()
                        .ok_or_else(|| format!("it has the colour {color:?}, which is no class's").into())
                };
                mask.image.into_rgb8().pixels().map(class).collect()
            }
        };
        Ok(GrayImage::from_raw(width, height, classes?).expect("there is a class for each pixel"))
    }
}

fn numbers(mask: Picture) -> Unnamed<Vec<u16>> {
    if let Some(indices) = mask.palette_indices()? {
        return Ok(indices.iter().map(|&index| index.into()).collect());
    }
    let color = mask.image.color();
    let unit = if color.bytes_per_pixel() == color.channel_count() { 257 } else { 1 };
    let number = |&Rgb([red, green, blue]): &Rgb<u16>| match red == green && green == blue {
        true => Ok(red / unit),
        false => Err("it has colours and no palette; list the classes' colours with `with_colors`".into()),
    };
    mask.image.into_rgb16().pixels().map(number).collect()
}
