//! Positions and ranges along a dimension, which mean what they do in Python, for bounded sizes too.
//!
//! So `x[-3..]` has the length `T.min(3)`. Code that needs a length of 3 would not build for a constant `T` below 3, so
//! there a call with such a `T` fails instead. `trace` tries both treatments to find which each slice needs.

use super::sizes::is_positive;
use super::{Evaluator, Range};
use crate::diagnostic::Result;
use tensor_compiler::size::Size;

/// What to do about the end of a slice that lies outside its dimension only in some calls. Each such end is known by
/// its slack, the size that is negative in those calls.
#[derive(Clone, Default)]
pub struct Overhangs {
    /// Whether such a call fails. Otherwise it gets Python's answer.
    pub are_refused: bool,
    /// The slacks of the ends that get the opposite treatment.
    pub exceptions: Vec<Size>,
    /// The slacks of all such ends that the evaluation has met.
    pub met: Vec<Size>,
}

impl Evaluator<'_> {
    /// The start and length of `range` in `extent`. The length is below 1 where it selects nothing.
    pub(super) fn window(&mut self, range: &Range, extent: &Size) -> Result<(Size, Size)> {
        let mut start = range.start.as_ref().map_or(Ok(Size::ZERO), |start| self.resolve_position(start, extent))?;
        let mut end = match &range.end {
            Some(end) if range.is_closed => self.resolve_position(&(end - 1), extent)? + 1,
            Some(end) => self.resolve_position(end, extent)?,
            None => extent.clone(),
        };
        // A range of one element that reaches outside selects nothing.
        let is_long = (&end - &start).bound() > 1;
        let rule = |written: &Option<Size>| {
            format!("the range's end {} must lie within the size {extent}", written.clone().unwrap_or_default())
        };
        if start.bound() <= 0 || self.overhangs(&start, is_long, || rule(&range.start))? {
            start = start.maximum(&Size::ZERO);
        }
        let room = extent - &end;
        if room.bound() <= 0 || self.overhangs(&room, is_long, || rule(&range.end))? {
            end = end.minimum(extent);
        }
        Ok((start.clone(), (end - start).quotient_up(range.step)))
    }

    /// A negative position counts from the end.
    pub fn resolve_position(&mut self, position: &Size, extent: &Size) -> Result<Size> {
        if position.bound() < 0 {
            return Ok(extent + position);
        }
        if self.overhangs(position, true, || format!("the position {position} must not be negative"))? {
            return Ok(position + extent * is_positive(-position));
        }
        Ok(position.clone())
    }

    /// Whether `slack` may be negative in a call that runs. If not, each call is checked against `rule`.
    fn overhangs(&mut self, slack: &Size, can_run: bool, rule: impl FnOnce() -> String) -> Result<bool> {
        let mut required = self.graph.requirements.iter();
        if slack.range().0 >= 0 || required.any(|known| (slack - &known.slack).range().0 >= 0) {
            return Ok(false);
        }
        if can_run {
            Size::check_simple(std::slice::from_ref(slack))?;
            let Overhangs { are_refused, exceptions, met } = &mut self.overhangs;
            met.extend((!met.contains(slack)).then(|| slack.clone()));
            if *are_refused == exceptions.contains(slack) {
                return Ok(true);
            }
        }
        self.graph.require(slack.clone(), rule)?;
        Ok(false)
    }
}
