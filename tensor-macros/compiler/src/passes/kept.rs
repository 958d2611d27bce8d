//! Chooses what a gradient keeps of an elementwise function of one tensor, such as an activation that is spelt out.
//!
//! The gradient of GELU uses three values of the forward pass. Keeping the one that all follow from, and computing the
//! others again, takes less time than moving them through memory.

use crate::graph::{Function, Graph, Marks, Movement, Op, Value};
use crate::size::Size;
use crate::{HashMap, HashSet};

/// No more than this is computed again, in exponentials.
const MOST_EXPONENTIALS: usize = 4;
/// A tensor this small, such as a norm's statistics, costs less to keep than the kernel that would compute it again.
const MOST_KEPT_ELEMENTS: i64 = 4096;

/// The values that gradients should compute again.
pub(super) fn recomputed_values(graph: &Graph) -> HashSet<Value> {
    let is_gradient = |value: Value| graph.provenance_of(value).marks.is_gradient;
    let (mut is_wanted, mut is_stored) = (vec![false; graph.node_count()], vec![false; graph.node_count()]);
    graph.writes.iter().for_each(|(_, value)| is_stored[value.0] = true);
    for value in graph.values() {
        for input in &graph[value].inputs {
            is_wanted[input.0] |= is_gradient(value);
            is_stored[input.0] |= !matches!(graph[value].op, Op::Apply(_));
        }
    }

    let tree = Dominators::of(graph);
    let mut families: HashMap<Value, Vec<Value>> = HashMap::default();
    for value in graph.values().filter(|&value| is_wanted[value.0] && !is_gradient(value)) {
        if !is_stored[value.0] || tree.sources[value.0] == value {
            families.entry(tree.sources[value.0]).or_default().push(value);
        }
    }

    let mut recomputed = HashSet::default();
    let is_large = |value: Value| Size::product(&graph[value].shape).bound() > MOST_KEPT_ELEMENTS;
    for mut pending in families.into_values().filter(|wanted| wanted.len() > 1 && is_large(wanted[0])) {
        let kept = pending.iter().copied().reduce(|one, other| tree.common(one, other)).expect("there are several");
        let (mut between, mut cost) = (HashSet::default(), 0);
        while let Some(value) = pending.pop() {
            if let (Op::Apply(function), true) = (&graph[value].op, value != kept && between.insert(value)) {
                cost += function.cost();
                pending.extend(whole_inputs(graph, value));
            }
        }
        if cost <= MOST_EXPONENTIALS * Function::Exp.cost() {
            recomputed.extend(between.into_iter().filter(|value| !is_stored[value.0]));
        }
    }
    recomputed
}

/// The inputs that are neither constants nor broadcasts, which cost nothing to keep.
fn whole_inputs(graph: &Graph, value: Value) -> impl Iterator<Item = Value> {
    let is_whole = |input: &Value| !matches!(graph[*input].op, Op::Constant(_) | Op::Move(Movement::Expand));
    graph[value].inputs.iter().copied().filter(is_whole)
}

/// A forest over the forward pass, with a tree for each tensor and all its elementwise functions.
struct Dominators {
    /// The latest other value that each is a function of. A root has itself.
    parents: Vec<Value>,
    /// The root of each value's tree.
    sources: Vec<Value>,
}

impl Dominators {
    fn of(graph: &Graph) -> Dominators {
        let mut tree = Dominators { parents: Vec::new(), sources: Vec::new() };
        for value in graph.values() {
            // A checkpoint has made its own choice.
            let Marks { is_gradient, checkpoint, .. } = graph.provenance_of(value).marks;
            let is_forward = matches!(graph[value].op, Op::Apply(_)) && !is_gradient && checkpoint.is_none();
            let mut inputs = whole_inputs(graph, value).filter(|_| is_forward);
            let parent = inputs.next().and_then(|first| {
                inputs.try_fold(first, |one, other| {
                    (tree.sources[one.0] == tree.sources[other.0]).then(|| tree.common(one, other))
                })
            });
            tree.sources.push(parent.map_or(value, |parent| tree.sources[parent.0]));
            tree.parents.push(parent.unwrap_or(value));
        }
        tree
    }

    /// The nearest common ancestor of two values of one tree.
    fn common(&self, mut one: Value, mut other: Value) -> Value {
        while one != other {
            (one, other) = (one.min(other), self.parents[one.max(other).0]);
        }
        one
    }
}
