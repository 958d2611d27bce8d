//! Times a call. `benchmarks/driver/timing.py` does the same in Python.

use std::convert::Infallible;
use std::time::{Duration, Instant};

/// Far above the clock's own cost.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(2);
const FEWEST_SAMPLES: usize = 5;

/// How long to go on sampling.
#[derive(Clone, Copy)]
pub struct Timer(pub Duration);

impl Timer {
    pub const BRIEF: Self = Self(Duration::from_millis(400));

    /// The seconds that a call takes in the median sample.
    pub fn median(self, mut call: impl FnMut()) -> f64 {
        let Ok(seconds) = self.try_median(|| {
            call();
            Ok::<(), Infallible>(())
        });
        seconds
    }

    pub fn try_median<E>(self, call: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
        self.samples(call).map(|samples| samples[samples.len() / 2])
    }

    /// The seconds that a call takes in each sample after a warm-up, from the fastest to the slowest.
    pub fn samples<E>(self, mut call: impl FnMut() -> Result<(), E>) -> Result<Vec<f64>, E> {
        let mut sample = |calls: u32| {
            let start = Instant::now();
            (0..calls).try_for_each(|_| call()).map(|()| start.elapsed())
        };
        sample(1)?;
        let mut calls = 1;
        while sample(calls)? < SHORTEST_SAMPLE {
            calls *= 2;
        }
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < FEWEST_SAMPLES || start.elapsed() < self.0 {
            samples.push(sample(calls)?.as_secs_f64() / f64::from(calls));
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples)
    }
}
