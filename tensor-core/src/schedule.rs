//! Learning-rate schedules, as factors that depend only on the step, which counts from 0.
//!
//! A resumed run needs nothing but its step number, and schedules combine by multiplication.
//!
//! ```
//! use tensor_core::schedule::{cosine, warm_up};
//!
//! let lr = |step: usize| 3e-4 * warm_up(step, 100, 0.01) * cosine(step.saturating_sub(100), 900, 0.1);
//! assert!(lr(0) < lr(50) && lr(100) == 3e-4 && lr(1000) < lr(500));
//! ```

use core::f64::consts::PI;
#[cfg(target_os = "none")]
use num_traits::Float;

/// Starts at 1, and is multiplied by `gamma` after every `step_size` steps, as `StepLR`. If that is 0, it stays at 1.
pub fn step_decay(step: usize, step_size: usize, gamma: f32) -> f32 {
    f64::from(gamma).powf(step.checked_div(step_size).unwrap_or(0) as f64) as f32
}

/// Falls from 1 to `end_factor` over `steps` steps, as `CosineAnnealingLR` with `eta_min = end_factor * lr`.
/// Like that, it then rises again. If `steps` is 0, it stays at 1.
pub fn cosine(step: usize, steps: usize, end_factor: f32) -> f32 {
    if steps == 0 { 1.0 } else { between(end_factor, (1.0 + (PI * step as f64 / steps as f64).cos()) / 2.0) }
}

/// Rises in a line from `start_factor` to 1 over `steps` steps and stays there, as `LinearLR`.
pub fn warm_up(step: usize, steps: usize, start_factor: f32) -> f32 {
    if step < steps { between(start_factor, step as f64 / steps as f64) } else { 1.0 }
}

/// Rises in a line from 0 over `warm_up_steps`, and falls along a cosine to 0 at `steps`, as the transformers library's
/// `get_cosine_schedule_with_warmup`.
pub fn cosine_with_warm_up(step: usize, warm_up_steps: usize, steps: usize) -> f32 {
    warm_up(step, warm_up_steps, 0.0)
        * cosine(step.saturating_sub(warm_up_steps), steps.saturating_sub(warm_up_steps), 0.0)
}

/// That `share` of the way from `low` to 1.
fn between(low: f32, share: f64) -> f32 {
    (f64::from(low) + (1.0 - f64::from(low)) * share) as f32
}
