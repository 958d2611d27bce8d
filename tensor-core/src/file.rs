//! Opens a file whose header is not to be trusted.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// The file and its length, which a header's claims are checked against. A pipe has none, and opening one may block.
pub(crate) fn open(path: &Path) -> io::Result<(File, u64)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    Ok((file, length))
}
