//! How far a loader has come, and how a checkpoint keeps that.

use crate::checkpoint::Section;
use crate::error::{Result, fail};

/// A loader is stored as a value, so it also takes its position from a count of samples that a program kept itself.
const COUNT_ENTRY: &str = "value";
/// The count alone cannot tell the end of one epoch from the start of the next.
const EPOCH_ENTRY: &str = "epoch";
const LENGTH_ENTRY: &str = "dataset_length";

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub epoch: usize,
    /// The samples of this epoch that all ranks together have passed.
    pub done: usize,
}

impl Position {
    /// The samples before it, in a run whose epochs have `length` each.
    pub fn count(self, length: usize) -> u128 {
        self.epoch as u128 * length as u128 + self.done as u128
    }

    /// The entries that a checkpoint keeps.
    pub fn metadata(self, length: usize) -> Vec<(String, String)> {
        vec![
            (COUNT_ENTRY.into(), self.count(length).to_string()),
            (EPOCH_ENTRY.into(), self.epoch.to_string()),
            (LENGTH_ENTRY.into(), length.to_string()),
        ]
    }

    pub fn read(section: &Section, length: usize) -> Result<Position> {
        let path = section.path();
        if let Some(stored) = section.parsed::<usize>(LENGTH_ENTRY)?.filter(|&stored| stored != length) {
            fail!(Checkpoint, "{path} has the position of a loader of {stored} samples, but this one has {length}");
        }
        let count: u128 = section.required(COUNT_ENTRY)?;
        let whole_epochs = count.checked_div(length as u128).and_then(|epochs| epochs.try_into().ok());
        let epoch = section.parsed(EPOCH_ENTRY)?.or(whole_epochs).unwrap_or(0);
        match count.checked_sub(Position { epoch, done: 0 }.count(length)) {
            Some(done) if done <= length as u128 => Ok(Position { epoch, done: done as usize }),
            _ => {
                fail!(Checkpoint, "{path} puts a loader of {length} samples at {count}, which is not in epoch {epoch}")
            }
        }
    }
}
