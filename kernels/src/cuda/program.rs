//! A plan as CUDA runs it, and the order of its launches.

use core::ops::Range;
use tensor_abi::cuda::Place;

pub struct Program {
    pub source: &'static str,
    pub arena_bytes: usize,
    /// They are named `kernel0`, `kernel1` and so on.
    pub kernels: usize,
    /// One inside a loop is listed once.
    pub launches: &'static [Launch],
    /// In the order of their starts, each before those inside it. None is empty.
    pub loops: &'static [Loop],
    /// The distinct lengths of the loops.
    pub lengths: &'static [Length],
}

/// A kernel's parameters are the address of the call's frame, and by value `places` followed by the iteration of each loop
/// around it, outermost first.
pub struct Launch {
    /// Its position in the plan.
    pub step: usize,
    pub kernel: usize,
    pub blocks: u32,
    /// Neighbouring launches of one phase may run at the same time. No phase crosses the edge of a loop.
    pub phase: usize,
    pub places: &'static [Place],
}

/// Launches that repeat. Each does nothing in an iteration beyond the call's length.
pub struct Loop {
    pub launches: Range<usize>,
    /// Its position among `Program::lengths`.
    pub length: usize,
}

pub struct Length {
    pub bound: usize,
    /// Whether it equals its bound in every call.
    pub is_fixed: bool,
    /// Its value at a call's dimensions.
    pub at: fn(&[usize]) -> usize,
}

/// Where the loops around a launch stand, from the innermost outwards.
pub struct Iteration<'a> {
    /// It counts from 1.
    pub number: usize,
    pub outer: Option<&'a Iteration<'a>>,
}

impl Loop {
    fn is_inside(&self, launches: &Range<usize>) -> bool {
        launches.contains(&self.launches.start)
    }
}

impl Program {
    /// How many launches there are, given a value for each of `Program::lengths`.
    pub fn launch_count(&self, lengths: &[usize]) -> usize {
        count(0..self.launches.len(), self.loops, lengths)
    }

    /// Visits those launches in order, a phase at a time, until a visit fails.
    pub fn for_each_phase<E>(
        &self,
        lengths: &[usize],
        mut visit: impl FnMut(&[Launch], Option<&Iteration>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk(0..self.launches.len(), self.loops, lengths, None, &mut visit)
    }

    fn walk<E>(
        &self,
        mut launches: Range<usize>,
        mut loops: &[Loop],
        lengths: &[usize],
        outer: Option<&Iteration>,
        visit: &mut impl FnMut(&[Launch], Option<&Iteration>) -> Result<(), E>,
    ) -> Result<(), E> {
        let phases = |launches: Range<usize>| self.launches[launches].chunk_by(|left, right| left.phase == right.phase);
        while let Some((current, inner, later)) = split_first(loops) {
            phases(launches.start..current.launches.start).try_for_each(|phase| visit(phase, outer))?;
            for number in 1..=lengths[current.length] {
                self.walk(current.launches.clone(), inner, lengths, Some(&Iteration { number, outer }), visit)?;
            }
            (launches.start, loops) = (current.launches.end, later);
        }
        phases(launches).try_for_each(|phase| visit(phase, outer))
    }
}

fn count(launches: Range<usize>, mut loops: &[Loop], lengths: &[usize]) -> usize {
    let (mut once, mut repeated) = (launches.len(), 0usize);
    while let Some((current, inner, later)) = split_first(loops) {
        let each = count(current.launches.clone(), inner, lengths);
        repeated = repeated.saturating_add(lengths[current.length].saturating_mul(each));
        (once, loops) = (once - current.launches.len(), later);
    }
    repeated.saturating_add(once)
}

/// The first loop, those inside it, and those after it.
fn split_first(loops: &[Loop]) -> Option<(&Loop, &[Loop], &[Loop])> {
    let (first, rest) = loops.split_first()?;
    let (inner, later) = rest.split_at(rest.partition_point(|current| current.is_inside(&first.launches)));
    Some((first, inner, later))
}
