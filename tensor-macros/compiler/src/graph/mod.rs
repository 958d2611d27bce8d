//! The graph of values: what one entry point computes. One node type serves every `Stage`.

mod build;
mod convolution;
mod function;
mod known;
pub(crate) mod layout;
mod limits;
mod movement;
pub(crate) mod number;
mod op;
pub mod opaque;
mod parts;
mod print;
mod provenance;
pub mod ranges;
mod scan;
mod stage;
mod storage;
mod windows;

pub use build::{agree_off, broadcast_shapes};
pub use convolution::{Convolution, Part, WindowAxis};
pub use function::Function;
pub use known::Known;
pub use layout::Layout;
pub(crate) use limits::check_elements;
pub(crate) use movement::inverse;
pub use movement::{Movement, Window};
pub use number::Number;
pub use op::{Node, Op, Reduction, ScatterMode};
pub(crate) use provenance::Identity;
pub use provenance::{Marks, Provenance};
pub use scan::{OpenScan, Scan};
pub use stage::Stage;
pub(crate) use storage::written_before_guards;
pub use storage::{Guard, Role, Storage};
pub use tensor_abi::DType;

use crate::size::Size;
use std::ops::Index;

/// Why an operation cannot be built, in words for the user.
pub type Refusal = String;

/// A node's position. Its inputs have lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub shape: Vec<Size>,
    pub dtype: DType,
}

/// A size that must not be negative. That holds at the bounds, and each call is checked for it before it runs.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub slack: Size,
    pub rule: String,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    provenances: Vec<Provenance>,
    /// The provenance that new nodes get.
    pub provenance: Provenance,
    pub storages: Vec<Storage>,
    /// What each written storage holds when the call ends.
    pub writes: Vec<(usize, Value)>,
    pub guards: Vec<Guard>,
    pub requirements: Vec<Requirement>,
    /// The tensors that the user's source binds to variables, outside loops. Passes drop these names.
    pub names: Vec<(String, Value)>,
    /// The computed values that are not stored row-major, though they may be read through strides. Only fusion sets any.
    pub(crate) layouts: crate::HashMap<Value, Layout>,

    /// Whether some value has more elements than a tensor in memory may have.
    has_huge_values: bool,
}

impl Graph {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.nodes.len()).map(Value)
    }

    pub fn line_of(&self, value: Value) -> u32 {
        self.provenances[value.0].line
    }

    pub fn provenance_of(&self, value: Value) -> Provenance {
        self.provenances[value.0]
    }

    /// `value` also stands for a node with the current provenance, so it may be rounded only if both may.
    pub(crate) fn merge_marks_into(&mut self, value: Value) {
        self.provenances[value.0].marks.may_round &= self.provenance.marks.may_round;
    }

    pub fn add_storage(&mut self, storage: Storage) -> usize {
        self.storages.push(storage);
        self.storages.len() - 1
    }

    pub(crate) fn push(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        self.provenances.push(self.provenance);
        Value(self.nodes.len() - 1)
    }

    pub(crate) fn op_mut(&mut self, value: Value) -> &mut Op {
        &mut self.nodes[value.0].op
    }

    /// The value that `view` is a chain of movements of, and where the element at `index` lies in it.
    pub(crate) fn viewed(&self, mut view: Value, mut index: Vec<Size>) -> (Value, Vec<Size>) {
        while let Op::Move(movement) = &self[view].op {
            let source = self[view].inputs[0];
            index = movement.source_index(&index, &self[view].shape, &self[source].shape);
            view = source;
        }
        (view, index)
    }

    /// The value whose memory `view` reads, beneath any movements and im2col.
    pub(crate) fn base(&self, mut view: Value) -> Value {
        while let Op::Move(_) | Op::Im2col { .. } = self[view].op {
            view = self[view].inputs[0];
        }
        view
    }

    /// A new graph with the same interface. `rewrite` gets each node that a write depends on, with
    /// inputs that are already in the new graph, and gives the value that replaces it.
    pub(crate) fn rebuild(&self, mut rewrite: impl FnMut(&mut Graph, Node) -> Value) -> Graph {
        self.rebuild_from(|graph, node, _| rewrite(graph, node))
    }

    /// For each value, whether a write depends on it.
    pub(crate) fn live(&self) -> Vec<bool> {
        self.reachable(Node::needed)
    }

    /// For each value, whether a write depends on it through the inputs that `followed` gives.
    pub(crate) fn reachable(&self, followed: impl Fn(&Node) -> &[Value]) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        self.writes.iter().for_each(|&(_, value)| reached[value.0] = true);
        for value in self.values().rev() {
            if reached[value.0] {
                followed(&self[value]).iter().for_each(|input| reached[input.0] = true);
            }
        }
        reached
    }

    /// As `rebuild`, but `rewrite` also gets the node's value in this graph. Nodes keep only their needed inputs.
    pub(crate) fn rebuild_from(&self, rewrite: impl FnMut(&mut Graph, Node, Value) -> Value) -> Graph {
        self.rebuild_over(self.storages.clone(), rewrite)
    }

    /// As `rebuild_from`, with other storages.
    pub(crate) fn rebuild_over(
        &self,
        storages: Vec<Storage>,
        mut rewrite: impl FnMut(&mut Graph, Node, Value) -> Value,
    ) -> Graph {
        let live = self.live();
        let mut graph = Graph {
            storages,
            guards: self.guards.clone(),
            requirements: self.requirements.clone(),
            ..Graph::default()
        };
        let mut renamed = vec![Value(usize::MAX); self.nodes.len()];
        for value in self.values().filter(|value| live[value.0]) {
            let mut node = self[value].clone();
            node.inputs.truncate(node.needed().len());
            node.inputs.iter_mut().for_each(|input| *input = renamed[input.0]);
            graph.provenance = self.provenance_of(value);
            renamed[value.0] = rewrite(&mut graph, node, value);
        }
        graph.writes = self.writes.iter().map(|&(storage, value)| (storage, renamed[value.0])).collect();
        graph
    }
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }
}
