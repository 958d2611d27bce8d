//! The trimmings of a training loop.

use indicatif::{ProgressBar, ProgressStyle};
use std::f32::consts::PI;

/// The share of the peak learning rate at `step`. It rises over the first twentieth of the run, and
/// falls along a cosine.
pub fn schedule(step: usize, steps: usize) -> f32 {
    let warm_up = (20.0 * (step + 1) as f32 / steps as f32).min(1.0);
    warm_up * (1.0 + (PI * step as f32 / steps as f32).cos()) / 2.0
}

/// A bar that counts steps. It is drawn only on a terminal.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} steps  {elapsed}  {msg}");
    ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"))
}
