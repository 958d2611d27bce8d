//! Finds the images among whatever else a folder holds.

use crate::data::reading;
use crate::error::{Result, fail};
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Some of these need another feature of `image`. They are listed so that they fail, and do not vanish.
const EXTENSIONS: [&str; 12] = ["bmp", "gif", "jfif", "jpeg", "jpg", "pbm", "pgm", "png", "ppm", "tif", "tiff", "webp"];

/// The images in `folder` and below it, sorted by name. There is at least one.
pub(super) fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_image = |path: &PathBuf| {
        path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
    };
    let files = entries(folder, usize::MAX)?.into_iter().filter(|entry| entry.file_type().is_file());
    let images: Vec<PathBuf> = files.map(DirEntry::into_path).filter(is_image).collect();
    if images.is_empty() {
        fail!(Data, "there are no images in {}", folder.display());
    }
    Ok(images)
}

/// The folders directly in `folder`, sorted by name.
pub(super) fn folders_in(folder: &Path) -> Result<Vec<DirEntry>> {
    Ok(entries(folder, 1)?.into_iter().filter(|entry| entry.file_type().is_dir()).collect())
}

fn entries(folder: &Path, depth: usize) -> Result<Vec<DirEntry>> {
    // Such as `.ipynb_checkpoints`, and the `._photo.jpg` that macOS leaves beside a photo.
    let is_litter =
        |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "__MACOSX";
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    reading(folder, || Ok(walk.into_iter().filter_entry(|entry| !is_litter(entry)).collect::<Result<_, _>>()?))
}
