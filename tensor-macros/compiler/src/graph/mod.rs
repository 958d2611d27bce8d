//! The graph of values: what one entry point computes, with no decision yet about how.

mod attention;
mod build;
mod function;
mod hoist;
mod movement;
mod print;
mod scan;
mod windows;

pub use attention::Attention;
pub use build::{MAX_RANK, Refusal, broadcast_shapes};
pub use function::Function;
pub(crate) use movement::inverse;
pub use scan::{OpenScan, Scan};
pub use windows::{Convolution, Part, Slide};

use crate::layout::Layout;
use crate::size::Size;
use std::ops::{Index, Range};
use std::rc::Rc;

/// The type of a value's elements. Later variants hold every value of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DType {
    Bool,
    U8,
    U32,
    /// Only a storage has this type. Its elements are read as `F32`, and never written.
    Bf16,
    F32,
}

impl DType {
    pub fn bytes(self) -> usize {
        match self {
            DType::Bool | DType::U8 => 1,
            DType::Bf16 => 2,
            DType::U32 | DType::F32 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        self.computed() == DType::F32
    }

    /// The type of the values that are read from a storage of this one.
    pub fn computed(self) -> DType {
        if self == DType::Bf16 { DType::F32 } else { self }
    }

    pub fn name(self) -> &'static str {
        match self {
            DType::Bool => "bool",
            DType::U8 => "u8",
            DType::U32 => "u32",
            DType::Bf16 => "bf16",
            DType::F32 => "f32",
        }
    }
}

/// An `f64` that compares by its bits, so that nodes can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number(u64);

impl Number {
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Number {
        Number(value.to_bits())
    }
}

/// A node's position. Its inputs have lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    pub(crate) fn function(self) -> Function {
        match self {
            Reduction::Sum => Function::Add,
            Reduction::Max => Function::Maximum,
            Reduction::Min => Function::Minimum,
        }
    }

    pub(crate) fn identity(self, dtype: DType) -> f64 {
        match (self, dtype.is_float()) {
            (Reduction::Sum, _) | (Reduction::Max, false) => 0.0,
            (Reduction::Max, true) => f64::NEG_INFINITY,
            (Reduction::Min, true) => f64::INFINITY,
            (Reduction::Min, false) => u32::MAX.into(),
        }
    }
}

/// The positions `start`, `start + step`, … along one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub axis: usize,
    pub start: Size,
    pub step: i64,
    /// Another axis, and how much further the start lies for each position along that.
    pub shear: Option<(usize, i64)>,
}

impl Window {
    pub fn new(axis: usize, start: Size, step: i64) -> Window {
        Window { axis, start, step, shear: None }
    }
}

/// An operation that computes nothing, and only says where each element comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Movement {
    Reshape,
    Permute(Vec<usize>),
    /// Repeats axes of size 1. The rank stays.
    Expand,
    Slice(Window),
    /// Reverses an axis.
    Flip(usize),
}

/// What a scattered element does to the one in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Landing {
    Add,
    /// No two have the same place, or the gradient is wrong.
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A storage's contents when the call begins.
    Load(usize),
    Constant(Number),
    /// A scalar that holds a size.
    Size(Size),
    /// `0, 1, 2, …`, of rank 1.
    Iota,
    /// Elementwise, on inputs of the node's own shape.
    Apply(Function),
    /// The sorted axes keep size 1.
    Reduce(Reduction, Vec<usize>),
    Move(Movement),
    /// Puts the input at the window's positions, and the number everywhere else. With a step of 1
    /// and no shear, the window may reach outside the result.
    Pad(Window, Number),
    /// `[.., M, K]` by `[.., K, N]`, with equal leading axes.
    Matmul,
    /// Joins its inputs along an axis.
    Concat(usize),
    /// From `[source, indices]`: each index replaces the position along the axis. One that is out of
    /// range counts as the last, here and below.
    Gather(usize),
    /// From `[base, indices, source]`: puts each element of the source where `Gather` would read it.
    Scatter(usize, Landing),
    /// One part of a convolution, from the other two in their order.
    Convolve(Part, Rc<Convolution>),
    /// Its input, with no gradient.
    Detach,
    /// The first input, with the gradient of the second, which is the same function written another way.
    Surrogate,
    /// `[.., N, H, W, C]` as a matrix of output pixels by channels and taps, or as its transpose.
    /// It is never computed: passes make it as a product's left operand.
    Patches {
        slides: Rc<[Slide; 2]>,
        transposed: bool,
    },
    /// As `Matmul`, but each position of the first axis sums only its own run of so many steps.
    Partials(i64),
    /// Its first input, which is attention over the next ones. With the position of one of those, it is
    /// that one's gradient instead, and the last input is the gradient of attention's result.
    Attention(Rc<Attention>, Option<usize>),
    /// The fused kernel. Its results are the attention and the logarithms of its softmax's sums, or,
    /// if it runs backward, the three gradients.
    Attend(Rc<Attention>, bool),
    Scan(Rc<Scan>),
    /// One of the results of `Attend` or `Scan`.
    Result(usize),
    /// A carry or an element, in a loop's body while that is being built. An element's input is
    /// its sequence, for error messages.
    Placeholder,
}

