//! Recognises the gradient of a table whose rows are only looked up.

use crate::graph::{Function, Graph, Op, ScatterMode, Value, Window};
use crate::size::Size;

/// For each lookup, its `[n, 1]` indices and the `[n, width]` gradients of those rows. Gives `None` if anything else
/// contributes to `gradient`.
pub fn looked_up_rows(graph: &mut Graph, gradient: Value) -> Option<Vec<[Value; 2]>> {
    let (mut pending, mut lookups) = (vec![gradient], Vec::new());
    while let Some(value) = pending.pop() {
        match (&graph[value].op, &graph[value].inputs[..]) {
            (Op::Apply(Function::Add), terms) => pending.extend(terms),
            (Op::Constant(number), _) if number.get() == 0.0 => {}
            (Op::Scatter(0, ScatterMode::Add), &[base, indices, rows]) => {
                let (_, index) = graph.viewed(indices, Size::point(&graph[indices].shape));
                if index.iter().any(|at| at.axes() > 1) {
                    return None;
                }
                pending.push(base);
                lookups.push([graph.slice(indices, Window::new(1, Size::ZERO, 1), &Size::ONE), rows]);
            }
            _ => return None,
        }
    }
    (!lookups.is_empty()).then_some(lookups)
}
