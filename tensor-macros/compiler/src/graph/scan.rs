//! Loops over a bounded length. A body is first built in the enclosing graph, from placeholders.
//! Whatever depends on those then moves to a graph of its own, and the rest stays outside the loop.

use super::hoist::has_weight;
use super::{ARENA, DType, Graph, Node, Op, Role, Storage, Value};
use crate::HashMap;
use crate::layout::Layout;
use crate::size::Size;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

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

/// A loop whose body is being built.
pub struct OpenScan {
    /// No earlier node depends on the placeholders.
    first: usize,
    pub(super) length: Size,
    is_reversed: bool,
    /// Each placeholder, and the value that it starts from or is a part of.
    carries: Vec<(Value, Value)>,
    pub(super) sequences: Vec<(Value, Value)>,
}

impl OpenScan {
    pub fn new(graph: &Graph, length: Size, is_reversed: bool) -> OpenScan {
        OpenScan { first: graph.node_count(), length, is_reversed, carries: Vec::new(), sequences: Vec::new() }
    }

    /// What the last turn left, or at first `initial`.
    pub fn carry(&mut self, graph: &mut Graph, initial: Value) -> Value {
        let placeholder = graph.push(Node { op: Op::Placeholder, inputs: Vec::new(), ..graph[initial].clone() });
        self.carries.push((placeholder, initial));
        placeholder
    }

    /// This turn's element of `whole`, whose first axis has the loop's length.
    pub fn element(&mut self, graph: &mut Graph, whole: Value) -> Value {
        let (shape, dtype) = (graph[whole].shape[1..].to_vec(), graph[whole].dtype);
        let placeholder = graph.push(Node { op: Op::Placeholder, inputs: vec![whole], shape, dtype });
        self.sequences.push((placeholder, whole));
        placeholder
    }

    /// `next` has the shape and type of each carry. Gives the last carries, then each of `stacked` for all turns.
    pub fn finish(mut self, graph: &mut Graph, next: &[Value], stacked: &[Value]) -> Vec<Value> {
        let results = self.hoist(graph, &[next, stacked].concat());
        let (next, stacked) = results.split_at(next.len());
        let (stacked, sources) = self.distinct(graph, stacked);
        let results = [next, &stacked].concat();
        let before: Vec<Value> = self.carries.iter().map(|carry| carry.0).collect();
        let ((inside, constants), varying) =
            (self.divide(graph, &[&results[..], &before].concat()), self.varying(graph));
        let products: Vec<Value> = inside.iter().copied().filter(|&value| has_weight(graph, value, &varying)).collect();
        let stacks = [&stacked[..], &products, &before].concat();
        self.sequences.retain(|sequence| inside.contains(&sequence.0));

        let (mut body, mut moved) = (Graph::default(), HashMap::default());
        body.line = graph.line;
        let carries = self.carries.iter().map(|carry| (carry.0, Role::State, false));
        let sequences = self.sequences.iter().map(|sequence| (sequence.0, Role::Input, true));
        for (value, role, is_element) in
            carries.chain(sequences).chain(constants.iter().map(|&value| (value, Role::Input, false)))
        {
            let storage = add_storage(&mut body, role, &graph[value], is_element);
            let loaded = body.load(storage);
            moved.insert(value, body.reshape(loaded, &graph[value].shape));
        }
        for &value in inside.iter().filter(|&&value| graph[value].op != Op::Placeholder) {
            body.line = graph.line_of(value);
            let inputs = graph[value].inputs.iter().map(|input| moved[input]).collect();
            moved.insert(value, body.push(Node { inputs, ..graph[value].clone() }));
        }
        body.writes = next.iter().map(|value| moved[value]).enumerate().collect();
        for value in &stacks {
            let storage = add_storage(&mut body, Role::Output, &graph[*value], true);
            let element = body.reshape(moved[value], &body.storages[storage].shape.clone());
            body.writes.push((storage, element));
        }

        let given = self.carries.iter().chain(&self.sequences).map(|pair| pair.1);
        let inputs = given.chain(constants.iter().copied()).collect();
        let (carries, sequences, constants) = (self.carries.len(), self.sequences.len(), constants.len());
        let (length, products) = (self.length, products.iter().map(|product| moved[product]).collect());
        let scan =
            Rc::new(Scan { body, length, is_reversed: self.is_reversed, carries, sequences, constants, products });
        let producer = graph.producer(Op::Scan(Rc::clone(&scan)), inputs);
        let own: Vec<Value> =
            (0..carries + stacked.len()).map(|position| graph.scan_result(producer, &scan, position)).collect();
        let stacks = sources.into_iter().map(|source| source.map_or_else(|whole| whole, |stack| own[carries + stack]));
        own[..carries].iter().copied().chain(stacks).collect()
    }

    /// Those of `stacked` that the loop must write. For each of all, its place among those, or the sequence that it repeats.
    fn distinct(&self, graph: &Graph, stacked: &[Value]) -> (Vec<Value>, Vec<Result<usize, Value>>) {
        let view = |value: Value| (graph.viewed(value, Size::point(&graph[value].shape)), &graph[value].shape);
        let mut distinct = Vec::new();
        let mut source = |&value: &Value| {
            if let Some(sequence) = self.sequences.iter().find(|sequence| view(sequence.0) == view(value)) {
                return Err(sequence.1);
            }
            Ok(distinct.iter().position(|&known| view(known) == view(value)).unwrap_or_else(|| {
                distinct.push(value);
                distinct.len() - 1
            }))
        };
        let sources = stacked.iter().map(&mut source).collect();
        (distinct, sources)
    }

    /// The values that differ from turn to turn.
    pub(super) fn varying(&self, graph: &Graph) -> BTreeSet<Value> {
        let mut varying: BTreeSet<Value> = self.carries.iter().chain(&self.sequences).map(|pair| pair.0).collect();
        for value in (self.first..graph.node_count()).map(Value) {
            if graph[value].inputs.iter().any(|input| varying.contains(input)) {
                varying.insert(value);
            }
        }
        varying
    }

    /// The nodes that `results` need inside the loop, and the values that those read from outside it.
    /// Views and constants go inside, where they cost nothing.
    pub(super) fn divide(&self, graph: &Graph, results: &[Value]) -> (BTreeSet<Value>, BTreeSet<Value>) {
        let varying = self.varying(graph);
        let (mut inside, mut constants, mut pending) = (BTreeSet::new(), BTreeSet::new(), results.to_vec());
        while let Some(value) = pending.pop() {
            let is_free = matches!(graph[value].op, Op::Move(_) | Op::Constant(_) | Op::Size(_) | Op::Iota);
            if !is_free && !varying.contains(&value) {
                constants.insert(value);
            } else if inside.insert(value) && graph[value].op != Op::Placeholder {
                pending.extend(&graph[value].inputs);
            }
        }
        (inside, constants)
    }
}

fn add_storage(body: &mut Graph, role: Role, like: &Node, is_element: bool) -> usize {
    let shape = [&[Size::ONE][..usize::from(is_element)], &like.shape].concat();
    let name = format!("part{}", body.storages.len());
    body.storages.push(Storage {
        name,
        role,
        shape,
        dtype: like.dtype,
        layout: Layout::RowMajor,
        buffer: ARENA,
        offset: 0,
    });
    body.storages.len() - 1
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
