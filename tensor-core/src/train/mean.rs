use std::fmt;

/// A running mean over samples, in which a short batch counts for less. It prints with four decimals by default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    /// Adds a batch of `count` samples by its mean, such as a loss.
    pub fn add(&mut self, mean: impl Into<f64>, count: usize) {
        // An empty batch has no mean, so that may be a NaN.
        if count > 0 {
            self.add_sum(mean.into() * count as f64, count);
        }
    }

    /// Adds a batch of `count` samples by its sum, such as the number of right answers.
    pub fn add_sum(&mut self, sum: impl Into<f64>, count: usize) {
        self.sum += sum.into();
        self.count += count;
    }

    /// The mean so far, which is a NaN before the first sample.
    pub fn value(&self) -> f64 {
        self.sum / self.count as f64
    }
}

impl fmt::Display for Mean {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.*}", f.precision().unwrap_or(4), self.value())
    }
}
