use std::time::{Duration, Instant};
use tensor_core::Result;

/// The median, over samples of at least 2 ms.
pub fn seconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut sample = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call()).map(|()| start.elapsed())
    };
    let mut calls = 1;
    while sample(calls)? < Duration::from_millis(2) {
        calls *= 2;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 9 || start.elapsed() < Duration::from_millis(400) {
        samples.push(sample(calls)?.as_secs_f64() / f64::from(calls));
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}
