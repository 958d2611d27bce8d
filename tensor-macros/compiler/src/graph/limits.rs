//! What shapes a graph may have.
//!
//! Many values are never whole in memory: views, what fuses into a reduction, definitions of routines, and results that
//! nothing uses. So the limit on a tensor's elements is tested on the plan, unless the tensor is declared.

use super::{Graph, Refusal, Requirement};
use crate::size::{Dim, ShapeText, Size};
use tensor_abi::MAX_RANK;

/// Positions within a tensor, and along any axis of a value, must fit a `u32`.
const MAX_ELEMENTS: i64 = u32::MAX as i64;
/// Arithmetic on the sizes of a value this large is still far from overflow.
const MAX_POINTS: i64 = 1 << 52;

impl Graph {
    /// Demands `slack >= 0`: now at the bounds, and then of each call unless it always holds.
    pub fn require(&mut self, slack: Size, rule: impl FnOnce() -> String) -> Result<(), Refusal> {
        if slack.range().0 >= 0 || self.requirements.iter().any(|known| known.slack == slack) {
            return Ok(());
        }
        if slack.evaluate(&|dim: &Dim| dim.bound) < 0 {
            return Err(rule());
        }
        self.requirements.push(Requirement { slack, rule: rule() });
        Ok(())
    }

    /// Refuses a shape that is empty, or that no value can have. `check_memory` must follow, on the whole graph.
    pub fn check_shape(&mut self, shape: &[Size]) -> Result<(), Refusal> {
        let text = ShapeText(shape);
        if shape.len() > MAX_RANK {
            return Err(format!("{text} has {} dimensions, and the most is {MAX_RANK}", shape.len()));
        }
        Size::check_simple(shape)?;
        for size in shape {
            self.require(size - 1, || format!("every size in {text} must be at least 1"))?;
        }
        let points = Size::product(shape).bound();
        if points > MAX_POINTS || shape.iter().any(|size| size.bound() > MAX_ELEMENTS) {
            return Err(too_large(shape));
        }
        self.has_huge_values |= points > MAX_ELEMENTS;
        Ok(())
    }

    /// Checks as `check_shape` does, and also limits the elements. It is for a tensor that is
    /// declared, created or counted.
    pub fn check_tensor(&mut self, shape: &[Size]) -> Result<(), Refusal> {
        self.check_shape(shape)?;
        check_elements(shape)
    }

    pub(crate) fn has_huge_values(&self) -> bool {
        self.has_huge_values
    }
}

/// Refuses a shape that has too many elements to be in memory.
pub(crate) fn check_elements(shape: &[Size]) -> Result<(), Refusal> {
    if Size::product(shape).bound() <= MAX_ELEMENTS { Ok(()) } else { Err(too_large(shape)) }
}

fn too_large(shape: &[Size]) -> Refusal {
    format!("{} is too large: a tensor holds at most {MAX_ELEMENTS} elements", ShapeText(shape))
}
