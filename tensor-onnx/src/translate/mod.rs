//! Prints a model in the language: a struct of its weights, and a `forward` with one statement for each node.
//!
//! Whatever the file names is printed either as a string literal or as an identifier that `names` has made.

mod fields;
mod literals;
mod names;
mod signatures;
mod support;
mod types;

pub use signatures::{LIBRARY, operators};

use crate::graph::{Attribute, Dimension, Graph, Input, Node};
use crate::operands::is_static;
use crate::{Element, Model, Result};
use literals::{float, list};
use names::Names;
use signatures::Signatures;
use std::collections::HashMap;

/// An error lists at most so many nodes.
const MAX_LISTED: usize = 200;

impl Model<'_> {
    /// The struct `name` and its `impl`, or else a list of all that is not supported.
    pub fn source(&self, name: &str) -> Result<String> {
        let (signatures, types) = (Signatures::default(), types::infer(self));
        let mut unsupported = support::unsupported(self, &signatures, &types);
        if !unsupported.is_empty() {
            let count = unsupported.len();
            unsupported.truncate(MAX_LISTED);
            unsupported.extend((count > MAX_LISTED).then(|| format!("and {} more", count - MAX_LISTED)));
            return Err(format!("it has what is not supported:\n  {}", unsupported.join("\n  ")));
        }
        let mut printer =
            Printer { model: self, signatures, types, values: HashMap::new(), variables: Names::default() };
        let (mut names, mut fields) = (Names::default(), String::new());
        for weight in &self.weights {
            let field = names.fresh(&weight.name);
            fields += &indented(&fields::declaration(weight, &field));
            printer.values.insert(&weight.name, format!("self.{field}"));
        }
        let mut attributes = format!("#[onnx_graph({:?})]\n", self.fingerprint);
        attributes.extend(self.cut_off.iter().map(|name| format!("#[ignore_keys({name:?})]\n")));
        let shapes = list(self.graph.inputs.iter().map(|input| shape(input, |_| "None".into())));
        let input_shape = indented(&format!("fn input_shape(input: usize) -> _ {{\n    {shapes}[input]\n}}"));
        let forward = indented(&printer.forward());
        Ok(format!("{attributes}pub struct {name} {{\n{fields}}}\n\nimpl {name} {{\n{input_shape}\n{forward}}}\n"))
    }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

struct Printer<'a> {
    model: &'a Model<'a>,
    signatures: Signatures,
    types: HashMap<&'a str, Element>,
    /// The expression for each weight, input and node's output.
    values: HashMap<&'a str, String>,
    variables: Names,
}

impl<'a> Printer<'a> {
    fn forward(&mut self) -> String {
        let graph = &self.model.graph;
        let inputs: Vec<String> = graph.inputs.iter().map(|input| self.define(&input.name)).collect();
        let parameters: String = inputs.iter().map(|input| format!(", #[default(None)] {input}: _")).collect();
        let (inputs, declared) = (list(inputs), list(graph.inputs.iter().map(declared)));
        let mut body = format!("let {inputs} = onnx::inputs({inputs}, {declared});\n");
        body += &self.statements(graph);
        let outputs: Vec<String> = graph.outputs.iter().map(|output| self.value(output, false)).collect();
        body += &if let [only] = &outputs[..] { only.clone() } else { format!("({})", outputs.join(", ")) };
        format!("fn forward(&self{parameters}) -> _ {{\n{}}}", indented(&body))
    }

    fn define(&mut self, name: &'a str) -> String {
        if name.is_empty() {
            return "_".into();
        }
        let variable = self.variables.fresh(name);
        self.values.insert(name, variable.clone());
        variable
    }

    fn value(&self, name: &str, is_static: bool) -> String {
        match self.model.literals.get(name) {
            Some(literal) if is_static => literals::setting(literal),
            Some(literal) => literals::tensor(literal),
            None => self.values.get(name).map_or("None", String::as_str).into(),
        }
    }

    fn statements(&mut self, graph: &'a Graph) -> String {
        graph.nodes.iter().map(|node| self.statement(node)).collect()
    }

    fn statement(&mut self, node: &'a Node) -> String {
        let signature = self.signatures.of(node).expect("each node is supported");
        let given = node.inputs.iter().rposition(|input| !input.is_empty()).map_or(0, |last| last + 1);
        let mut arguments = Vec::from_iter((0..given).map(|at| self.value(&node.inputs[at], is_static(node, at))));
        if signature.takes("inputs") {
            arguments = vec![list(arguments)];
        }
        for (name, attribute) in node.attributes.iter().filter(|(name, _)| signature.takes(name)) {
            arguments.push(format!("{name} = {}", self.attribute(attribute)));
        }
        let element = self.types.get(&*node.outputs[0]).copied().unwrap_or(Element::Float);
        let outputs = node.outputs.len().to_string();
        let context =
            [("opset", node.opset.to_string()), ("outputs", outputs), ("element_type", literals::type_name(element))];
        arguments.extend(
            context.iter().filter(|(name, _)| signature.takes(name)).map(|(name, value)| format!("{name} = {value}")),
        );

        let mut call = format!("onnx::{}({})", node.operator, arguments.join(", "));
        if types::wraps_around(node, element) {
            call = format!("onnx::Cast({call}, element_type = {})", literals::type_name(element));
        }
        let outputs: Vec<String> = node.outputs.iter().map(|output| self.define(output)).collect();
        let pattern =
            if signature.gives_several { format!("[{}, ..]", outputs.join(", ")) } else { outputs[0].clone() };
        format!("let {pattern} = {call};\n")
    }

    fn attribute(&mut self, attribute: &'a Attribute) -> String {
        match attribute {
            Attribute::Float(number) => float(*number),
            Attribute::Integer(number) => literals::integer(*number as f64),
            Attribute::Text(text) => format!("{text:?}"),
            Attribute::Floats(all) => list(all.iter().copied().map(float)),
            Attribute::Integers(all) => list(all.iter().map(|&number| literals::integer(number as f64))),
            Attribute::Texts(all) => list(all.iter().map(|text| format!("{text:?}"))),
            Attribute::Constant(name) => self.value(name, false),
            Attribute::Graph(graph) => {
                let inputs = list(Vec::from_iter(graph.inputs.iter().map(|input| self.define(&input.name))));
                let body = self.statements(graph) + &list(graph.outputs.iter().map(|output| self.value(output, false)));
                format!("|{inputs}| {{\n{}}}", indented(&body))
            }
            Attribute::Tensor(_) | Attribute::Reference(_) | Attribute::Other => {
                unreachable!("it is flat and supported")
            }
        }
    }
}

/// An input's name, type and shape, as `onnx::inputs` takes them.
fn declared(input: &Input) -> String {
    let element = literals::type_name(input.element.expect("each input is supported"));
    format!("({:?}, {element}, {})", input.name, shape(input, |name| format!("{name:?}")))
}

fn shape(input: &Input, symbolic: fn(&str) -> String) -> String {
    let size = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => literals::integer(*size as f64),
        Dimension::Symbolic(name) => symbolic(name),
    };
    input.shape.as_ref().map_or("None".into(), |shape| list(shape.iter().map(size)))
}
