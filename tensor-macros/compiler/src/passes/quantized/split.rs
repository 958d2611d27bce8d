//! Replaces each quantised weight's storage with one for each of its tables, and each load of it with their decoding.

use crate::HashMap;
use crate::graph::layout::constant_shape;
use crate::graph::{DType, Graph, Layout, Node, Op, Storage, Value, Window};
use crate::passes::loops::renumbered;
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::{Lines, Quantization};

/// Gives `None` if the graph has no such weight. A weight's tables come after all other storages, in order.
pub(in crate::passes) fn split_weights(old: &Graph) -> Option<Graph> {
    let (mut storages, mut tables_of) = (old.storages.clone(), HashMap::default());
    for (number, whole) in old.storages.iter().enumerate() {
        let Layout::Quantized(quantization) = whole.layout else { continue };
        let (geometry, first) = (quantization.geometry(&constant_shape(&whole.shape)), storages.len());
        storages.extend(quantization.tables(geometry).map(|table| Storage {
            name: format!("{}.{}", whole.name, table.name),
            shape: sizes(&[geometry.lines, table.columns]),
            dtype: table.dtype,
            layout: Layout::Weight(0),
            offset: whole.offset + table.offset,
            ..whole.clone()
        }));
        (storages[number].shape, storages[number].layout) = (vec![Size::ZERO], Layout::RowMajor);
        tables_of.insert(number, (quantization, first..storages.len()));
    }
    if tables_of.is_empty() {
        return None;
    }
    let weight = |value: Value| if let Op::Load(storage) = old[value].op { tables_of.get(&storage) } else { None };
    Some(old.rebuild_over(storages, |graph, node, value| {
        if let Some((quantization, tables)) = weight(value) {
            let tables: Vec<Value> = tables.clone().map(|table| graph.load(table)).collect();
            return decoded(graph, *quantization, &tables, &node.shape);
        }
        let Op::Scan(scan) = &node.op else { return graph.push(node) };
        // A loop takes a weight's tables in place of the weight, and decodes them itself.
        let (mut body, mut given) = (scan.body.clone(), Vec::new());
        for position in scan.constant_storages() {
            if let Some((quantization, tables)) = weight(old[value].inputs[position]) {
                body.storages[position].layout = Layout::Quantized(*quantization);
                given.extend(tables.clone().map(|table| graph.load(table)));
            }
        }
        let Some(body) = split_weights(&body) else { return graph.push(node) };
        let (scan, inputs) = renumbered(&body, scan, &node.inputs, &given);
        graph.tuple(Op::Scan(Rc::new(scan)), inputs)
    }))
}

/// The weight in its own `shape`.
fn decoded(graph: &mut Graph, quantization: Quantization, tables: &[Value], shape: &[Size]) -> Value {
    let geometry = quantization.geometry(&constant_shape(shape));
    let (lines, taps, op) = (geometry.lines, geometry.taps, Op::Dequantize(quantization));
    let stored =
        graph.push(Node { op, inputs: tables.into(), shape: sizes(&[lines, geometry.codes]), dtype: DType::F32 });
    let padded = graph.reshape(stored, &sizes(&[lines, taps, geometry.codes / taps]));
    let exact = graph.slice(padded, Window::new(2, Size::ZERO, 1), &((geometry.length / taps) as i64).into());
    let ordered = graph.permute(exact, if quantization.lines == Lines::First { &[2, 1, 0] } else { &[0, 2, 1] });
    graph.reshape(ordered, shape)
}

fn sizes(numbers: &[usize]) -> Vec<Size> {
    numbers.iter().map(|&number| (number as i64).into()).collect()
}
