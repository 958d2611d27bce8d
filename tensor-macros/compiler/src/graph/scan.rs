//! Loops over a bounded length, and other nodes with several results.

use super::{DType, Graph, Node, Op, Storage, Value};
use crate::size::Size;
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// The body's storages are the carries, the sequences and the constants, which are also the loop's
/// inputs, and then the stacks. Its results are the last carries and the stacks.
///
/// In the body a sequence or a stack has a first axis of 1. The last stacks are for the gradient: they hold each of
/// `products`, and then each carry as it was before each turn.
#[derive(Debug)]
pub struct Scan {
    pub body: Graph,
    pub length: Size,
    pub is_reversed: bool,
    pub carries: usize,
    pub sequences: usize,
    pub constants: usize,
    /// The body's products with a weight, which cost more to compute again than to keep.
    pub(crate) products: Vec<Value>,
}

impl Scan {
    pub(crate) fn stacks(&self) -> Range<usize> {
        self.carries + self.sequences + self.constants..self.body.storages.len()
    }

    /// The body's storage behind one of the loop's results.
    pub(crate) fn storage_of(&self, result: usize) -> usize {
        if result < self.carries { result } else { result + self.sequences + self.constants }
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
    pub(crate) fn scan_result(&mut self, producer: Value, scan: &Scan, position: usize) -> Value {
        let Storage { mut shape, dtype, .. } = scan.body.storages[scan.storage_of(position)].clone();
        if position >= scan.carries {
            shape[0] = scan.length.clone();
        }
        self.result(producer, position, shape, dtype)
    }

    /// A node with several results, and no value of its own.
    pub(crate) fn producer(&mut self, op: Op, inputs: Vec<Value>) -> Value {
        self.push(Node { op, inputs, shape: Vec::new(), dtype: DType::F32 })
    }

    pub(crate) fn result(&mut self, producer: Value, position: usize, shape: Vec<Size>, dtype: DType) -> Value {
        self.push(Node { op: Op::Result(position), inputs: vec![producer], shape, dtype })
    }

    /// Whether a write depends on a value that exists only inside a loop.
    pub fn leaks_from_a_scan(&self) -> bool {
        let live = self.live();
        self.values().any(|value| live[value.0] && self[value].op == Op::Placeholder)
    }
}
