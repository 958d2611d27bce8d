//! Labelled grey images in the form of MNIST's.

use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use tensor_core::data::{StackDataset, TensorDataset};

/// The height and width of an image.
pub const SIDE: usize = 28;
/// Labels are below this.
pub const CLASSES: usize = 10;
/// Where Debian's `dataset-fashion-mnist` puts its files.
pub const DEBIAN_FASHION_MNIST: &str = "/usr/share/datasets/fashion-mnist";

/// Pixels and labels.
pub type Images = StackDataset<TensorDataset<u8>, TensorDataset<u32>>;

/// The images for training and for testing, from the four IDX files in `folder`.
pub fn read_folder(folder: &Path) -> Result<[Images; 2]> {
    let read = |part: &str| {
        let images = TensorDataset::read_idx(find(folder, &format!("{part}-images"), 3)?)?;
        let labels = TensorDataset::read_idx(find(folder, &format!("{part}-labels"), 1)?)?;
        labelled(images, labels).with_context(|| format!("cannot use {part}-images with {part}-labels"))
    };
    Ok([read("train")?, read("t10k")?])
}

/// Pairs images with their labels. Images of another size are resampled to the nearest pixel.
pub fn labelled(images: TensorDataset<u8>, labels: TensorDataset<u32>) -> Result<Images> {
    let (&[count @ (1..), height @ (1..), width @ (1..)], [_]) = (images.shape(), labels.shape()) else {
        bail!("their shapes are {:?} and {:?}, not [N, H, W] and [N]", images.shape(), labels.shape());
    };
    if let Some(label) = labels.as_slice().iter().find(|&&label| label as usize >= CLASSES) {
        bail!("there is a label {label}, but the model has {CLASSES} classes");
    }
    let nearest = |position: usize, length: usize| (2 * position + 1) * length / (2 * SIDE);
    let sources: [usize; SIDE * SIDE] =
        std::array::from_fn(|at| nearest(at / SIDE, height) * width + nearest(at % SIDE, width));
    let pixels = images.as_slice().chunks(height * width).flat_map(|image| sources.map(|source| image[source]));
    Ok(StackDataset::new(TensorDataset::new(pixels.collect(), [count, SIDE, SIDE])?, labels)?)
}

/// `NAME-idxRANK-ubyte`, under any of the names that it is passed around with.
fn find(folder: &Path, name: &str, rank: usize) -> Result<PathBuf> {
    let spellings = [("-", ""), ("-", ".gz"), (".", ""), (".", ".gz")];
    let paths = spellings.map(|(joint, extension)| folder.join(format!("{name}{joint}idx{rank}-ubyte{extension}")));
    let found = paths.iter().find(|path| path.is_file()).cloned();
    found.with_context(|| format!("there is no {}, plain or .gz", paths[0].display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensor_core::data::Dataset;

    const IMAGES: [u8; 20] = [0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 10, 20, 30, 40];
    const LABELS: [u8; 10] = [0, 0, 8, 1, 0, 0, 0, 2, 7, 3];

    fn read(images: &[u8], labels: &[u8]) -> Result<[Images; 2]> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("train-images-idx3-ubyte"), images)?;
        std::fs::write(folder.path().join("train-labels.idx1-ubyte"), labels)?;
        std::fs::write(folder.path().join("t10k-images-idx3-ubyte.gz"), images)?;
        std::fs::write(folder.path().join("t10k-labels.idx1-ubyte.gz"), labels)?;
        read_folder(folder.path())
    }

    #[test]
    fn files_are_found_and_resampled() -> Result<()> {
        for part in read(&IMAGES, &LABELS)? {
            let mut batch = Default::default();
            (0..part.len()).try_for_each(|index| part.read(index, &mut batch))?;
            assert_eq!([13, 14, 784, 1567].map(|at| batch.0[at]), [10, 20, 30, 40]);
            assert_eq!(batch.1, [7, 3]);
        }
        Ok(())
    }

    #[test]
    fn files_that_do_not_fit_are_named() {
        let cases: [(&[u8], &[u8], &str); 3] = [
            (&LABELS, &LABELS, "their shapes are [2] and [2], not [N, H, W] and [N]"),
            (&IMAGES, &[0, 0, 8, 1, 0, 0, 0, 1, 7], "cannot pair a dataset of 2 samples with one of 1"),
            (&IMAGES, &[0, 0, 8, 1, 0, 0, 0, 2, 7, 10], "there is a label 10, but the model has 10 classes"),
        ];
        for (images, labels, cause) in cases {
            let error = format!("{:#}", read(images, labels).unwrap_err());
            assert_eq!(error, format!("cannot use train-images with train-labels: {cause}"));
        }
    }
}
