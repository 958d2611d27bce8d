//! A hash of all that the build takes from a file. Printed sources hold it, so it must stay the same in later releases.

use crate::graph::{Attribute, Graph};
use crate::weights::Literal;
use std::collections::HashMap;

pub fn of(graph: &Graph, literals: &HashMap<String, Literal>) -> String {
    let mut hash = Fnv { state: 0xcbf2_9ce4_8422_2325, literals };
    hash.graph(graph);
    format!("{:016x}", hash.state)
}

/// FNV-1a.
struct Fnv<'a> {
    state: u64,
    literals: &'a HashMap<String, Literal>,
}

impl Fnv<'_> {
    fn words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        for word in [words.len() as u64].into_iter().chain(words) {
            // The rotation brings a float's sign and exponent down, where the next products spread them.
            self.state = (self.state ^ word).wrapping_mul(0x100_0000_01b3).rotate_left(23);
        }
    }

    fn text(&mut self, text: &str) {
        self.words(text.bytes().map(u64::from));
    }

    fn value(&mut self, name: &str) {
        let Some(Literal { element, shape, numbers }) = self.literals.get(name) else { return self.text(name) };
        self.text(element.name());
        self.words(shape.iter().map(|&size| size as u64));
        self.words(numbers.iter().map(|number| number.to_bits()));
    }

    fn graph(&mut self, graph: &Graph) {
        graph.inputs.iter().for_each(|input| self.text(&input.name));
        for node in &graph.nodes {
            [&node.domain, &node.operator].into_iter().for_each(|text| self.text(text));
            self.words([node.opset as u64, node.inputs.len() as u64].into_iter());
            node.inputs.iter().chain(&node.outputs).for_each(|name| self.value(name));
            for (name, attribute) in &node.attributes {
                self.text(name);
                match attribute {
                    Attribute::Float(number) => self.words([number.to_bits().into()].into_iter()),
                    Attribute::Integer(number) => self.words([*number as u64].into_iter()),
                    Attribute::Floats(all) => self.words(all.iter().map(|number| number.to_bits().into())),
                    Attribute::Integers(all) => self.words(all.iter().map(|&number| number as u64)),
                    Attribute::Text(text) => self.text(text),
                    Attribute::Texts(texts) => texts.iter().for_each(|text| self.text(text)),
                    Attribute::Graph(inner) => self.graph(inner),
                    Attribute::Constant(name) => self.value(name),
                    Attribute::Tensor(_) | Attribute::Reference(_) | Attribute::Other => {}
                }
            }
        }
        graph.outputs.iter().for_each(|name| self.value(name));
    }
}
