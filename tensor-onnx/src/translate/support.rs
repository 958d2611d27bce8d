//! Lists all that keeps a model from being translated.

use super::literals::unfit;
use super::signatures::Signatures;
use super::types::NAMING;
use crate::graph::{Attribute, Node};
use crate::operands::{is_static, reads_values};
use crate::{Element, Model};
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

const OPSETS: RangeInclusive<i64> = 9..=29;

/// These attributes concern only types that are not held, or the draws of another generator.
const WITHOUT_EFFECT: [&str; 6] = ["precision", "round_mode", "saturate", "seed", "softmax_precision", "stash_type"];

pub fn unsupported(model: &Model, signatures: &Signatures, types: &HashMap<&str, Element>) -> Vec<String> {
    let mut lines = Vec::new();
    for input in &model.graph.inputs {
        match input.element {
            Some(element) if element.bits() > 0 => {}
            other => {
                lines.push(format!("the input `{}`: it holds {}", input.name, other.map_or("no tensor", Element::name)))
            }
        }
    }
    for output in &model.graph.outputs {
        let why = unfit_value(model, types, output, false).filter(|_| model.literals.contains_key(output));
        lines.extend(why.map(|why| format!("an output: {why}")));
    }
    // A caller may pass an integer or a `bool` that the build knows, so only these values are known to vary.
    let floats = model.graph.inputs.iter().filter(|input| input.element.is_some_and(Element::is_float));
    let mut varying: HashSet<&str> =
        floats.map(|input| &*input.name).chain(model.weights.iter().map(|weight| &*weight.name)).collect();
    for node in model.graph.all_nodes() {
        let varies = |position: &usize| varying.contains(&*node.inputs[*position]);
        let positions = || 0..node.inputs.len();
        let why = unknown(node, signatures).or_else(|| {
            let inputs = positions().map(|position| (&node.inputs[position], is_static(node, position)));
            let others = node.outputs.iter().chain(node.constants()).map(|name| (name, false));
            let wrong = inputs.chain(others).find_map(|(name, is_static)| unfit_value(model, types, name, is_static));
            let dynamic = positions().filter(varies).find(|&position| is_static(node, position));
            wrong.or(dynamic
                .map(|at| format!("`{}` sets a shape or an option, but depends on a tensor's values", node.inputs[at])))
        });
        if let Some(why) = why {
            let name = Some(&node.name).filter(|name| !name.is_empty()).unwrap_or(&node.outputs[0]);
            let domain = if node.domain.is_empty() { String::new() } else { format!("{}.", node.domain) };
            lines.push(format!("node `{name}`, {domain}{} of opset {}: {why}", node.operator, node.opset));
        } else if positions().filter(varies).any(|position| reads_values(node, position))
            && node.subgraphs().next().is_none()
            && !node.operator.starts_with("Sequence")
        {
            varying.extend(node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
        }
    }
    lines
}

/// Says why the library has no operator for the node.
fn unknown(node: &Node, signatures: &Signatures) -> Option<String> {
    let Some(signature) = signatures.of(node) else {
        return Some(String::from(match (&*node.domain, &*node.operator) {
            ("", "NonZero" | "Unique" | "Compress" | "NonMaxSuppression") => {
                "the shape of its result depends on values; export the model without this step, and do it on the host"
            }
            ("", "Constant") => "its value is a string or a sparse tensor",
            ("", _) => "this operator is not supported",
            ("com.microsoft" | "com.microsoft.nchwc", _) => {
                "it is one of ONNX Runtime's own operators; use the file from before ONNX Runtime optimised it"
            }
            _ => "the file has no function that defines this operator",
        }));
    };
    // Before opset 9 these had their present meaning already.
    let is_unchanged = (node.opset >= 7 && node.operator != "Scan") || (node.opset >= 1 && node.operator == "Not");
    if node.opset > *OPSETS.end() || !(OPSETS.contains(&node.opset) || is_unchanged) {
        return Some(format!(
            "opsets 9 to {} are supported; convert the file with `onnx.version_converter`",
            OPSETS.end()
        ));
    }
    if node.outputs.len() > 1 && !signature.gives_several {
        return Some(format!("it has {} outputs, and the operator only one", node.outputs.len()));
    }
    let is_known = |name: &str| signature.takes(name) || WITHOUT_EFFECT.contains(&name) || NAMING.contains(&name);
    let (name, _) =
        node.attributes.iter().find(|(name, value)| !is_known(name) || matches!(value, Attribute::Other))?;
    Some(format!("its attribute `{name}` is not supported"))
}

/// Says why the language cannot hold the value `name`. A setting beyond 32 bits only means "to the end".
fn unfit_value(model: &Model, types: &HashMap<&str, Element>, name: &str, is_static: bool) -> Option<String> {
    if let Some(element @ Element::Other(_)) = types.get(name) {
        return Some(format!("`{name}` holds {}", element.name()));
    }
    let number = unfit(model.literals.get(name).filter(|_| !is_static)?)?;
    Some(format!("`{name}` holds {number}, which does not fit the 32 bits that integers have here"))
}
