use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt;

/// A line that counts steps. It is drawn only if the standard error is a terminal, and is cleared when it is dropped.
#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    /// Starts with `done` of so many `steps`.
    pub fn new(done: usize, steps: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len}  {eta} left  {msg}").expect("the template is valid");
        let bar = ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        Progress(bar.with_position(done as u64))
    }

    /// Counts a step, and shows `note` beside the count.
    pub fn step(&self, note: impl fmt::Display) {
        if !self.0.is_hidden() {
            self.0.set_message(note.to_string());
        }
        self.0.inc(1);
    }

    /// Prints a line to the standard output, above this one.
    pub fn println(&self, line: impl fmt::Display) {
        self.0.suspend(|| println!("{line}"));
    }
}
