//! Decides which slices are cut short where they reach past a bounded dimension, and which fail that call.
//!
//! All slices are cut short, as in Python, unless the code after them needs their full length.

use super::entry::{Attempt, Trace};
use crate::diagnostic::Fault;
use crate::eval::Overhangs;
use tensor_compiler::size::Size;

/// At most this many slices are tried on their own, since each try evaluates the entry point again.
const MAX_TRIES: usize = 8;

pub fn settle(attempt: &Attempt) -> Trace {
    let run = |are_refused, exceptions| {
        Attempt { overhangs: Overhangs { are_refused, exceptions, met: Vec::new() }, ..attempt.clone() }.run()
    };
    let lenient = attempt.run();
    if lenient.body.is_ok() || lenient.overhangs.met.is_empty() {
        return lenient;
    }
    let mut best = run(true, Vec::new());
    if best.body.is_err() {
        // Some slices may need one treatment, and some the other.
        for slack in lenient.overhangs.met.iter().take(MAX_TRIES) {
            let mixed = run(false, vec![slack.clone()]);
            if mixed.body.is_ok() {
                return mixed;
            }
        }
        // An error that arises under only one treatment is not the user's mistake.
        let doubt = |trace: &Trace| trace.body.as_ref().err().map(Fault::extent);
        return if doubt(&lenient) < doubt(&best) { lenient } else { best };
    }
    let mut tried = Vec::new();
    while let Some(slack) = binding(&best, &tried).filter(|_| tried.len() < MAX_TRIES) {
        let relaxed = run(true, best.overhangs.exceptions.iter().chain([&slack]).cloned().collect());
        tried.push(slack);
        if relaxed.body.is_ok() {
            best = relaxed;
        }
    }
    best
}

/// Finds an untried overhang that fails some call which no other requirement would.
fn binding(trace: &Trace, tried: &[Size]) -> Option<Size> {
    let required = &trace.body.as_ref().ok()?.graph.requirements;
    let follows = |slack: &Size| {
        required.iter().any(|requirement| requirement.slack != *slack && (slack - &requirement.slack).range().0 >= 0)
    };
    trace.overhangs.met.iter().find(|slack| !tried.contains(slack) && !follows(slack)).cloned()
}
