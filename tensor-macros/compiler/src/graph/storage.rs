//! The memory that a graph loads and writes, and the guards that can stop its writes.

use super::{DType, Graph, Layout, Op, Value};
use crate::size::Size;
use tensor_abi::ARENA;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    /// The value is passed as a word, so reading it costs no memory traffic.
    Scalar,
    Output,
    /// The storage outlives the call, and is written only once every guard has passed.
    State,
    /// The storage outlives the call, and a failed call may have written it.
    Cache,
    /// An output in the arena that even a failed call writes.
    Intermediate,
    /// A value in the arena that follows from weights and sizes alone, and that is kept from call to call.
    Table,
    Temporary,
    /// A loop body's view of a carry, or of one element of a sequence or a stack.
    LoopView,
}

/// A tensor's memory: part of one of the buffers that a call passes.
#[derive(Clone, Debug)]
pub struct Storage {
    pub name: String,
    pub role: Role,
    pub shape: Vec<Size>,
    pub dtype: DType,
    pub layout: Layout,
    pub buffer: usize,
    pub offset: usize,
    /// Whether the run time can tell when it has been written. Only then may a table follow from it.
    pub is_steady: bool,
}

impl Storage {
    /// A row-major storage, which lies in the arena until it is given another place.
    pub fn new(name: String, role: Role, shape: Vec<Size>, dtype: DType) -> Storage {
        Storage { name, role, shape, dtype, layout: Layout::RowMajor, buffer: ARENA, offset: 0, is_steady: false }
    }

    /// The size in bytes when every dimension is at its bound.
    pub fn bytes(&self) -> usize {
        self.layout.elements(&self.shape).bound() as usize * self.dtype.bytes()
    }
}

/// A scalar `u32` output that must be below `limit`, or the call fails.
#[derive(Clone, Debug)]
pub struct Guard {
    pub storage: usize,
    pub limit: Size,
}

/// For each storage, whether it is written before the guards are tested.
pub(crate) fn written_before_guards(storages: &[Storage], guards: &[Guard]) -> Vec<bool> {
    let mut early: Vec<bool> =
        storages.iter().map(|storage| storage.role == Role::Intermediate && !guards.is_empty()).collect();
    guards.iter().for_each(|guard| early[guard.storage] = true);
    early
}

impl Graph {
    /// The storage that `value` writes in place, if it is such a scatter. The graph is legal.
    pub(crate) fn overwritten_by(&self, value: Value) -> Option<usize> {
        let Op::Scatter(..) = self[value].op else { return None };
        let mut base = value;
        while let Op::Scatter(..) = self[base].op {
            base = self.base(self[base].inputs[0]);
        }
        if let Op::Load(storage) = self[base].op { Some(storage) } else { None }
    }

    /// For each value of a legal graph, whether it must be computed before the guards are tested.
    pub(crate) fn before_guards(&self) -> Vec<bool> {
        let (is_tested, mut uses) = (written_before_guards(&self.storages, &self.guards), vec![0; self.node_count()]);
        self.values().flat_map(|value| &self[value].inputs).for_each(|input| uses[input.0] += 1);
        let mut is_early = vec![false; self.node_count()];
        self.writes.iter().for_each(|&(storage, value)| is_early[value.0] |= is_tested[storage]);
        for value in self.values().rev() {
            if !is_early[value.0] {
                continue;
            }
            self[value].inputs.iter().for_each(|input| is_early[input.0] = true);
            // A cache's other readers must come first too, and every earlier value stands in for them.
            let is_a_cache = |storage: usize| self.storages[storage].role == Role::Cache;
            if self.overwritten_by(value).is_some_and(is_a_cache) && uses[self.base(self[value].inputs[0]).0] > 1 {
                is_early[..value.0].fill(true);
                break;
            }
        }
        is_early
    }
}