impl Op {
    pub(crate) fn is_product(&self) -> bool {
        matches!(self, Op::Matmul | Op::Partials(_))
    }

    /// Whether its elements are only ever final in memory, so that no kernel can go on from them.
    pub(crate) fn is_assembled(&self) -> bool {
        matches!(self, Op::Concat(_) | Op::Scatter(..) | Op::Attend(..) | Op::Scan(_) | Op::Result(_))
    }

    /// Whether that input must be in memory, or be a view of something that is.
    pub(crate) fn needs_in_memory(&self, position: usize) -> bool {
        match self {
            Op::Matmul | Op::Partials(_) | Op::Concat(_) | Op::Attend(..) | Op::Scan(_) => true,
            Op::Gather(_) => position == 1,
            Op::Scatter(..) => position < 2,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub shape: Vec<Size>,
    pub dtype: DType,
}

impl Node {
    /// The inputs that kernels need, which leaves out stand-ins.
    pub(crate) fn needed(&self) -> &[Value] {
        match self.op {
            Op::Surrogate => &self.inputs[..1],
            Op::Attention(..) => &self.inputs[1..],
            _ => &self.inputs,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    /// Passed by value, so reading it costs no memory traffic.
    Scalar,
    Output,
    /// Outlives the call. It is written only once every guard has passed.
    State,
    /// Outlives the call, but a failed call may have written it.
    Cache,
    /// An output in the arena that even a failed call writes.
    Intermediate,
    Temporary,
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
}

/// The buffer that holds the temporaries.
pub const ARENA: usize = 0;
/// The buffer of 32-bit words that carries scalars in both directions.
pub const WORDS: usize = 1;

impl Storage {
    /// At the bounds.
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
        storages.iter().map(|own| own.role == Role::Intermediate && !guards.is_empty()).collect();
    guards.iter().for_each(|guard| early[guard.storage] = true);
    early
}

/// A size that must be at least zero. It is at the bounds, and each call is checked before it runs.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub slack: Size,
    pub rule: String,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    lines: Vec<u32>,
    /// The line of the user's source that new nodes come from.
    pub line: u32,
    pub storages: Vec<Storage>,
    /// What each written storage holds when the call ends.
    pub writes: Vec<(usize, Value)>,
    pub guards: Vec<Guard>,
    pub requirements: Vec<Requirement>,
    /// The tensors that the user's source binds to variables, outside loops. Passes drop these.
    pub names: Vec<(String, Value)>,
    /// The nodes that each differentiation added. Passes drop these too.
    pub(crate) backward_passes: Vec<Range<usize>>,
    /// Whether new nodes are part of a stand-in, which is unlikely to be computed.
    is_hypothetical: bool,
}

impl Graph {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.nodes.len()).map(Value)
    }

    pub fn line_of(&self, value: Value) -> u32 {
        self.lines[value.0]
    }

    pub(crate) fn push(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        self.lines.push(self.line);
        Value(self.nodes.len() - 1)
    }

    /// A new graph with the same interface. `rewrite` gets each node that a write depends on, with
    /// inputs that are already in the new graph, and gives the value that replaces it.
    pub(crate) fn rebuild(&self, mut rewrite: impl FnMut(&mut Graph, Node) -> Value) -> Graph {
        self.rebuild_from(|graph, node, _| rewrite(graph, node))
    }

    /// For each value, whether a write depends on it.
    pub(crate) fn live(&self) -> Vec<bool> {
        let mut live = vec![false; self.nodes.len()];
        self.writes.iter().for_each(|&(_, value)| live[value.0] = true);
        for value in self.values().rev() {
            if live[value.0] {
                self[value].needed().iter().for_each(|input| live[input.0] = true);
            }
        }
        live
    }

    /// As `rebuild`, but `rewrite` also gets the node's value in this graph. A stand-in is not there.
    pub(crate) fn rebuild_from(&self, mut rewrite: impl FnMut(&mut Graph, Node, Value) -> Value) -> Graph {
        let live = self.live();
        let mut graph = Graph {
            storages: self.storages.clone(),
            guards: self.guards.clone(),
            requirements: self.requirements.clone(),
            ..Graph::default()
        };
        let mut renamed = vec![Value(usize::MAX); self.nodes.len()];
        for value in self.values().filter(|value| live[value.0]) {
            let mut node = self[value].clone();
            node.inputs.iter_mut().for_each(|input| *input = renamed[input.0]);
            graph.line = self.line_of(value);
            renamed[value.0] = rewrite(&mut graph, node, value);
        }
        graph.writes = self.writes.iter().map(|&(storage, value)| (storage, renamed[value.0])).collect();
        graph
    }

    /// Checks that every node's shape and type follow from its inputs.
    pub fn verify(&self) -> Result<(), String> {
        let wrong_node = self.values().find(|&value| !self.is_well_formed(value));
        let wrong_write = self.writes.iter().map(|&(storage, value)| (&self.storages[storage], value));
        let mut wrong_write =
            wrong_write.filter(|(to, value)| (&to.shape, to.dtype) != (&self[*value].shape, self[*value].dtype));
        match wrong_node.or(wrong_write.next().map(|(_, value)| value)) {
            Some(value) => Err(format!("%{} is malformed in\n{self}", value.0)),
            None => Ok(()),
        }
    }

    fn is_well_formed(&self, value: Value) -> bool {
        let Node { op, inputs, shape, dtype } = &self[value];
        if inputs.iter().any(|&input| input >= value) {
            return false;
        }
        let inputs: Vec<&Node> = inputs.iter().map(|&input| &self[input]).collect();
        let each_axis = |holds: &dyn Fn(usize, &Size) -> bool| {
            inputs[0].shape.len() == shape.len() && (0..shape.len()).all(|axis| holds(axis, &inputs[0].shape[axis]))
        };
        let shape_follows = match op {
            Op::Load(storage) => self.storages[*storage].shape == *shape,
            Op::Constant(_) => true,
            Op::Size(_) => shape.is_empty(),
            Op::Iota => shape.len() == 1,
            Op::Apply(function) => {
                let types: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
                return function.accepts(&types, *dtype) && inputs.iter().all(|input| input.shape == *shape);
            }
            Op::Detach | Op::Surrogate | Op::Move(Movement::Flip(_)) => {
                inputs.iter().all(|input| input.shape == *shape)
            }
            Op::Concat(axis) => {
                inputs.iter().all(|input| agree_off(*axis, &input.shape, shape))
                    && inputs.iter().fold(Size::ZERO, |sum, input| sum + &input.shape[*axis]) == shape[*axis]
            }
            Op::Attention(..) => return inputs[0].shape == *shape,
            Op::Attend(..) | Op::Scan(_) | Op::Result(_) | Op::Placeholder => return true,
            Op::Gather(axis) | Op::Scatter(axis, _) => {
                let (whole, indices, is_gather) = (inputs[0], inputs[1], inputs.len() == 2);
                return agree_off(*axis, &whole.shape, &indices.shape)
                    && (whole.dtype, indices.dtype) == (*dtype, DType::U32)
                    && if is_gather {
                        indices.shape == *shape
                    } else {
                        whole.shape == *shape && inputs[2].shape == indices.shape
                    };
            }
            Op::Convolve(..) => shape.len() == 4 && inputs.iter().all(|input| input.shape.len() == 4),
            Op::Patches { .. } => shape.len() + 2 == inputs[0].shape.len(),
            Op::Reduce(_, axes) => {
                each_axis(&|axis, size| if axes.contains(&axis) { shape[axis].is(1) } else { shape[axis] == *size })
            }
            Op::Move(Movement::Reshape) => Size::product(shape) == Size::product(&inputs[0].shape),
            Op::Move(Movement::Permute(order)) => each_axis(&|axis, _| shape[axis] == inputs[0].shape[order[axis]]),
            Op::Move(Movement::Expand) => each_axis(&|axis, size| size.is(1) || shape[axis] == *size),
            Op::Move(Movement::Slice(window)) | Op::Pad(window, _) => agree_off(window.axis, &inputs[0].shape, shape),
            Op::Matmul | Op::Partials(_) => {
                let (lhs, rhs, last) = (&inputs[0].shape, &inputs[1].shape, shape.len() - 1);
                (&lhs[..last], &rhs[..last - 1]) == (&shape[..last], &shape[..last - 1])
                    && (&lhs[last], &rhs[last]) == (&rhs[last - 1], &shape[last])
            }
        };
        shape_follows && inputs.iter().all(|input| input.dtype == *dtype)
    }
}

/// Whether two shapes differ only along `axis`, if at all.
pub fn agree_off(axis: usize, one: &[Size], other: &[Size]) -> bool {
    one.len() == other.len() && (0..one.len()).all(|own| own == axis || one[own] == other[own])
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }
}
