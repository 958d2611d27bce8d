//! Reads an ONNX file, and translates it to tensor-core's model language. The macro uses both parts, and `load` the first.
//!
//! `parse` reads the file's messages and skips the tensors' data. `flatten` inlines functions and gives each value a
//! name of its own. `weights` decides which tensors the host loads, and which are compiled in. `translate` prints one
//! call for each node, of an operator that `library/` defines in the language. It knows no shapes, so that one source
//! serves every call.
//!
//! This crate has no stable interface, apart from its program `onnx-source`.

mod data;
mod element;
mod fingerprint;
mod flatten;
mod graph;
mod operands;
mod parse;
mod quantized;
#[cfg(feature = "translate")]
mod translate;
mod weights;
mod wire;

pub use element::Element;
#[cfg(feature = "translate")]
pub use translate::{LIBRARY, operators};
pub use weights::Weight;

use data::Data;
use graph::Graph;
use std::collections::HashMap;
use std::io::Cursor;
use std::path::Path;
use weights::Literal;
use wire::{Bytes, Wire};

/// An error is a clause that says what is wrong with the file.
pub type Result<T> = std::result::Result<T, String>;

/// An opened file.
#[cfg_attr(not(feature = "translate"), expect(dead_code, reason = "only the translation reads the graph"))]
pub struct Model<'a> {
    graph: Graph,
    literals: HashMap<String, Literal>,
    weights: Vec<Weight>,
    /// The names of the weights that `ending_at` has dropped.
    cut_off: Vec<String>,
    fingerprint: String,
    data: Data<'a>,
}

impl<'a> Model<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, length) = data::open(path)?;
        Model::parse(Box::new(file), length, Some(path))
    }

    /// Such a model cannot have external data.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Model::parse(Box::new(Cursor::new(bytes)), bytes.len() as u64, None)
    }

    fn parse(bytes: Box<dyn Bytes + 'a>, length: u64, path: Option<&Path>) -> Result<Self> {
        let mut wire = Wire::new(bytes);
        let (mut graph, mut constants) = flatten::flatten(parse::file(&mut wire, length)?)?;
        let mut data = Data { wire, path: path.map(Into::into) };
        quantized::fold_scales(&mut graph, &mut constants);
        let (weights, literals) = weights::sort(&graph, constants, &mut data)?;
        Ok(Model {
            fingerprint: fingerprint::of(&graph, &literals),
            graph,
            literals,
            weights,
            cut_off: Vec::new(),
            data,
        })
    }

    /// Makes these values the outputs, if there are any, and drops what they do not need.
    pub fn ending_at(mut self, outputs: &[String]) -> Result<Self> {
        if outputs.is_empty() {
            return Ok(self);
        }
        let given =
            || self.graph.nodes.iter().flat_map(|node| node.outputs.iter().map(move |name| (name, &node.operator)));
        if let Some(unknown) =
            outputs.iter().find(|output| output.is_empty() || given().all(|(name, _)| name != *output))
        {
            let last: String =
                given().rev().take(8).map(|(name, operator)| format!("\n  {name:?}, from {operator}")).collect();
            return Err(format!("no node gives {unknown:?}; from the last backwards, its values are:{last}"));
        }
        self.graph.outputs = outputs.into();
        let used = flatten::drop_unused_nodes(&mut self.graph);
        self.cut_off
            .extend(self.weights.extract_if(.., |weight| !used.contains(&weight.name)).map(|weight| weight.name));
        Ok(self)
    }

    /// The tensors that are not compiled in.
    pub fn weights(&self) -> &[Weight] {
        &self.weights
    }

    /// Stands for all that is compiled in. Files that differ only in their weights' values have the same.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The little-endian numbers of one of the `weights`, of the type `Weight::element`.
    pub fn read(&mut self, weight: usize) -> Result<Vec<u8>> {
        self.data.bytes(&self.weights[weight].tensor)
    }
}
