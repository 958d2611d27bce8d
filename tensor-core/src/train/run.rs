use super::{EarlyStopping, SummaryWriter};
use crate::checkpoint::{self, Part, io_error};
use crate::error::{Result, fail};
use std::path::{Path, PathBuf};

const CHECKPOINT: &str = "run.safetensors";
const BEST: &str = "best.safetensors";
/// The names of the run's own parts.
const EPOCHS: &str = "run:epochs";
const STOPPING: &str = "run:stopping";

/// The named values that a run restores.
pub type Parts<'a> = &'a mut [(&'a str, &'a mut dyn Part)];

/// A folder with a run's checkpoint, its best model and its log. Opening it again resumes the run.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    /// How many have ended.
    epochs: usize,
    /// The names of the parts that it was opened with, which it needs again to resume.
    names: Vec<String>,
    stopping: EarlyStopping,
    log: SummaryWriter,
}

impl Run {
    /// Creates `folder`, or returns `parts` to the last [`end_epoch`](Self::end_epoch) there.
    ///
    /// # Errors
    /// If the folder cannot be written, or has a checkpoint that does not fit `parts`. None of those changes then.
    pub fn open(folder: impl AsRef<Path>, mut stopping: EarlyStopping, parts: Parts) -> Result<Self> {
        let (folder, mut epochs) = (folder.as_ref(), 0usize);
        let (log, path) = (SummaryWriter::new(folder)?, folder.join(CHECKPOINT));
        if path.try_exists().map_err(|cause| io_error("look for", path.display(), cause))? {
            let mut all: Vec<(&str, &mut dyn Part)> = vec![(EPOCHS, &mut epochs), (STOPPING, &mut stopping)];
            all.extend(parts.iter_mut().map(|(name, part)| (*name, &mut **part as &mut dyn Part)));
            checkpoint::restore(path, &mut all)?;
        }
        let names = parts.iter().map(|(name, _)| name.to_string()).collect();
        Ok(Run { folder: folder.into(), epochs, names, stopping, log })
    }

    /// Whether fewer than `epochs` have ended, and the early stopping has patience left.
    pub fn goes_on(&self, epochs: usize) -> bool {
        self.epochs < epochs && !self.stopping.should_stop()
    }

    /// Prints this epoch's metrics in a line, and adds them to the log.
    ///
    /// # Errors
    /// If the log cannot be written.
    pub fn report(&mut self, metrics: &[(&str, f64)]) -> Result<()> {
        let shown: Vec<String> = metrics.iter().map(|(name, value)| format!("{name} {value:.4}")).collect();
        println!("epoch {}: {}", self.epochs + 1, shown.join(", "));
        metrics.iter().try_for_each(|&(name, value)| self.log.add_scalar(name, value, self.epochs + 1))
    }

    /// Gives `metric` to the early stopping, and saves `model` as the best if that has improved.
    ///
    /// # Errors
    /// If the file cannot be written. The metric does not count then.
    pub fn keep_best(&mut self, metric: f64, model: &dyn Part) -> Result<()> {
        let mut stopping = self.stopping;
        if stopping.observe(metric) {
            checkpoint::save_alone(&self.best_path(), model)?;
        }
        self.stopping = stopping;
        Ok(())
    }

    /// Saves `parts` and the run's own state, replacing the last checkpoint in one step.
    ///
    /// # Errors
    /// As for [`checkpoint::save`], or if a part that [`open`](Self::open) had is missing. The epoch has not ended then.
    pub fn end_epoch(&mut self, parts: &[(&str, &dyn Part)]) -> Result<()> {
        if let Some(name) = self.names.iter().find(|name| parts.iter().all(|(given, _)| given != name)) {
            fail!(Checkpoint, "the run was opened with the part `{name}`, and could not resume without it");
        }
        let epochs = self.epochs + 1;
        let own: [(&str, &dyn Part); 2] = [(EPOCHS, &epochs), (STOPPING, &self.stopping)];
        checkpoint::save(self.folder.join(CHECKPOINT), &[&own, parts].concat()).map(|()| self.epochs = epochs)
    }

    /// The metric of the best model, if one has been kept.
    pub fn best(&self) -> Option<f64> {
        self.stopping.best()
    }

    /// The best model's file, which its `load` reads.
    pub fn best_path(&self) -> PathBuf {
        self.folder.join(BEST)
    }
}
