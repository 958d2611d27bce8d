//! Where a node comes from, and what the functions around it have asked for.

use super::Op;

/// The front end sets the graph's current provenance as it enters a line or a function, and each new node takes it.
/// A gradient or a rewrite takes the provenance of the node that it is made for, so a function's marks reach all
/// that it calls, their gradients, and every later stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// The line of the user's source.
    pub line: u32,
    pub marks: Marks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// Whether the node belongs to a backward pass.
    pub is_gradient: bool,
    /// A number that identifies the outermost call of a `#[checkpoint]` function around the node.
    pub checkpoint: Option<usize>,
    /// Whether the node repeats one of the forward pass's nodes for the backward pass.
    pub is_recomputed: bool,
    /// Whether the innermost `#[autocast]` around the node says `bf16`.
    pub may_round: bool,
}

impl Provenance {
    /// The provenance of the nodes that compute this one's gradient.
    pub(crate) fn of_gradient(self) -> Provenance {
        Provenance { marks: Marks { is_gradient: true, ..self.marks }, ..self }
    }
}

impl Marks {
    /// CSE merges equal nodes only if their marks have the same identity.
    pub(crate) fn identity(self, op: &Op) -> Identity {
        Identity {
            recomputed_call: self.is_recomputed.then_some(self.checkpoint),
            rounds_operands: self.may_round && matches!(op, Op::Matmul | Op::Convolve(..) | Op::Opaque(_)),
        }
    }
}

/// The marks that tell two equal nodes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    recomputed_call: Option<Option<usize>>,
    rounds_operands: bool,
}
