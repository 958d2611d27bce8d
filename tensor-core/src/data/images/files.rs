//! Finds the images among whatever else a folder holds.

use super::decode::{format_of, not_built_in};
use crate::data::reading;
use crate::error::{Result, fail};
use image::ImageFormat;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

const BUILT_IN: &[&str] =
    &["apng", "bmp", "gif", "jfi", "jfif", "jif", "jpe", "jpeg", "jpg", "mpo", "pjp", "pjpeg", "png"];
/// Some of these are read with another feature of `image`. All are listed so that they fail, and do not vanish.
const OTHERS: &[&str] = &[
    "arw", "avif", "cr2", "cr3", "dcm", "dib", "dng", "exr", "hdr", "heic", "heif", "hif", "j2k", "jp2", "jpf", "jpx",
    "jxl", "nef", "orf", "pam", "pbm", "pcx", "pef", "pgm", "pnm", "ppm", "psd", "qoi", "raf", "rw2", "srw", "tga",
    "tif", "tiff", "webp",
];

/// The images in `folder` and below it, sorted by name. There is at least one.
pub(super) fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = entries(folder, usize::MAX)?.into_iter().filter(|entry| entry.file_type().is_file());
    let files = files.map(DirEntry::into_path).filter(|path| is_named_as_image(path));
    let (images, unreadable): (Vec<PathBuf>, Vec<PathBuf>) = files.partition(|path| has_decoder(path));
    if !unreadable.is_empty() {
        // A camera's raw file beside its JPEG, or an original beside its converted copy, is no lost sample.
        let names: HashSet<PathBuf> = images.iter().map(|path| path.with_extension("")).collect();
        if let Some(lost) = unreadable.iter().find(|path| !names.contains(&path.with_extension(""))) {
            let name = lost.extension().unwrap_or_default().to_string_lossy();
            return reading(lost, || Err(not_built_in(&name, ImageFormat::from_path(lost).ok()).into()));
        }
    }
    if images.is_empty() {
        fail!(Data, "there are no images in {}", folder.display());
    }
    Ok(images)
}

/// The folders directly in `folder`, sorted by name.
pub(super) fn folders_in(folder: &Path) -> Result<Vec<DirEntry>> {
    Ok(entries(folder, 1)?.into_iter().filter(|entry| entry.file_type().is_dir()).collect())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn is_named_as_image(path: &Path) -> bool {
    has_extension(path, BUILT_IN) || has_extension(path, OTHERS)
}

/// Only a file whose name promises no decoder is opened. Most raw photos start as TIFF files do, but are none.
fn has_decoder(path: &Path) -> bool {
    has_extension(path, BUILT_IN)
        || ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
        || format_of(path).is_ok_and(|format| format != ImageFormat::Tiff)
}

/// Such as `.ipynb_checkpoints`, and the `._photo.jpg` that macOS leaves beside a photo.
fn is_litter(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}

fn entries(folder: &Path, depth: usize) -> Result<Vec<DirEntry>> {
    // A link to nowhere is a lost sample only if it has an image's name, in a search for images.
    let is_harmless = |error: &walkdir::Error| {
        let is_stray = |link: &Path| link.is_symlink() && !link.exists() && (depth == 1 || !is_named_as_image(link));
        error.depth() > 0 && error.path().is_some_and(|path| is_litter(path) || is_stray(path))
    };
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    let found = walk.into_iter().filter_entry(|entry| !is_litter(entry.path()));
    let entries: Result<_, _> = found.filter(|entry| !entry.as_ref().is_err_and(is_harmless)).collect();
    reading(folder, || Ok(entries.map_err(std::io::Error::from)?))
}
