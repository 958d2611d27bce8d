//! The part of a model that training changes.

use super::stored::Store;
use crate::checkpoint::{self, Contents, Saved, Section, Source};
use crate::device::Device;
use crate::error::Result;
use alloc::vec::Vec;
use std::path::Path;

/// A model's parameters and buffers that are not frozen. It is also a [`Part`](checkpoint::Part) of a run's file.
#[derive(Debug)]
pub struct Trained<'a, D: Device>(pub(super) &'a mut Store<D>);

impl<D: Device> Trained<'_, D> {
    /// Their keys, in the model's order.
    pub fn keys(&self) -> Vec<&'static str> {
        self.0.info.slots.iter().filter(|slot| slot.role.is_learned()).map(|slot| slot.key).collect()
    }

    /// Writes them as [`Model::save`](super::Model::save) writes all.
    ///
    /// # Errors
    /// If the file cannot be written. An earlier one at `path` then stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        checkpoint::save_alone(path.as_ref(), self)
    }

    /// Fills them from a file that has exactly these keys, and leaves the frozen tensors alone.
    ///
    /// # Errors
    /// If the file cannot be read, or has a missing key, a wrong shape or a further key. Nothing changes then.
    pub fn load(&mut self, source: impl Source) -> Result<()> {
        source.with_checkpoint(|file| file.restore_alone(self))
    }
}

// SAFETY: the items are the model's own slots, which this borrows exclusively.
unsafe impl<D: Device> Saved for Trained<'_, D> {
    fn kind(&self) -> &'static str {
        "trained"
    }

    fn contents(&self) -> Contents<'_> {
        let mut contents = self.0.contents();
        contents.items.retain(|item| item.slot.role.is_learned());
        Contents { owner: format!("{}::trained()", contents.owner), ..contents }
    }

    fn check(&self, section: &Section) -> Result<()> {
        self.0.seeds_in(section).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        let (mut unfilled, filled) = (self.0.unfilled.clone(), self.keys());
        unfilled.retain(|key| !filled.contains(key));
        self.0.adopt(section).map(|()| self.0.unfilled = unfilled)
    }
}
