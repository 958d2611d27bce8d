//! Opens a file whose header is not to be trusted, and recognises one of the wrong kind.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// So many bytes tell the formats apart. A tar archive's mark comes last.
pub(crate) const START_BYTES: usize = 512;

/// The file and its length, which a header's claims are checked against. A pipe has none, and opening one may block.
pub(crate) fn open(path: &Path) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path).map_err(|error| match fs::read_link(path) {
        Ok(target) => io::Error::new(error.kind(), format!("it is a link to {}: {error}", target.display())),
        Err(_) => error,
    })?;
    if metadata.is_dir() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is not a regular file, but a folder"));
    } else if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    Ok((file, length))
}

/// What a reader expects.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "the readers of data are behind features")]
pub(crate) enum Wanted {
    Checkpoint,
    Idx,
    Npy,
    Image,
}

/// Says what the file is and what to do with it, if it has a known format other than the wanted one.
///
/// A few first bytes prove nothing, so this is for a file that its reader has already refused.
pub(crate) fn wrong_kind(path: &Path, wanted: Wanted) -> Option<String> {
    wrong_kind_of(&start_of(open(path).ok()?.0).ok()?, wanted)
}

/// The first bytes, which tell the format.
pub(crate) fn start_of(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(START_BYTES as u64).read_to_end(&mut start).map(|_| start)
}

/// As `wrong_kind`, for a file that begins with `start`.
pub(crate) fn wrong_kind_of(start: &[u8], wanted: Wanted) -> Option<String> {
    let (what, advice) = Format::of(start)?.explain(wanted)?;
    Some(format!("it is {what}; {advice}"))
}

pub(crate) fn is_onnx(start: &[u8]) -> bool {
    matches!(Format::of(&start[..start.len().min(START_BYTES)]), Some(Format::Onnx))
}

