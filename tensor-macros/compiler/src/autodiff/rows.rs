//! Reads the gradient of a table whose rows are only looked up, and writes those rows.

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

/// `table` with `rows` at `indices`, from which `old` was gathered.
///
/// An update may keep the old rows in whole calls, as SGD does with its buffer when it has no momentum. Such a call
/// rewrites only the first row, which stays in the cache.
pub fn with_rows(graph: &mut Graph, table: Value, mut indices: Value, [old, mut rows]: [Value; 2]) -> Value {
    while graph[rows].op == Op::Detach {
        rows = graph[rows].inputs[0];
    }
    if let (Op::Apply(Function::Select), &[changes, new, kept]) = (&graph[rows].op, &graph[rows].inputs[..])
        && kept == old
        && graph[graph.base(changes)].shape.is_empty()
    {
        let first = graph.constant_like(0.0, indices);
        indices = graph.apply(Function::Select, &[changes, indices, first]);
        let kept = graph.gather(table, indices, 0);
        rows = graph.apply(Function::Select, &[changes, new, kept]);
    }
    graph.scatter(ScatterMode::Replace, [table, indices, rows], 0)
}
