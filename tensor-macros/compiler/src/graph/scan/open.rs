//! Builds a loop. Its body is first built in the enclosing graph, from placeholders. Whatever depends on
//! those then moves to a graph of its own, and the rest stays outside the loop.

use crate::HashMap;
use crate::graph::{Graph, Node, Op, Role, Scan, Storage, Value};
use crate::size::Size;
use std::collections::BTreeSet;
use std::rc::Rc;

/// A loop whose body is being built.
pub struct OpenScan {
    pub(super) length: Size,
    is_reversed: bool,
    /// The placeholders of the carries and of the sequences' elements.
    carries: Vec<Binding>,
    pub(super) sequences: Vec<Binding>,
    /// The values that differ from iteration to iteration: the placeholders, and those before `unseen` that depend on one.
    pub(super) varying: BTreeSet<Value>,
    unseen: usize,
}

/// A placeholder in the body, and the input of the loop behind it.
pub(super) struct Binding {
    pub placeholder: Value,
    /// A carry's initial value, or the sequence that an element belongs to.
    pub input: Value,
}

/// Where a value of all iterations is found after the loop.
enum Stack {
    /// The loop writes it, as the stack at this position.
    Written(usize),
    /// The value is an element of this sequence.
    Given(Value),
}

impl OpenScan {
    pub fn new(graph: &Graph, length: Size, is_reversed: bool) -> OpenScan {
        let (carries, sequences, varying) = Default::default();
        OpenScan { length, is_reversed, carries, sequences, varying, unseen: graph.node_count() }
    }

    /// Adds a carry, which holds what the previous iteration left, or `initial` in the first.
    pub fn carry(&mut self, graph: &mut Graph, initial: Value) -> Value {
        let placeholder = graph.push(Node { op: Op::Placeholder, inputs: Vec::new(), ..graph[initial].clone() });
        self.carries.push(Binding { placeholder, input: initial });
        self.varying.insert(placeholder);
        placeholder
    }

    /// This iteration's element of `whole`, whose first axis has the loop's length.
    pub fn element(&mut self, graph: &mut Graph, whole: Value) -> Value {
        let (shape, dtype) = (graph[whole].shape[1..].to_vec(), graph[whole].dtype);
        let placeholder = graph.push(Node { op: Op::Placeholder, inputs: vec![whole], shape, dtype });
        self.sequences.push(Binding { placeholder, input: whole });
        self.varying.insert(placeholder);
        placeholder
    }

    /// Closes the loop. `next` has each carry's next value, of the same shape and type. Gives the last carries, and
    /// then each of `stacked` for all iterations.
    pub fn finish(mut self, graph: &mut Graph, next: &[Value], stacked: &[Value]) -> Vec<Value> {
        self.find_varying(graph);
        let results = self.hoist(graph, &[next, stacked].concat());
        self.find_varying(graph);
        let (next, stacked) = results.split_at(next.len());
        let (written, stacks) = self.distinct(graph, stacked);
        let (scan, inputs) = self.close(graph, next, &written);

        let scan = Rc::new(scan);
        let tuple = graph.tuple(Op::Scan(Rc::clone(&scan)), inputs);
        let results: Vec<Value> =
            (0..scan.carries + written.len()).map(|position| graph.result(tuple, position)).collect();
        let (carries, written) = results.split_at(scan.carries);
        let stacks = stacks.into_iter().map(|stack| match stack {
            Stack::Written(position) => written[position],
            Stack::Given(whole) => whole,
        });
        carries.iter().copied().chain(stacks).collect()
    }

