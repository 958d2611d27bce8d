//! The trimmings of a training loop.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tensor_core::data::{Batch, DataLoader};
use tensor_core::schedule::{cosine, warm_up};

/// Calls `train` with each batch of each epoch and that step's [`schedule`], and shows the loss that it returns.
pub fn run_epochs<B: Batch>(
    mut loader: DataLoader<B>,
    epochs: usize,
    mut train: impl FnMut(&B, f32) -> tensor_core::Result<f32>,
) -> Result<()> {
    let steps = epochs * loader.len();
    let progress = progress_bar(steps);
    for epoch in 1..=epochs {
        let mut batches = loader.epoch(epoch);
        while let Some(batch) = batches.next_batch()? {
            let loss = train(batch, schedule(progress.position() as usize, steps))?;
            progress.set_message(format!("epoch {epoch}: loss {loss:.4}"));
            progress.inc(1);
        }
    }
    progress.finish();
    Ok(())
}

/// The share of the peak learning rate at `step`. It rises over the first twentieth of the run, and
/// falls along a cosine.
pub fn schedule(step: usize, steps: usize) -> f32 {
    // One step ahead, so that the first rate is not 0.
    warm_up(step + 1, steps / 20, 0.0) * cosine(step, steps, 0.0)
}

/// A bar that counts steps. It is drawn only on a terminal.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} steps  {elapsed}  {msg}");
    ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"))
}
