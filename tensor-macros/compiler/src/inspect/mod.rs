//! Finding a NaN: counts of bad elements for guards to test, and copies of the values that have names.
//!
//! Both are ordinary nodes and writes, added to a finished graph before any pass.

mod blame;
mod suspects;

pub use blame::step_behind;
pub use suspects::{Suspect, suspects};

use crate::graph::{DType, Function, Graph, Op, Reduction, Role, Storage, Value};
use crate::{HashMap, HashSet};

/// What every checked element must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Finite,
    NotNan,
}

/// A `u32` scalar: how many elements of the float `x` break the rule.
pub fn count_breaches(graph: &mut Graph, x: Value, rule: Rule) -> Value {
    graph.provenance = graph.provenance_of(x);
    // `step_behind` counts on `x` being the only float here that is not a constant.
    let holds = match rule {
        Rule::NotNan => graph.apply(Function::Eq, &[x, x]),
        Rule::Finite => {
            let [low, high] = [f64::NEG_INFINITY, f64::INFINITY].map(|end| graph.constant_like(end, x));
            let sides = [[low, x], [x, high]].map(|pair| graph.apply(Function::Lt, &pair));
            graph.apply(Function::And, &sides)
        }
    };
    let (breaks, axes) = (graph.apply(Function::Not, &[holds]), Vec::from_iter(0..graph[x].shape.len()));
    let count = graph.reduce(Reduction::Sum, breaks, &axes);
    graph.reshape(count, &[])
}

/// A variable's tensor, which the call leaves in `storage` as floats.
pub struct Kept {
    /// `h`, or `h.0`, `h.1` and so on if that variable holds several tensors in turn.
    pub name: String,
    pub value: Value,
    pub storage: usize,
}

/// Writes each of `graph.names` to a storage of its own, in their order.
pub fn keep_names(graph: &mut Graph) -> Vec<Kept> {
    // A variable outside a loop can be assigned to inside it, and that value exists only during an iteration.
    let mut is_in_a_loop: Vec<bool> = Vec::new();
    for value in graph.values() {
        let node = &graph[value];
        is_in_a_loop.push(node.op == Op::Placeholder || node.inputs.iter().any(|input| is_in_a_loop[input.0]));
    }
    let (mut names, mut seen) = (graph.names.clone(), HashSet::default());
    names.retain(|named| !is_in_a_loop[named.1.0] && seen.insert(named.clone()));

    let mut counts: HashMap<&str, usize> = HashMap::default();
    names.iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let (mut storages, mut numbers) = (HashMap::default(), HashMap::default());
    let keep = |(name, value): &(String, Value)| {
        let number = numbers.entry(name.clone()).or_insert(0..).next().expect("the range has no end");
        let name = if counts[&**name] == 1 { name.clone() } else { format!("{name}.{number}") };
        let storage = *storages.entry(*value).or_insert_with(|| keep_value(graph, format!("kept.{name}"), *value));
        Kept { name, value: *value, storage }
    };
    names.iter().map(keep).collect()
}

fn keep_value(graph: &mut Graph, name: String, value: Value) -> usize {
    graph.provenance = graph.provenance_of(value);
    let storage = graph.add_storage(Storage::new(name, Role::Intermediate, graph[value].shape.clone(), DType::F32));
    let floats = graph.cast(value, DType::F32);
    graph.writes.push((storage, floats));
    storage
}
