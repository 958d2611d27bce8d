//! A plan as CUDA runs it, and the order of its launches.

use std::ops::Range;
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
    pub bound: usize,
    pub length: fn(&[usize]) -> usize,
}

/// Where the loops around a launch stand, from the innermost outwards.
pub struct Iteration<'a> {
    /// It counts from 1.
    pub number: usize,
    pub outer: Option<&'a Iteration<'a>>,
}

impl Loop {
    fn iterations(&self, dims: Option<&[usize]>) -> usize {
        dims.map_or(self.bound, |dims| (self.length)(dims).min(self.bound))
    }

    fn is_inside(&self, launches: &Range<usize>) -> bool {
        launches.contains(&self.launches.start)
    }
}

impl Program {
    /// How many launches a call with these sizes makes. Without sizes, each loop runs to its bound.
    pub fn launch_count(&self, dims: Option<&[usize]>) -> usize {
        count(0..self.launches.len(), self.loops, dims)
    }

    /// Visits those launches in order, until one fails.
    pub fn for_each_launch<E>(
        &self,
        dims: Option<&[usize]>,
        mut visit: impl FnMut(&Launch, Option<&Iteration>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk(0..self.launches.len(), self.loops, dims, None, &mut visit)
    }

    fn walk<E>(
        &self,
        mut launches: Range<usize>,
        mut loops: &[Loop],
        dims: Option<&[usize]>,
        outer: Option<&Iteration>,
        visit: &mut impl FnMut(&Launch, Option<&Iteration>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some((current, inner, later)) = split_first(loops) {
            self.launches[launches.start..current.launches.start].iter().try_for_each(|launch| visit(launch, outer))?;
            for number in 1..=current.iterations(dims) {
                self.walk(current.launches.clone(), inner, dims, Some(&Iteration { number, outer }), visit)?;
            }
            (launches.start, loops) = (current.launches.end, later);
        }
        self.launches[launches].iter().try_for_each(|launch| visit(launch, outer))
    }
}

fn count(launches: Range<usize>, mut loops: &[Loop], dims: Option<&[usize]>) -> usize {
    let (mut once, mut repeated) = (launches.len(), 0usize);
    while let Some((current, inner, later)) = split_first(loops) {
        repeated = repeated.saturating_add(current.iterations(dims).saturating_mul(count(
            current.launches.clone(),
            inner,
            dims,
        )));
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
