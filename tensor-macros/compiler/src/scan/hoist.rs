//! Moves work on weights out of a loop that is being built. A turn is short, and would read each weight for few rows.

use super::OpenScan;
use crate::HashMap;
use crate::graph::{Graph, MAX_RANK, Movement, Node, Op, Value};
use crate::layout::PANEL;
use crate::size::Size;
use crate::strides::is_packed;
use std::collections::BTreeSet;

/// A product is made for all turns at once only if its results are at most so many times its inputs, since all are kept.
const MOST_GROWTH: i64 = 16;
/// With so few rows, a product reads a matrix as quickly in any order. It is the kernels' `thin::MAX_ROWS`, which
/// this crate cannot name; a difference would cost only speed.
const THIN_ROWS: i64 = 4;

/// For each varying value, all its turns, unless only the loop can compute them.
type Wholes = HashMap<Value, Option<Value>>;

impl OpenScan {
    /// Rewrites the body, and gives its new `results`. A product with a weight that depends on no carry becomes one for
    /// all turns, before the loop. The weight of any other is put in panels there.
    pub(super) fn hoist(&mut self, graph: &mut Graph, results: &[Value]) -> Vec<Value> {
        let line = graph.line;
        let mut wholes: Wholes = self.sequences.iter().map(|&(element, whole)| (element, Some(whole))).collect();
        let mut replaced: HashMap<Value, Value> = HashMap::default();
        let inside = self.divide(graph, results).0;
        // These only carry a gradient, and are never computed.
        let stand_ins =
            inside.iter().filter(|&&value| graph[value].op == Op::Surrogate).map(|&value| graph[value].inputs[1]);
        let stand_ins: BTreeSet<Value> = stand_ins.collect();
        for value in &inside & &self.varying {
            graph.line = graph.line_of(value);
            let mut node = graph[value].clone();
            node.inputs.iter_mut().for_each(|input| *input = replaced.get(input).copied().unwrap_or(*input));
            if self.has_weight(graph, value) && !stand_ins.contains(&value) {
                let [depth, columns] = [0, 1].map(|axis| graph[node.inputs[1]].shape[axis].bound());
                if columns <= MOST_GROWTH * depth
                    && let Some(whole) = self.for_all_turns(graph, value, &mut wholes)
                {
                    replaced.insert(value, self.element(graph, whole));
                    continue;
                }
                if node.shape[0].bound() > THIN_ROWS {
                    node.inputs[1] = in_panels(graph, node.inputs[1]);
                }
            }
            if node != graph[value] {
                replaced.insert(value, graph.push(node));
            }
        }
        graph.line = line;
        results.iter().map(|result| replaced.get(result).copied().unwrap_or(*result)).collect()
    }

    /// `value` of each turn, stacked, if it depends on no carry and its operations work on stacks.
    fn for_all_turns(&self, graph: &mut Graph, value: Value, wholes: &mut Wholes) -> Option<Value> {
        // In order, and not by recursion, since a chain may be long.
        for &own in self.varying.range(..=value) {
            if !wholes.contains_key(&own) {
                let whole = self.stacked(graph, own, wholes);
                wholes.insert(own, whole);
            }
        }
        wholes[&value]
    }

    fn stacked(&self, graph: &mut Graph, value: Value, wholes: &Wholes) -> Option<Value> {
        let node = graph[value].clone();
        let with_turns = |shape: &[Size]| [std::slice::from_ref(&self.length), shape].concat();
        let shape = with_turns(&node.shape);
        if shape.len() > MAX_RANK || node.inputs.iter().any(|input| wholes.get(input) == Some(&None)) {
            return None;
        }
        graph.line = graph.line_of(value);
        let op = match &node.op {
            Op::Apply(_) | Op::Move(Movement::Reshape | Movement::Expand) => node.op.clone(),
            Op::Move(Movement::Permute(order)) => {
                Op::Move(Movement::Permute([0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect()))
            }
            Op::Matmul if self.has_weight(graph, value) => {
                let (lhs, rhs) = (wholes[&node.inputs[0]]?, node.inputs[1]);
                let rows = graph.reshape(lhs, &[&self.length * &node.shape[0], graph[rhs].shape[0].clone()]);
                let product = graph.product(rows, rhs);
                return Some(graph.reshape(product, &shape));
            }
            _ => return None,
        };
        let whole = |&input: &Value| {
            wholes
                .get(&input)
                .copied()
                .flatten()
                .unwrap_or_else(|| graph.expand(input, &with_turns(&graph[input].shape)))
        };
        let inputs = node.inputs.iter().map(whole).collect();
        Some(graph.push(Node { op, inputs, shape, dtype: node.dtype }))
    }
}

/// `matrix`, as a view of a copy if each product would otherwise make one.
fn in_panels(graph: &mut Graph, matrix: Value) -> Value {
    let shape = graph[matrix].shape.clone();
    if is_packed(graph, matrix) || !shape[1].remainder(&PANEL.into()).is(0) {
        return matrix;
    }
    let cut = graph.reshape(matrix, &[shape[0].clone(), shape[1].quotient(&PANEL.into()), PANEL.into()]);
    let panels = graph.permute(cut, &[1, 0, 2]);
    let copy = graph.copy(panels);
    let restored = graph.permute(copy, &[1, 0, 2]);
    graph.reshape(restored, &shape)
}
