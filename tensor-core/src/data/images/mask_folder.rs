use super::decode::Picture;
use super::labels::Labels;
use super::{Transform, files, mask};
use crate::data::dataset::{Dataset, check_index};
use crate::data::reading;
use crate::error::{Result, fail};
use image::GenericImageView;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Images with a binary mask each. A sample is the pixels and a `[1, height, width]` mask of 0 and 1.
/// Needs the cargo feature `image`.
///
/// The mask of `a.jpg` is `a` or `a_mask`, with any image extension. Its background is black, transparent or
/// a palette's index 0, and its foreground is any one other value, colour or index. For more classes there are
/// [`with_classes`](Self::with_classes) and [`with_colors`](Self::with_colors).
#[derive(Clone, Debug)]
pub struct MaskFolder {
    pairs: Vec<[PathBuf; 2]>,
    transform: Transform,
    labels: Option<Labels>,
}

impl MaskFolder {
    /// Pairs the files of two folders and of their sub-folders, and passes over those that are
    /// hidden or not images. Each is decoded when it is read.
    ///
    /// # Errors
    /// If a folder cannot be listed or has no images, an image has no mask or several, or
    /// `transform` is out of range.
    pub fn open(images: impl AsRef<Path>, masks: impl AsRef<Path>, transform: Transform) -> Result<Self> {
        transform.check()?;
        let (images, masks) = (images.as_ref(), masks.as_ref());
        if images == masks {
            fail!(Data, "images and masks need a folder each, but both are in {}", images.display());
        }
        let mut by_name: HashMap<OsString, Vec<PathBuf>> = HashMap::new();
        for mask in files::images_in(masks)? {
            by_name.entry(name(&mask, masks, "")).or_default().push(mask);
        }
        let pair = |image: PathBuf| {
            let mut found = ["", "_mask"].iter().filter_map(|end| by_name.get(&name(&image, images, end))).flatten();
            match (found.next(), found.next()) {
                (Some(mask), None) => Ok([image.clone(), mask.clone()]),
                (Some(one), Some(other)) => {
                    fail!(Data, "{} has two masks: {} and {}", image.display(), one.display(), other.display())
                }
                (None, _) => fail!(Data, "{} has no mask in {}", image.display(), masks.display()),
            }
        };
        Ok(MaskFolder {
            pairs: files::images_in(images)?.into_iter().map(pair).collect::<Result<_>>()?,
            transform,
            labels: None,
        })
    }

    /// Reads each pixel's palette index or grey value as its class, which is below `count` or else `ignored`. A mask
    /// is then `[height, width]`, as `cross_entropy` takes it.
    pub fn with_classes(self, count: usize, ignored: Option<u8>) -> Self {
        MaskFolder { labels: Some(Labels::Numbers { count, ignored }), ..self }
    }

    /// As [`with_classes`](Self::with_classes), for masks in which each red, green and blue stands for a class.
    pub fn with_colors(self, classes: impl IntoIterator<Item = ([u8; 3], u8)>) -> Self {
        MaskFolder { labels: Some(Labels::Colors(classes.into_iter().collect())), ..self }
    }
}

/// A file's path below `folder`, with `end` in place of its extension.
fn name(file: &Path, folder: &Path, end: &str) -> OsString {
    let mut name = file.strip_prefix(folder).expect("it was found there").with_extension("").into_os_string();
    name.push(end);
    name
}

impl Dataset for MaskFolder {
    type Batch = (Vec<u8>, Vec<u8>);

    fn len(&self) -> usize {
        self.pairs.len()
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![self.transform.image_shape(), self.transform.mask_shape()[usize::from(self.labels.is_some())..].into()]
    }

    fn read(&self, index: usize, (pixels, masks): &mut Self::Batch) -> Result<()> {
        check_index(index, self.len())?;
        let [image_path, mask_path] = &self.pairs[index];
        let image = reading(image_path, || Picture::read(image_path))?.image;
        let mask = reading(mask_path, || match &self.labels {
            Some(labels) => labels.read(Picture::read(mask_path)?),
            None => mask::binarize(Picture::read(mask_path)?),
        })?;
        if mask.dimensions() != image.dimensions() {
            let [mask_size, image_size] = [mask.dimensions(), image.dimensions()].map(|(x, y)| format!("{x}×{y}"));
            fail!(
                Data,
                "{} is {mask_size}, but its image {} is {image_size}",
                mask_path.display(),
                image_path.display()
            );
        }
        reading(image_path, || self.transform.append_image(image, pixels))?;
        if self.labels.is_some() {
            self.transform.append_classes(&mask, masks);
            return Ok(());
        }
        reading(mask_path, || self.transform.append_mask(mask, masks))
    }
}
