//! Moves matmuls with weights out of a loop that is being built, where one matmul serves all iterations.
//!
//! Hoisting pays on every target. It comes before autodiff, so that those matmuls' gradients leave the loop too.

use super::OpenScan;
use crate::HashMap;
use crate::graph::{Graph, Movement, Node, Op, Value};
use crate::size::Size;
use std::collections::BTreeSet;
use tensor_abi::MAX_RANK;

/// A matmul is hoisted only if its result is at most this many times as large as its input, since all results are kept.
const MOST_GROWTH: i64 = 16;

/// For each varying value, the stack of all its iterations, or `None` if only the loop can compute them.
type Wholes = HashMap<Value, Option<Value>>;

impl OpenScan {
    /// Rewrites the body, and gives its new `results`. A matmul is hoisted if it depends on no carry.
    pub(super) fn hoist(&mut self, graph: &mut Graph, results: &[Value]) -> Vec<Value> {
        let provenance = graph.provenance;
        let mut wholes: Wholes =
            self.sequences.iter().map(|sequence| (sequence.placeholder, Some(sequence.input))).collect();
        let mut replaced: HashMap<Value, Value> = HashMap::default();
        let inside = self.divide(graph, results).0;
        // The equivalent of a custom gradient is never computed, so hoisting it would gain nothing.
        let equivalents =
            inside.iter().filter(|&&value| graph[value].op == Op::CustomGradient).map(|&value| graph[value].inputs[1]);
        let equivalents: BTreeSet<Value> = equivalents.collect();
        for value in &inside & &self.varying {
            graph.provenance = graph.provenance_of(value);
            let mut node = graph[value].clone();
            node.inputs.iter_mut().for_each(|input| *input = replaced.get(input).copied().unwrap_or(*input));
            if self.has_weight(graph, value) && !equivalents.contains(&value) {
                let [k, columns] = [0, 1].map(|axis| graph[node.inputs[1]].shape[axis].bound());
                if columns <= MOST_GROWTH * k
                    && let Some(whole) = self.for_all_iterations(graph, value, &mut wholes)
                {
                    replaced.insert(value, self.element(graph, whole));
                    continue;
                }
            }
            if node != graph[value] {
                replaced.insert(value, graph.push(node));
            }
        }
        graph.provenance = provenance;
        results.iter().map(|result| replaced.get(result).copied().unwrap_or(*result)).collect()
    }

    /// `value` of each iteration, stacked, if it depends on no carry and its operations work on stacks.
    fn for_all_iterations(&self, graph: &mut Graph, value: Value, wholes: &mut Wholes) -> Option<Value> {
        // This is a loop and not a recursion, since a chain may be long.
        for &earlier in self.varying.range(..=value) {
            if !wholes.contains_key(&earlier) {
                let whole = self.stacked(graph, earlier, wholes);
                wholes.insert(earlier, whole);
            }
        }
        wholes[&value]
    }

    fn stacked(&self, graph: &mut Graph, value: Value, wholes: &Wholes) -> Option<Value> {
        let node = graph[value].clone();
        let with_iterations = |shape: &[Size]| [std::slice::from_ref(&self.length), shape].concat();
        let shape = with_iterations(&node.shape);
        if shape.len() > MAX_RANK || node.inputs.iter().any(|input| wholes.get(input) == Some(&None)) {
            return None;
        }
        graph.provenance = graph.provenance_of(value);
        let op = match &node.op {
            Op::Apply(_) | Op::Move(Movement::Reshape | Movement::Expand) => node.op.clone(),
            Op::Move(Movement::Permute(order)) => {
                Op::Move(Movement::Permute([0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect()))
            }
            Op::Matmul if self.has_weight(graph, value) => {
                let (lhs, rhs) = (wholes[&node.inputs[0]]?, node.inputs[1]);
                let rows = graph.reshape(lhs, &[&self.length * &node.shape[0], graph[rhs].shape[0].clone()]);
                let matmul = graph.batched_matmul(rows, rhs);
                return Some(graph.reshape(matmul, &shape));
            }
            _ => return None,
        };
        let whole = |&input: &Value| {
            wholes
                .get(&input)
                .copied()
                .flatten()
                .unwrap_or_else(|| graph.expand(input, &with_iterations(&graph[input].shape)))
        };
        let inputs = node.inputs.iter().map(whole).collect();
        Some(graph.push(Node { op, inputs, shape, dtype: node.dtype }))
    }
}
