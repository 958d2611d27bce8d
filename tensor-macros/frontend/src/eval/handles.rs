//! What a `Value` holds for an optimizer and for gradients.

use tensor_compiler::graph;

#[derive(Clone)]
pub struct OptimizerRef {
    pub(super) index: usize,
    /// Inside `update`: the slot of the parameter.
    pub(super) slot: Option<usize>,
    /// The kind of state that a field expression has chosen.
    pub(super) state: Option<usize>,
}

pub enum Gradients {
    Computed(Vec<Gradient>),
    /// The gradients argument at this position among those that the host keeps. Each use reads its current contents.
    Kept(usize),
}

#[derive(Clone, Copy)]
pub struct Gradient {
    pub(super) owner: Owner,
    pub(super) slot: usize,
    pub(super) value: graph::Value,
    /// A scalar that says whether there is a gradient, where that is known only at run time.
    pub(super) is_reached: Option<graph::Value>,
    /// The same gradient, for a sparse embedding.
    pub(super) rows: Option<Rows>,
}

impl Gradient {
    /// The tensors that hold its numbers, which must change together.
    pub(super) fn forms(&mut self) -> impl Iterator<Item = &mut graph::Value> {
        [&mut self.value].into_iter().chain(self.rows.as_mut().map(|rows| &mut rows.sums))
    }
}

/// Each has the shape `[lookups, width]`.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The table's row, for each lookup.
    pub indices: graph::Value,
    /// Where that row's gradient is in `sums`.
    pub runs: graph::Value,
    /// The gradient of each distinct row, and then zeros.
    pub sums: graph::Value,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Model(usize),
    /// A gradient that the host keeps fits every model of its buffer's type.
    Kept(usize),
}
