//! Chooses the roots: values that are computed once, and not inlined into each of their users.

use crate::graph::{Function, Graph, Movement, Node, Op, Role, Value};

/// A value that takes one load and up to this many operations is recomputed rather than stored.
const CHEAP_WITH_A_LOAD: usize = 2;
/// A value that needs no load is recomputed if it takes up to this many operations.
const CHEAP_WITHOUT_LOADS: usize = 8;
/// A value that loads only up to two narrow floats is recomputed if it takes up to this many operations. Storing it
/// would move more bytes than all those loads do.
const CHEAP_WITH_NARROW_LOADS: usize = 32;
/// This bounds the recursion that inlines a long chain.
const MAX_DEPTH: usize = 100;

/// How a value's users would evaluate it.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The nearest root or movement downstream. Users that share it ask for the same index.
    context: Option<Value>,
    /// Some element would be computed more than once.
    repeated: bool,
    /// The value is read through strides or as indices, or is written to a particular place.
    in_memory: bool,
    depth: usize,
}

pub(super) fn roots(graph: &Graph, fuses: bool) -> Vec<bool> {
    // What is cheap depends on what is stored, so a first choice of roots informs the second.
    let first = choose(graph, &cheap_values(graph, &vec![false; graph.node_count()]));
    if !fuses {
        let computes = |value: Value| matches!(graph[value].op, Op::Apply(_) | Op::Pad(..) | Op::Gather(_));
        return graph.values().map(|value| first[value.0] || computes(value)).collect();
    }
    choose(graph, &cheap_values(graph, &first))
}

fn choose(graph: &Graph, cheap: &[bool]) -> Vec<bool> {
    let mut demands = vec![Demand::default(); graph.node_count()];
    graph.writes.iter().for_each(|(_, value)| demands[value.0].in_memory = true);
    let mut roots = vec![false; graph.node_count()];

    for value in graph.values().rev() {
        let (node, demand) = (&graph[value], demands[value.0]);
        roots[value.0] = match node.op {
            Op::Load(_) | Op::Move(_) | Op::Im2col { .. } => false,
            _ if node.op.is_whole() => true,
            Op::Copy => true,
            // Storing a whole weight as floats would cost more than any number of its users do.
            Op::Dequantize(_) => demand.in_memory,
            _ if node.narrows() => true,
            // It is better to store the narrow input, such as a mask, and widen it at each use.
            Op::Apply(Function::Cast) if graph[node.inputs[0]].dtype.bytes() < node.dtype.bytes() => demand.in_memory,
            _ => demand.in_memory || (!cheap[value.0] && (demand.repeated || demand.depth > MAX_DEPTH)),
        };
        let inlined = Demand { depth: demand.depth + 1, ..demand };
        let passed = match node.op {
            Op::Gather(_) if roots[value.0] => Demand { context: Some(value), repeated: true, ..Demand::default() },
            _ if roots[value.0] => Demand { context: Some(value), ..Demand::default() },
            Op::Move(Movement::Expand) | Op::Gather(_) => Demand { context: Some(value), repeated: true, ..inlined },
            Op::Move(_) | Op::Pad(..) => Demand { context: Some(value), ..inlined },
            _ => inlined,
        };
        for (position, input) in node.inputs.iter().enumerate() {
            let known = &mut demands[input.0];
            known.repeated |= passed.repeated || known.context.is_some_and(|context| Some(context) != passed.context);
            known.in_memory |= passed.in_memory || node.op.needs_in_memory(position);
            known.depth = known.depth.max(passed.depth);
            known.context = passed.context;
        }
    }
    roots
}

/// What one element of a value costs each of its users.
#[derive(Clone, Copy)]
struct Cost {
    loads: usize,
    /// The narrow floats that are loaded, which `loads` does not count unless there are more than these.
    narrow_loads: [Option<Value>; 2],
    operations: usize,
}

impl Cost {
    const FREE: Cost = Cost { loads: 0, narrow_loads: [None; 2], operations: 0 };
    const LOAD: Cost = Cost { loads: 1, ..Cost::FREE };

    fn plus(mut self, other: Cost) -> Cost {
        self.loads = self.loads.saturating_add(other.loads);
        self.operations = self.operations.saturating_add(other.operations);
        for source in other.narrow_loads.into_iter().flatten() {
            match self.narrow_loads.iter_mut().find(|known| known.is_none_or(|known| known == source)) {
                Some(place) => *place = Some(source),
                None => self.loads = self.loads.saturating_add(1),
            }
        }
        self
    }

    fn is_cheap(self) -> bool {
        matches!(
            (self.loads, self.narrow_loads[0], self.operations),
            (0, None, ..=CHEAP_WITHOUT_LOADS)
                | (1, None, ..=CHEAP_WITH_A_LOAD)
                | (0, Some(_), ..=CHEAP_WITH_NARROW_LOADS)
        )
    }
}

/// For each value, whether it is cheap to compute from what is in memory. A costly root counts as one load.
fn cheap_values(graph: &Graph, roots: &[bool]) -> Vec<bool> {
    let mut costs: Vec<Cost> = Vec::with_capacity(graph.node_count());
    let is_cheap = |value: Value| {
        let node = &graph[value];
        let inputs = node.inputs.iter().fold(Cost::FREE, |sum, input| sum.plus(costs[input.0]));
        let with_operations = |operations: usize| inputs.plus(Cost { operations, ..Cost::FREE });
        let is_narrow = |node: &Node| node.dtype != node.dtype.loaded();
        let cost = match node.op {
            _ if is_narrow(node) && !matches!(node.op, Op::Move(_) | Op::Constant(_)) => {
                Cost { narrow_loads: [Some(value), None], ..Cost::FREE }
            }
            Op::Apply(Function::Cast) if is_narrow(&graph[node.inputs[0]]) => inputs,
            Op::Load(storage) if graph.storages[storage].role == Role::Scalar => Cost::FREE,
            Op::Load(_) | Op::Literal(_) => Cost::LOAD,
            _ if node.op.is_whole() => Cost::LOAD,
            Op::Gather(_) | Op::Dequantize(_) => Cost { loads: 2, ..Cost::FREE },
            Op::Copy => with_operations(1),
            // The source of a broadcast is small, and is itself either cheap or a root.
            Op::Move(Movement::Expand) => Cost::FREE,
            Op::Apply(function) => with_operations(function.cost()),
            Op::Pad(..) => with_operations(2),
            _ => inputs,
        };
        let is_cheap = cost.is_cheap();
        costs.push(if roots[value.0] && !is_cheap { Cost::LOAD } else { cost });
        is_cheap
    };
    graph.values().map(is_cheap).collect()
}
