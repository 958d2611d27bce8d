//! The trimmings of a training loop. Each piece works alone, and a [`Run`] joins several. Needs the cargo feature `train`.

mod mean;
mod progress;
mod run;
mod stopping;
mod summary;

pub use mean::Mean;
pub use progress::Progress;
pub use run::{Parts, Run};
pub use stopping::EarlyStopping;
pub use summary::SummaryWriter;

use crate::data::{Batch, DataLoader};
use crate::error::Result;

/// Calls `step` with each batch that is left of the loader's epoch, and with the number of that step in the run.
/// It shows its [`Progress`] under `name`, and gives the mean of the results over the samples.
///
/// # Errors
/// The first of the loader or of `step`.
pub fn epoch<B: Batch>(
    name: &str,
    loader: &mut DataLoader<B>,
    mut step: impl FnMut(&B, usize) -> Result<f32>,
) -> Result<f64> {
    let (number, mut mean) = (loader.current_epoch(), Mean::default());
    let progress = Progress::new(loader.steps().saturating_sub(number.saturating_mul(loader.len())), loader.len());
    loop {
        let (steps, samples) = (loader.steps(), loader.next_length());
        let Some(batch) = loader.next_batch()? else { return Ok(mean.value()) };
        mean.add(step(batch, steps)?, samples);
        progress.step(format_args!("{name} {mean}"));
    }
}
