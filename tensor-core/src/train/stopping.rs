use crate::checkpoint::{Contents, Saved, Section};
use crate::error::{Result, fail};

const ENTRIES: [&str; 3] = ["maximizes", "best", "stale"];

/// Watches a metric, and says to stop once it has not improved `patience` times in a row. A NaN never improves it.
///
/// It is a [`Part`](crate::checkpoint::Part) of a checkpoint, which keeps what it has seen but not its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EarlyStopping {
    maximizes: bool,
    patience: usize,
    min_delta: f64,
    /// A NaN until there is one.
    best: f64,
    stale: usize,
}

impl EarlyStopping {
    /// For a metric such as a loss.
    pub fn minimizing(patience: usize) -> Self {
        EarlyStopping { maximizes: false, patience, min_delta: 0.0, best: f64::NAN, stale: 0 }
    }

    /// For a metric such as an accuracy.
    pub fn maximizing(patience: usize) -> Self {
        EarlyStopping { maximizes: true, ..EarlyStopping::minimizing(patience) }
    }

    /// Only a change of more than this counts as an improvement. The default is 0.
    #[must_use]
    pub fn min_delta(self, min_delta: f64) -> Self {
        EarlyStopping { min_delta: min_delta.abs(), ..self }
    }

    /// Takes the next value of the metric, and says whether it has improved.
    pub fn observe(&mut self, metric: f64) -> bool {
        let gain = if self.maximizes { metric - self.best } else { self.best - metric };
        let has_improved = !metric.is_nan() && (self.best.is_nan() || gain > self.min_delta);
        (self.best, self.stale) = if has_improved { (metric, 0) } else { (self.best, self.stale.saturating_add(1)) };
        has_improved
    }

    /// Whether its patience has run out.
    pub fn should_stop(&self) -> bool {
        self.stale >= self.patience.max(1)
    }

    /// The value of the last improvement.
    pub fn best(&self) -> Option<f64> {
        Some(self.best).filter(|best| !best.is_nan())
    }

    fn restored(&self, section: &Section) -> Result<Self> {
        let [maximizes, best, stale] = ENTRIES;
        if section.required::<bool>(maximizes)? != self.maximizes {
            fail!(Checkpoint, "{} has an early stopping whose metric improves the other way", section.path());
        }
        Ok(EarlyStopping { best: section.required(best)?, stale: section.required(stale)?, ..*self })
    }
}

// SAFETY: it has no items.
unsafe impl Saved for EarlyStopping {
    fn kind(&self) -> &'static str {
        "early stopping"
    }

    fn contents(&self) -> Contents<'_> {
        let values = [self.maximizes.to_string(), self.best.to_string(), self.stale.to_string()];
        let metadata = ENTRIES.map(String::from).into_iter().zip(values).collect();
        Contents { owner: "EarlyStopping".into(), metadata, ..Contents::default() }
    }

    fn check(&self, section: &Section) -> Result<()> {
        self.restored(section).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        self.restored(section).map(|restored| *self = restored)
    }
}
