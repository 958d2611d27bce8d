//! Prints plans as source code, one module for each back end.

mod access;
mod attention;
pub mod cpu;
pub mod cuda;
mod passes;

use crate::plan::{Loop, Step};
use std::collections::BTreeSet;

enum Piece<'a> {
    Step(&'a Step),
    Loop(&'a Loop, Vec<Piece<'a>>),
}

/// The steps, with those of each of `loops` gathered beneath it.
fn nested<'a>(mut steps: &'a [Step], loops: &'a [Loop]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    while let Some(step) = steps.first() {
        let Some(position) = loops.iter().position(|own| own.phases.contains(&step.phase)) else {
            pieces.push(Piece::Step(step));
            steps = &steps[1..];
            continue;
        };
        let (inside, after) = steps.split_at(steps.partition_point(|step| step.phase < loops[position].phases.end));
        pieces.push(Piece::Loop(&loops[position], nested(inside, &loops[position + 1..])));
        steps = after;
    }
    pieces
}

fn indented(text: &str) -> String {
    text.lines().filter(|line| !line.is_empty()).flat_map(|line| ["    ", line, "\n"]).collect()
}

/// The numbers of the variables such as `d0` or `p3` that `code` names, in order.
fn mentioned(code: &str, letter: char) -> impl Iterator<Item = usize> + use<> {
    let is_in_a_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let (bytes, mut numbers) = (code.as_bytes(), BTreeSet::new());
    for (start, _) in code.match_indices(letter).filter(|&(start, _)| start == 0 || !is_in_a_word(bytes[start - 1])) {
        let length = bytes[start + 1..].iter().take_while(|&&byte| is_in_a_word(byte)).count();
        numbers.extend(code[start + 1..][..length].parse::<usize>());
    }
    numbers.into_iter()
}
