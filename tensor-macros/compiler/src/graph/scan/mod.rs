//! Loops over a bounded length.

mod hoist;
mod open;

pub use open::OpenScan;

use super::{Graph, Op, Storage, Type, Value};
use crate::size::Size;
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// The body's storages are the carries, the sequences and the constants, which are also the loop's
/// inputs, and then the stacks. Its results are the last carries and the stacks.
///
/// In the body a sequence or a stack has a first axis of 1. The last stacks are for the gradient: they hold each of
/// `kept_matmuls`, and then each carry as it was before each iteration.
#[derive(Clone, Debug)]
pub struct Scan {
    pub body: Graph,
    pub length: Size,
    pub is_reversed: bool,
    pub carries: usize,
    pub sequences: usize,
    pub constants: usize,
    /// The body's matmuls with a weight, which cost more to compute again than to keep. Only autodiff reads this.
    pub(crate) kept_matmuls: Vec<Value>,
}

impl Scan {
    pub(crate) fn stacks(&self) -> Range<usize> {
        self.carries + self.sequences + self.constants..self.body.storages.len()
    }

    pub(crate) fn constant_storages(&self) -> Range<usize> {
        self.carries + self.sequences..self.stacks().start
    }

    /// The body's storage behind one of the loop's results.
    pub(crate) fn storage_of(&self, result: usize) -> usize {
        if result < self.carries { result } else { result + self.sequences + self.constants }
    }

    pub(super) fn result_type(&self, result: usize) -> Option<Type> {
        let Storage { shape, dtype, .. } = self.body.storages.get(self.storage_of(result))?;
        let mut shape = shape.clone();
        if result >= self.carries {
            shape[0] = self.length.clone();
        }
        Some(Type { shape, dtype: *dtype })
    }

    pub(crate) fn written(&self, storage: usize) -> Value {
        self.body.writes.iter().find(|write| write.0 == storage).expect("a body writes its carries and stacks").1
    }
}

impl PartialEq for Scan {
    fn eq(&self, other: &Scan) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Scan {}

impl Hash for Scan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Graph {
    /// Whether a write depends on a value that exists only inside a loop.
    pub fn leaks_from_a_scan(&self) -> bool {
        let live = self.live();
        self.values().any(|value| live[value.0] && self[value].op == Op::Placeholder)
    }
}