    /// Moves the body to a graph of its own. Also gives the loop's inputs.
    fn close(mut self, graph: &Graph, next: &[Value], stacked: &[Value]) -> (Scan, Vec<Value>) {
        let before: Vec<Value> = self.carries.iter().map(|carry| carry.placeholder).collect();
        let (inside, constants) = self.divide(graph, &[next, stacked, &before].concat());
        let mut kept_matmuls: Vec<Value> = (&inside - &in_backward_functions(graph, &inside)).into_iter().collect();
        kept_matmuls.retain(|&value| self.has_weight(graph, value));
        self.sequences.retain(|sequence| inside.contains(&sequence.placeholder));

        let (mut body, mut moved) = (Graph::default(), HashMap::default());
        body.provenance = graph.provenance;
        let carries = self.carries.iter().map(|carry| (carry.placeholder, Role::State, false));
        let sequences = self.sequences.iter().map(|sequence| (sequence.placeholder, Role::Input, true));
        for (value, role, is_element) in
            carries.chain(sequences).chain(constants.iter().map(|&value| (value, Role::Input, false)))
        {
            let storage = add_storage(&mut body, role, &graph[value], is_element);
            let loaded = body.load(storage);
            moved.insert(value, body.reshape(loaded, &graph[value].shape));
        }
        for &value in inside.iter().filter(|&&value| graph[value].op != Op::Placeholder) {
            body.provenance = graph.provenance_of(value);
            let inputs = graph[value].inputs.iter().map(|input| moved[input]).collect();
            moved.insert(value, body.push(Node { inputs, ..graph[value].clone() }));
        }
        body.writes = next.iter().map(|value| moved[value]).enumerate().collect();
        for value in [stacked, &kept_matmuls, &before].concat() {
            let storage = add_storage(&mut body, Role::Output, &graph[value], true);
            let element = body.reshape(moved[&value], &body.storages[storage].shape.clone());
            body.writes.push((storage, element));
        }

        let given = self.carries.iter().chain(&self.sequences).map(|binding| binding.input);
        let inputs = given.chain(constants.iter().copied()).collect();
        let (carries, sequences, constants) = (self.carries.len(), self.sequences.len(), constants.len());
        let (length, kept_matmuls) = (self.length, kept_matmuls.iter().map(|matmul| moved[matmul]).collect());
        (Scan { body, length, is_reversed: self.is_reversed, carries, sequences, constants, kept_matmuls }, inputs)
    }

    /// The values among `stacked` that the loop must write, and where each of `stacked` is found.
    fn distinct(&self, graph: &Graph, stacked: &[Value]) -> (Vec<Value>, Vec<Stack>) {
        let view = |value: Value| (graph.viewed(value, Size::point(&graph[value].shape)), &graph[value].shape);
        let mut distinct = Vec::new();
        let stack = |&value: &Value| {
            if let Some(sequence) = self.sequences.iter().find(|sequence| view(sequence.placeholder) == view(value)) {
                return Stack::Given(sequence.input);
            }
            Stack::Written(distinct.iter().position(|&known| view(known) == view(value)).unwrap_or_else(|| {
                distinct.push(value);
                distinct.len() - 1
            }))
        };
        let stacks = stacked.iter().map(stack).collect();
        (distinct, stacks)
    }

    /// Whether `value` differs from one iteration to the next.
    pub(crate) fn varies(&mut self, graph: &Graph, value: Value) -> bool {
        self.find_varying(graph);
        self.varying.contains(&value)
    }

    /// Adds to `varying` the nodes that are new since the last call and depend on a placeholder.
    fn find_varying(&mut self, graph: &Graph) {
        for value in (self.unseen..graph.node_count()).map(Value) {
            if graph[value].inputs.iter().any(|input| self.varying.contains(input)) {
                self.varying.insert(value);
            }
        }
        self.unseen = graph.node_count();
    }

    /// The nodes that `results` need inside the loop, and the values that those read from outside it.
    /// Views and constants go inside, where they cost nothing.
    pub(super) fn divide(&self, graph: &Graph, results: &[Value]) -> (BTreeSet<Value>, BTreeSet<Value>) {
        let (mut inside, mut constants, mut pending) = (BTreeSet::new(), BTreeSet::new(), results.to_vec());
        while let Some(value) = pending.pop() {
            let is_free =
                matches!(graph[value].op, Op::Move(_) | Op::Constant(_) | Op::Literal(_) | Op::Size(_) | Op::Iota);
            if !is_free && !self.varying.contains(&value) {
                constants.insert(value);
            } else if inside.insert(value) && graph[value].op != Op::Placeholder {
                pending.extend(&graph[value].inputs);
            }
        }
        (inside, constants)
    }

    /// Whether `value` is a matmul of a varying matrix by one that all iterations share.
    pub(super) fn has_weight(&self, graph: &Graph, value: Value) -> bool {
        let Node { op, inputs, shape, .. } = &graph[value];
        *op == Op::Matmul && shape.len() == 2 && self.varying.contains(&inputs[0]) && !self.varying.contains(&inputs[1])
    }
}

/// Those of `values` that depend on a stand-in for a gradient, and so have no value in the forward loop.
fn in_backward_functions(graph: &Graph, values: &BTreeSet<Value>) -> BTreeSet<Value> {
    let mut found = BTreeSet::new();
    for &value in values {
        let Node { op, inputs, .. } = &graph[value];
        let passes_it_on = |input: &Value| found.contains(input) && *op != Op::Pullback;
        if *op == Op::Cotangent || inputs.iter().any(passes_it_on) {
            found.insert(value);
        }
    }
    found
}

fn add_storage(body: &mut Graph, role: Role, like: &Node, is_element: bool) -> usize {
    let shape = [&[Size::ONE][..usize::from(is_element)], &like.shape].concat();
    body.add_storage(Storage::new(format!("part{}", body.storages.len()), role, shape, like.dtype))
}
