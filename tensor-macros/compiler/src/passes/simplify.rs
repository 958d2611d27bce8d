//! Constant folding, algebraic simplification, common subexpression elimination (CSE) and dead code elimination (DCE).
//!
//! No rewrite changes what happens to an infinity or a NaN, so `x * 0` stays.

use crate::HashMap;
use crate::graph::Function::{self, *};
use crate::graph::number::rounded;
use crate::graph::{DType, Graph, Identity, Movement, Node, Op, Value, broadcast_shapes};
use crate::size::Size;

pub(super) fn simplify(graph: &Graph) -> Graph {
    let mut known = HashMap::default();
    let mut simple = graph.rebuild(|graph, node| Simplifier { graph, known: &mut known }.add(node));
    let writes = std::mem::take(&mut simple.writes);
    simple.writes = writes.into_iter().filter(|&(storage, value)| simple[value].op != Op::Load(storage)).collect();
    simple.rebuild(Graph::push)
}

struct Simplifier<'a> {
    graph: &'a mut Graph,
    /// Each node so far, with the identity of its marks.
    known: &'a mut HashMap<(Node, Identity), Value>,
}

impl Simplifier<'_> {
    fn add(&mut self, node: Node) -> Value {
        let simpler = match &node.op {
            Op::Move(movement) => self.simplify_movement(movement, &node),
            Op::Apply(function) => {
                self.simplify_application(*function, &node).or_else(|| self.apply_before_expanding(&node))
            }
            Op::Copy if self.as_constant(node.inputs[0]).is_some() => Some(node.inputs[0]),
            _ => None,
        };
        simpler.unwrap_or_else(|| {
            let identity = self.graph.provenance.marks.identity(&node.op);
            let known = self.known.entry((node, identity));
            let value = *known.or_insert_with_key(|(node, _)| self.graph.push(node.clone()));
            self.graph.merge_marks_into(value);
            value
        })
    }

    fn simplify_movement(&mut self, movement: &Movement, node: &Node) -> Option<Value> {
        let input = &self.graph[node.inputs[0]];
        let (op, inputs) = match (movement, &input.op) {
            (Movement::Permute(order), _) if order.is_sorted() => return Some(node.inputs[0]),
            (Movement::Reshape | Movement::Expand, _) if input.shape == node.shape => return Some(node.inputs[0]),
            (Movement::Flip(axis), _) if node.shape[*axis].is(1) => return Some(node.inputs[0]),
            (Movement::Permute(order), Op::Move(Movement::Expand)) => {
                let small = input.inputs[0];
                let shape = order.iter().map(|&axis| self.graph[small].shape[axis].clone()).collect();
                (Op::Move(Movement::Expand), vec![self.add(Node { inputs: vec![small], shape, ..node.clone() })])
            }
            (_, Op::Constant(_))
            | (Movement::Reshape, Op::Move(Movement::Reshape))
            | (Movement::Expand, Op::Move(Movement::Expand)) => (input.op.clone(), input.inputs.clone()),
            (Movement::Permute(outer), Op::Move(Movement::Permute(inner))) => {
                (Op::Move(Movement::Permute(outer.iter().map(|&axis| inner[axis]).collect())), input.inputs.clone())
            }
            _ => return None,
        };
        Some(self.add(Node { op, inputs, ..node.clone() }))
    }

    fn simplify_application(&mut self, function: Function, node: &Node) -> Option<Value> {
        let constants: Vec<Option<f64>> = node.inputs.iter().map(|&input| self.as_constant(input)).collect();
        if let Some(numbers) = constants.iter().copied().collect::<Option<Vec<f64>>>() {
            let folded = rounded(function.evaluate(&numbers, node.dtype), node.dtype);
            return Some(self.constant(folded, &node.shape, node.dtype));
        }
        let (x, last) = (node.inputs[0], node.inputs[node.inputs.len() - 1]);
        Some(match (function, &constants[..]) {
            (Add | Sub, [_, Some(0.0)]) | (Mul | Div, [_, Some(1.0)]) => x,
            (Add, [Some(0.0), _]) | (Mul, [Some(1.0), _]) => last,
            (Select, [Some(condition), ..]) => node.inputs[if *condition != 0.0 { 1 } else { 2 }],
            (Neg | Not | Reinterpret, _) if self.graph[x].op == node.op => self.graph[x].inputs[0],
            (Pow, [_, Some(exponent)]) => self.power(x, *exponent)?,
            _ => return None,
        })
    }

    /// Small whole and half exponents need no general `pow`.
    fn power(&mut self, x: Value, exponent: f64) -> Option<Value> {
        let Node { shape, dtype, .. } = self.graph[x].clone();
        let (function, inputs) = match exponent {
            0.0 => return Some(self.constant(1.0, &shape, dtype)),
            1.0 => return Some(x),
            0.5 => (Sqrt, vec![x]),
            -0.5 | -1.0 | -2.0 => (Div, vec![self.constant(1.0, &shape, dtype), self.power(x, -exponent)?]),
            2.0 | 3.0 | 4.0 => (Mul, vec![self.power(x, exponent - 1.0)?, x]),
            _ => return None,
        };
        Some(self.add(Node { op: Op::Apply(function), inputs, shape, dtype }))
    }

    /// When every input is repeated along an axis, computes once and repeats the result.
    fn apply_before_expanding(&mut self, node: &Node) -> Option<Value> {
        let mut sources = Vec::new();
        for &input in &node.inputs {
            match self.graph[input].op {
                Op::Move(Movement::Expand) => sources.push(&self.graph[self.graph[input].inputs[0]].shape[..]),
                Op::Constant(_) => {}
                _ => return None,
            }
        }
        let shape = broadcast_shapes(&sources).ok().filter(|shape| *shape != node.shape)?;
        let inputs =
            node.inputs.iter().map(|&input| self.add(Node { shape: shape.clone(), ..self.graph[input].clone() }));
        let small = Node { op: node.op.clone(), inputs: inputs.collect(), shape, dtype: node.dtype };
        let inputs = vec![self.add(small)];
        Some(self.add(Node { op: Op::Move(Movement::Expand), inputs, ..node.clone() }))
    }

    /// A constant, rounded as a kernel would hold it, so that folding gives what the kernel would.
    fn as_constant(&self, value: Value) -> Option<f64> {
        if let Op::Constant(number) = self.graph[value].op {
            Some(rounded(number.get(), self.graph[value].dtype))
        } else {
            None
        }
    }

    fn constant(&mut self, number: f64, shape: &[Size], dtype: DType) -> Value {
        self.add(Node { op: Op::Constant(number.into()), inputs: Vec::new(), shape: shape.to_vec(), dtype })
    }
}