#[derive(Clone, Copy)]
enum Format {
    Safetensors,
    Onnx,
    Npy,
    Npz,
    Idx,
    /// The text names the kind of image.
    Image(&'static str),
    Torch,
    Pickle,
    /// Another framework's model or table, with its name.
    Foreign(&'static str),
    Gzip,
    /// The text names the kind of archive.
    Archive(&'static str),
    LfsPointer,
    WebPage,
}

impl Format {
    fn of(start: &[u8]) -> Option<Format> {
        let has = |offset: usize, mark: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
        let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
        let has_tag = |tag: &[u8]| text.get(..tag.len()).is_some_and(|found| found.eq_ignore_ascii_case(tag));
        Some(match start {
            // This comes first, because a header's length may look like any short mark.
            _ if has(4, b"\0\0\0\0{") => Format::Safetensors,
            _ if has(0, b"\x93NUMPY") => Format::Npy,
            _ if has(0, b"PK\x03\x04") => Format::of_zip(start),
            // Before version 1.6, PyTorch wrote pickles, of which the first is a magic number.
            _ if has(0, b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46") => Format::Torch,
            [0x80, 2..=5, b'(' | b']' | b'c' | b'}', 1..=0xff, ..] | [0x80, 4..=5, 0x95, ..] => Format::Pickle,
            _ if has(0, b"version https://git-lfs") => Format::LfsPointer,
            _ if has_tag(b"<!doctype html") || has_tag(b"<html") => Format::WebPage,
            _ if has(0, b"GGUF") => Format::Foreign("a GGUF model"),
            _ if has(0, b"\x89HDF\r\n") => Format::Foreign("an HDF5 file"),
            _ if has(4, b"TFL3") => Format::Foreign("a TensorFlow Lite model"),
            _ if has(0, b"PAR1") => Format::Foreign("a Parquet table"),
            // These are the field `ir_version` of a protocol buffer, and the tag of a later one.
            [0x08, 1..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => Format::Onnx,
            _ if has(0, b"\x89PNG") => Format::Image("a PNG image"),
            _ if has(0, b"\xff\xd8\xff") => Format::Image("a JPEG image"),
            _ if has(0, b"GIF8") => Format::Image("a GIF image"),
            _ if has(0, b"\x1f\x8b\x08") => Format::Gzip,
            _ if has(0, b"\x28\xb5\x2f\xfd") => Format::Archive("compressed with zstd"),
            _ if has(0, b"\xfd7zXZ\0") => Format::Archive("compressed with xz"),
            _ if has(0, b"BZh") && has(4, b"1AY&SY") => Format::Archive("compressed with bzip2"),
            _ if has(0, b"7z\xbc\xaf") => Format::Archive("a 7z archive"),
            _ if has(257, b"ustar") => Format::Archive("a tar archive"),
            [0, 0, 8 | 9 | 11..=14, 1..=4, ..] => Format::Idx,
            _ => return None,
        })
    }

    /// The name of the first member tells who wrote the archive.
    fn of_zip(start: &[u8]) -> Format {
        let length = start.get(26..28).map_or(0, |bytes| usize::from(bytes[0]) | usize::from(bytes[1]) << 8);
        match start.get(30..30 + length).unwrap_or_default() {
            name if name.ends_with(b".npy") => Format::Npz,
            name if name.ends_with(b"data.pkl") => Format::Torch,
            _ => Format::Archive("a zip archive"),
        }
    }

    /// What it is and what to do, unless it is what the reader wants.
    fn explain(self, wanted: Wanted) -> Option<(&'static str, &'static str)> {
        let what = match self {
            Format::Safetensors => "a safetensors file",
            Format::Onnx => "an ONNX model",
            Format::Npy => "one NumPy array",
            Format::Npz => "a NumPy .npz archive",
            Format::Idx => "an IDX array",
            Format::Torch => "a pickle from `torch.save`",
            Format::Pickle => "a Python pickle",
            Format::Gzip => "compressed with gzip",
            Format::LfsPointer => "a Git LFS pointer, not the file that it stands for",
            Format::WebPage => "a web page",
            Format::Image(name) | Format::Foreign(name) | Format::Archive(name) => name,
        };
        let advice = match (self, wanted) {
            (Format::Safetensors | Format::Onnx, Wanted::Checkpoint)
            | (Format::Npy, Wanted::Npy)
            | (Format::Idx | Format::Gzip, Wanted::Idx)
            | (Format::Image(_), Wanted::Image) => return None,
            (Format::LfsPointer, _) => "fetch that with `git lfs pull`, or download it",
            (Format::WebPage, _) => "a download probably failed, or used the address of the page about the file",
            (Format::Gzip | Format::Archive(_), _) => "unpack it first",
            (Format::Torch, Wanted::Checkpoint) => {
                "use the model's .safetensors file if it has one, or convert its `state_dict` in Python: \
                 `safetensors.torch.save_file({k: t.contiguous().clone() for k, t in \
                 torch.load(PATH, map_location=\"cpu\").items()}, \"model.safetensors\")`"
            }
            (Format::Npz, Wanted::Checkpoint) => {
                "convert it in Python: `safetensors.numpy.save_file({k: a.copy() for k, a in \
                 numpy.load(PATH).items()}, \"model.safetensors\")`"
            }
            (Format::Npz, _) => "unzip it, and read each .npy file in it with `TensorDataset::read_npy`",
            (Format::Npy, _) => "`TensorDataset::read_npy` reads that",
            (Format::Idx, _) => "`TensorDataset::read_idx` reads that",
            (Format::Image(_), _) => "`Transform::read` and `ImageFolder` read that",
            (Format::Safetensors | Format::Onnx, _) => "a model's `load` reads that",
            (_, Wanted::Checkpoint) => "use the model's .safetensors file if it has one, or save its tensors as one",
            (_, Wanted::Idx | Wanted::Npy) => {
                "save each array with `numpy.save`, and read that with `TensorDataset::read_npy`"
            }
            (_, Wanted::Image) => "save each picture as a PNG or JPEG file",
        };
        Some((what, advice))
    }
}
