//! The limits that turn runaway recursion, unrolling or growth into an error.

use super::{BlockRef, Evaluator, Value};
use crate::diagnostic::{Fault, Result, refuse};

pub(super) const MAX_CALL_DEPTH: usize = 64;
/// The deepest nesting of expressions and types, through all calls. This many levels fit in rustc's stack, unoptimised.
const MAX_NESTING: usize = 768;
const MAX_STEPS: usize = 2_000_000;
const MAX_NODES: usize = 500_000;
const MAX_LIST_DEPTH: usize = 32;
/// Copying or comparing this many elements of a list takes about as long as one step.
const ELEMENTS_IN_A_STEP: usize = 4;

impl Evaluator<'_> {
    pub(super) fn count_steps(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS {
            refuse!(finally "unrolling this takes more than {MAX_STEPS} steps; `scan` makes a loop that is not unrolled");
        }
        if self.graph.node_count() > MAX_NODES {
            refuse!(finally "this entry point has more than {MAX_NODES} primitive operations; `scan` makes a loop that is not unrolled");
        }
        Ok(())
    }

    /// Goes one level into an expression or a type. Each success is paired with an `ascend`.
    pub fn descend(&mut self) -> Result<()> {
        if self.nesting == MAX_NESTING {
            refuse!(finally "with its calls inlined, this nests more than {MAX_NESTING} expressions or types deep");
        }
        self.count_steps(1)?;
        self.nesting += 1;
        Ok(())
    }

    pub fn ascend(&mut self) {
        self.nesting -= 1;
    }

    /// The members of a sequence, which count as steps.
    pub(super) fn members(&mut self, sequence: &BlockRef) -> Result<Vec<BlockRef>> {
        let members = sequence.members()?;
        self.count_steps(members.len() / ELEMENTS_IN_A_STEP)?;
        Ok(members)
    }

    /// Counts a list's elements as steps. Lists share their parts, so a few steps could make one too large to walk.
    pub(super) fn count_elements(&mut self, items: &[Value]) -> Result<()> {
        let mut count = 0;
        walk(items, 1, &mut count).map_err(Fault::made_final)?;
        self.count_steps(count / ELEMENTS_IN_A_STEP)
    }
}

fn walk(items: &[Value], depth: usize, count: &mut usize) -> Result<()> {
    if depth > MAX_LIST_DEPTH {
        refuse!("arrays and tuples nest more than {MAX_LIST_DEPTH} deep here");
    }
    *count += items.len();
    for item in items {
        if let Value::List(inner) = item
            && *count <= MAX_STEPS * ELEMENTS_IN_A_STEP
        {
            walk(inner, depth + 1, count)?;
        }
    }
    Ok(())
}
