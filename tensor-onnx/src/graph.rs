//! What a file says, without its tensors' data.

use crate::Element;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Graph {
    pub inputs: Vec<Input>,
    pub outputs: Vec<String>,
    pub initializers: Vec<(String, Tensor)>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Default)]
pub struct Input {
    pub name: String,
    /// A sequence or a map has none.
    pub element: Option<Element>,
    pub shape: Option<Vec<Dimension>>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "translate"), expect(dead_code, reason = "only the translation reads the inputs"))]
pub enum Dimension {
    Fixed(i64),
    Symbolic(String),
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub operator: String,
    /// ONNX's own is empty.
    pub domain: String,
    pub overload: String,
    /// The version of its domain, once the graph is flat.
    pub opset: i64,
    /// An empty name stands for one that is left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

#[derive(Clone)]
pub enum Attribute {
    Float(f32),
    Integer(i64),
    Text(String),
    Floats(Vec<f32>),
    Integers(Vec<i64>),
    Texts(Vec<String>),
    Graph(Graph),
    /// A flat graph has `Constant` instead.
    Tensor(Tensor),
    /// One of a flat graph's constants, by its name.
    Constant(String),
    /// In a function's body, the caller's attribute of this name.
    Reference(String),
    /// A sparse tensor, a type, or a list of tensors or graphs.
    Other,
}

#[derive(Clone)]
pub struct Tensor {
    pub element: Element,
    pub shape: Vec<usize>,
    pub place: Place,
}

/// Where a tensor's numbers are.
#[derive(Clone)]
pub enum Place {
    /// In these parts of the file, one after another, as little-endian numbers or else as varints.
    Inside {
        parts: Vec<Range<u64>>,
        are_varints: bool,
    },
    /// In a file of the model's folder.
    External {
        location: String,
        offset: u64,
    },
    /// An attribute's numbers.
    Memory(Vec<u8>),
    Dequantized(Box<Dequantized>),
}

/// The floats `(codes - zero_point) * scale`.
#[derive(Clone)]
pub struct Dequantized {
    pub codes: Tensor,
    pub scale: Option<Tensor>,
    pub zero_point: Option<Tensor>,
    pub axis: usize,
    /// With 0, all codes at one position along the axis have one scale.
    pub block_size: usize,
}

/// A tensor that the file has the values of.
pub struct Constant {
    pub name: String,
    pub tensor: Tensor,
    /// The others come from `Constant` nodes and attributes.
    pub is_initializer: bool,
}

impl Tensor {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        (self.len() as u64 * self.element.bits()).div_ceil(8)
    }
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, attribute)| attribute)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let Attribute::Integer(integer) = self.attribute(name)? { Some(*integer) } else { None }
    }

    pub fn input(&self, position: usize) -> Option<&str> {
        self.inputs.get(position).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The operator's name if it is ONNX's own, and otherwise nothing.
    pub fn standard(&self) -> &str {
        if self.domain.is_empty() { &self.operator } else { "" }
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .iter()
            .filter_map(|(_, value)| if let Attribute::Graph(graph) = value { Some(graph) } else { None })
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        let values = self.attributes.iter_mut().map(|(_, value)| value);
        values.filter_map(|value| if let Attribute::Graph(graph) = value { Some(graph) } else { None })
    }

    /// The constants among its attributes.
    pub fn constants(&self) -> impl Iterator<Item = &String> {
        self.attributes
            .iter()
            .filter_map(|(_, value)| if let Attribute::Constant(name) = value { Some(name) } else { None })
    }
}

impl Graph {
    /// Its nodes in order, each after those of its subgraphs.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let with_inner = |node| Node::subgraphs(node).flat_map(Graph::all_nodes).chain([node]);
        self.nodes.iter().flat_map(with_inner).collect()
    }
}
