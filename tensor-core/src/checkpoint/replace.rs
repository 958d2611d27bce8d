//! Adds to `atomic-write-file` what it lacks: following links, and cleaning up after a failed rename.

use atomic_write_file::AtomicWriteFile;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

/// Linux follows no more links than this.
const MAX_LINKS: usize = 40;

/// A file that takes the place of another when it is committed.
pub(super) struct Replacement {
    pub file: AtomicWriteFile,
    /// It is absolute, and is no link.
    #[cfg_attr(not(unix), expect(dead_code))]
    target: PathBuf,
}

impl Replacement {
    /// If `path` is a link, the file that it leads to is replaced.
    pub fn begin(path: &Path) -> io::Result<Replacement> {
        match fs::metadata(path) {
            Ok(earlier) if earlier.is_dir() => return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder")),
            // Renaming would destroy a device or a pipe, and not write to it.
            Ok(earlier) if !earlier.is_file() => return Err(io::Error::other("it is not a regular file")),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let target = end_of_links(path)?;
        if !folder_of(&target).exists() {
            let message = format!("there is no folder {}", folder_of(&target).display());
            return Err(io::Error::new(ErrorKind::NotFound, message));
        }
        Ok(Replacement { file: AtomicWriteFile::open(&target)?, target })
    }

    pub fn commit(self) -> io::Result<()> {
        // While this is open, no other file can get its inode.
        #[cfg(unix)]
        let written = self.file.as_file().try_clone()?;
        let Err(error) = self.file.commit() else { return Ok(()) };
        #[cfg(unix)]
        let _ = remove_hidden_name(&written, &self.target);
        if error.kind() == ErrorKind::ResourceBusy {
            let advice = "a file that is mounted by itself cannot be replaced, so mount its folder";
            return Err(io::Error::new(error.kind(), format!("{error}; {advice}")));
        }
        Err(error)
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path = folder_of(&path).join(next);
    }
    Err(io::Error::other("it leads through too many links"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The crate does not say which `.NAME.XXXXXX` it chose, so the inode tells ours from those of other saves.
#[cfg(unix)]
fn remove_hidden_name(file: &fs::File, target: &Path) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let written = file.metadata()?;
    let is_written = |other: fs::Metadata| (other.dev(), other.ino()) == (written.dev(), written.ino());
    // A commit can also fail after its rename, and the file is then the target.
    let mut others = fs::read_dir(folder_of(target))?.flatten().filter(|entry| entry.path() != target);
    let is_hidden = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let found = others.find(|entry| is_hidden(entry) && entry.metadata().is_ok_and(is_written));
    found.map_or(Ok(()), |entry| fs::remove_file(entry.path()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// A folder that appears in the file's place fails the rename, as a bind mount does, and needs no privileges.
    #[test]
    fn a_failed_rename_removes_its_own_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let [other, target] = [".model.abcdef", "model"].map(|name| folder.path().join(name));
        let replacement = Replacement::begin(&target).unwrap();
        fs::create_dir(&target).and_then(|()| fs::write(&other, [])).unwrap();
        assert!(replacement.commit().is_err());
        let mut left = Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()));
        left.sort();
        assert_eq!(left, [other, target]);
    }
}
