//! Infers each value's element type. The language holds most integers as `i32`, so a cast, a rounding or an overflow must
//! be told what the file meant.

use crate::graph::{Graph, Node};
use crate::{Element, Model};
use Element::{Bool, Float, Int32, Int64, Uint8};
use std::collections::HashMap;

type Types<'a> = HashMap<&'a str, Element>;

/// The attributes that name the type of a node's output.
pub const NAMING: [&str; 4] = ["to", "dtype", "output_dtype", "output_datatype"];

/// A sequence has the type of its tensors.
pub fn infer<'a>(model: &'a Model) -> Types<'a> {
    let inputs = model.graph.inputs.iter().map(|input| (&*input.name, input.element.unwrap_or(Float)));
    let weights = model.weights.iter().map(|weight| (&*weight.name, weight.tensor.element));
    let mut types =
        model.literals.iter().map(|(name, literal)| (&**name, literal.element)).chain(weights).chain(inputs).collect();
    walk(&model.graph, &mut types);
    types
}

fn walk<'a>(graph: &'a Graph, types: &mut Types<'a>) {
    for node in &graph.nodes {
        for inner in node.subgraphs() {
            for (position, input) in inner.inputs.iter().enumerate() {
                let counted = [Int64, Bool].get(position).filter(|_| node.operator == "Loop").copied();
                let given = node.input(position).and_then(|name| types.get(name)).copied();
                types.insert(&input.name, counted.or(given).unwrap_or(Float));
            }
            walk(inner, types);
        }
        for (position, output) in node.outputs.iter().enumerate().filter(|(_, output)| !output.is_empty()) {
            types.insert(output, of_output(node, position, types).unwrap_or(Float));
        }
    }
}

fn of_output(node: &Node, position: usize, types: &Types) -> Option<Element> {
    let input = |position: usize| types.get(node.input(position)?).copied();
    if let Some(code) = NAMING.iter().find_map(|name| node.integer(name)).filter(|&code| code != 0) {
        return Some(Element::of_code(code));
    }
    if let Some(inner) = node.subgraphs().next() {
        return types.get(&**inner.outputs.get(position + usize::from(node.operator == "Loop"))?).copied();
    }
    match (node.standard(), position) {
        ("Shape" | "Size" | "ArgMax" | "ArgMin" | "SequenceLength", _) | ("TopK" | "MaxPool", 1) => Some(Int64),
        ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsInf" | "IsNaN", _) | ("Dropout", 1) => {
            Some(Bool)
        }
        ("MatMulInteger" | "ConvInteger", _) => Some(Int32),
        ("DynamicQuantizeLinear", 0 | 2) => Some(Uint8),
        ("QuantizeLinear", _) => input(2).or(Some(Uint8)),
        ("QLinearConv" | "QLinearMatMul", _) => input(7),
        ("Where" | "CastLike" | "DequantizeLinear" | "SequenceInsert", _) => input(1),
        ("OneHot", _) => input(2),
        ("ConstantOfShape", _) => types.get(&**node.constants().next()?).copied(),
        ("BlackmanWindow" | "HammingWindow" | "HannWindow", _) => None,
        _ => input(0),
    }
}

/// Whether the node's result may leave the range of its type, which is narrower than what holds it.
pub fn wraps_around(node: &Node, element: Element) -> bool {
    let may_leave =
        ["Abs", "Add", "BitShift", "BitwiseNot", "Div", "Mul", "Neg", "Pow", "Sub"].contains(&node.standard());
    may_leave && matches!(element, Element::Int8 | Element::Int16 | Element::Uint16)
}
