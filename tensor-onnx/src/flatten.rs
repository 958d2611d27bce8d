//! Inlines functions, gathers the constants of all graphs, and drops what no output needs. Afterwards no two values have
//! one name, and each is given before it is read.

use crate::graph::{Attribute, Constant, Graph, Node, Place, Tensor};
use crate::parse::{File, MAX_NESTING, Opsets};
use crate::wire::damaged;
use crate::{Element, Result};
use std::collections::{HashMap, HashSet};

const MAX_NODES: usize = 100_000;
/// The most bytes of names and attributes, with each function's counted for each call.
const MAX_BYTES: usize = 64 << 20;
const MAX_CALL_DEPTH: usize = 32;

pub fn flatten(file: File) -> Result<(Graph, Vec<Constant>)> {
    let mut flattener = Flattener { file: &file, constants: Vec::new(), names: HashSet::new(), nodes: 0, bytes: 0 };
    let (names, opsets) = (HashMap::new(), &file.opsets);
    let mut graph =
        flattener.graph(&file.graph, &mut Scope { names, outer: None, opsets, arguments: &[], depths: [0; 2] })?;
    if graph.outputs.is_empty() {
        return damaged("its graph has no output");
    }
    let mut constants = flattener.constants;
    drop_unused(&mut graph, &mut constants);
    Ok((graph, constants))
}

pub fn drop_unused(graph: &mut Graph, constants: &mut Vec<Constant>) {
    let used = drop_unused_nodes(graph);
    constants.retain(|constant| used.contains(&constant.name));
}

/// Gives the values that are still read.
pub fn drop_unused_nodes(graph: &mut Graph) -> HashSet<String> {
    fn sweep(graph: &mut Graph, used: &mut HashSet<String>) {
        used.extend(graph.outputs.iter().cloned());
        graph.nodes.reverse();
        graph.nodes.retain_mut(|node| {
            let is_used = node.outputs.iter().any(|output| !output.is_empty() && used.contains(output));
            if is_used {
                used.extend(node.inputs.iter().chain(node.constants()).cloned());
                node.subgraphs_mut().for_each(|inner| sweep(inner, used));
            }
            is_used
        });
        graph.nodes.reverse();
    }
    let mut used = HashSet::new();
    sweep(graph, &mut used);
    used
}

struct Flattener<'a> {
    file: &'a File,
    constants: Vec<Constant>,
    names: HashSet<String>,
    nodes: usize,
    bytes: usize,
}

/// A graph or a function's body, at one place where it is used.
struct Scope<'a> {
    /// The flat name of each of its own values.
    names: HashMap<String, String>,
    /// The graph around a subgraph.
    outer: Option<&'a Scope<'a>>,
    opsets: &'a Opsets,
    /// The flat attributes of the enclosing function's call, and then the function's defaults.
    arguments: &'a [(String, Attribute)],
    /// How many subgraphs and how many calls are around it.
    depths: [usize; 2],
}

impl Scope<'_> {
    fn flat_name(&self, name: &str) -> Result<String> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(String::new()),
            (Some(flat), _) => Ok(flat.clone()),
            (None, Some(outer)) => outer.flat_name(name),
            (None, None) => damaged(&format!("`{name}` is read, but no input, initializer or earlier node gives it")),
        }
    }
}

impl Flattener<'_> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes + 16;
        if self.nodes > MAX_NODES || self.bytes > MAX_BYTES {
            return Err(format!(
                "with its functions inlined, it has more than {MAX_NODES} nodes or {} MiB",
                MAX_BYTES >> 20
            ));
        }
        Ok(())
    }

    fn fresh(&mut self, name: &str) -> Result<String> {
        self.spend(name.len())?;
        let mut fresh = name.to_string();
        while !self.names.insert(fresh.clone()) {
            fresh += &format!("#{}", self.names.len());
        }
        Ok(fresh)
    }

    fn define(&mut self, name: &str, scope: &mut Scope) -> Result<String> {
        let flat = if name.is_empty() { String::new() } else { self.fresh(name)? };
        scope.names.insert(name.into(), flat.clone());
        Ok(flat)
    }

    fn read(&mut self, names: &[String], scope: &Scope) -> Result<Vec<String>> {
        names.iter().map(|name| scope.flat_name(name).and_then(|flat| self.spend(flat.len()).map(|()| flat))).collect()
    }

    fn graph(&mut self, graph: &Graph, scope: &mut Scope) -> Result<Graph> {
        let mut flat = Graph::default();
        for (name, tensor) in graph.initializers.iter().filter(|(name, _)| !name.is_empty()) {
            self.spend(tensor_bytes(tensor))?;
            let name = self.define(name, scope)?;
            self.constants.push(Constant { name, tensor: tensor.clone(), is_initializer: true });
        }
        // Old files list their initializers as inputs too.
        for input in &graph.inputs {
            if !scope.names.contains_key(&input.name) {
                self.spend(32 * input.shape.as_ref().map_or(0, Vec::len))?;
                flat.inputs.push(crate::graph::Input { name: self.define(&input.name, scope)?, ..input.clone() });
            }
        }
        graph.nodes.iter().try_for_each(|node| self.node(node, scope, &mut flat.nodes))?;
        flat.outputs = self.read(&graph.outputs, scope)?;
        Ok(flat)
    }

    fn node(&mut self, node: &Node, scope: &mut Scope, flat: &mut Vec<Node>) -> Result<()> {
        self.nodes += 1;
        self.spend(node.name.len() + node.operator.len() + node.domain.len() + node.overload.len())?;
        let (inputs, attributes) = (self.read(&node.inputs, scope)?, self.attributes(&node.attributes, scope)?);
        let key = [&node.domain, &node.operator, &node.overload].map(String::clone);
        let results = match (self.file.functions.get(&key), node.standard(), &attributes[..], &node.outputs[..]) {
            (Some(function), ..) => {
                let depths = [scope.depths[0], scope.depths[1] + 1];
                if depths[1] > MAX_CALL_DEPTH {
                    return Err(format!("its function `{}` is called more than {MAX_CALL_DEPTH} deep", node.operator));
                }
                let given = inputs.into_iter().chain(std::iter::repeat(String::new()));
                self.spend(function.body.inputs.iter().map(|input| input.name.len() + 16).sum())?;
                let names = function.body.inputs.iter().map(|input| input.name.clone()).zip(given).collect();
                let mut inner = Scope { names, outer: None, opsets: &function.opsets, arguments: &[], depths };
                let arguments = [attributes, self.attributes(&function.defaults, &inner)?].concat();
                inner.arguments = &arguments;
                function.body.nodes.iter().try_for_each(|node| self.node(node, &mut inner, flat))?;
                self.read(&function.body.outputs, &inner)?
            }
            (None, "Identity", ..) => inputs,
            (None, "Constant", [(_, Attribute::Constant(name))], [output]) => vec![self.renamed(name, output)?],
            (None, "Constant", [(_, value)], [output]) if let Some(tensor) = tensor_of(value) => {
                let name = self.fresh(output)?;
                self.constants.push(Constant { name: name.clone(), tensor, is_initializer: false });
                vec![name]
            }
            _ => {
                let outputs = node.outputs.iter().map(|output| self.define(output, scope)).collect::<Result<_>>()?;
                let [domain, operator, overload] = key;
                let opset = scope.opsets.get(&domain).or(self.file.opsets.get(&domain)).copied().unwrap_or(0);
                flat.push(Node {
                    name: node.name.clone(),
                    operator,
                    domain,
                    overload,
                    opset,
                    inputs,
                    outputs,
                    attributes,
                });
                return Ok(());
            }
        };
        self.spend(node.outputs.iter().map(|output| output.len() + 16).sum())?;
        scope.names.extend(node.outputs.iter().cloned().zip(results));
        Ok(())
    }

    /// A copy of the constant `name` that is called after a `Constant` node's `output`, since that may become its key.
    fn renamed(&mut self, name: &str, output: &str) -> Result<String> {
        // It is the latest, unless a call has passed it on.
        let Some(latest) = self.constants.last().filter(|latest| latest.name == name && !output.is_empty()) else {
            return Ok(name.into());
        };
        let (tensor, name) = (latest.tensor.clone(), self.fresh(output)?);
        self.constants.push(Constant { name: name.clone(), tensor, is_initializer: false });
        Ok(name)
    }

    fn attributes(&mut self, attributes: &[(String, Attribute)], scope: &Scope) -> Result<Vec<(String, Attribute)>> {
        let mut flat = Vec::new();
        for (name, attribute) in attributes {
            let value = match attribute {
                Attribute::Reference(wanted) => {
                    self.spend(scope.arguments.len())?;
                    match scope.arguments.iter().find(|(name, _)| name == wanted) {
                        // Its values would be given twice.
                        Some((_, Attribute::Graph(_))) => Attribute::Other,
                        Some((_, value)) => value.clone(),
                        None => continue,
                    }
                }
                Attribute::Graph(_) if scope.depths[0] == MAX_NESTING => {
                    return Err(format!("its subgraphs nest more than {MAX_NESTING} deep"));
                }
                Attribute::Graph(graph) => {
                    let depths = [scope.depths[0] + 1, scope.depths[1]];
                    Attribute::Graph(
                        self.graph(graph, &mut Scope { names: HashMap::new(), outer: Some(scope), depths, ..*scope })?,
                    )
                }
                Attribute::Tensor(tensor) => {
                    self.spend(tensor_bytes(tensor))?;
                    let name = self.fresh("#attribute")?;
                    self.constants.push(Constant { name: name.clone(), tensor: tensor.clone(), is_initializer: false });
                    Attribute::Constant(name)
                }
                other => other.clone(),
            };
            self.spend(name.len() + attribute_bytes(&value))?;
            flat.push((name.clone(), value));
        }
        Ok(flat)
    }
}

fn attribute_bytes(attribute: &Attribute) -> usize {
    match attribute {
        Attribute::Text(text) => text.len(),
        Attribute::Floats(floats) => 4 * floats.len(),
        Attribute::Integers(integers) => 8 * integers.len(),
        Attribute::Texts(texts) => texts.iter().map(|text| text.len() + 16).sum(),
        _ => 0,
    }
}

fn tensor_bytes(tensor: &Tensor) -> usize {
    8 * tensor.shape.len()
        + match &tensor.place {
            Place::Inside { parts, .. } => 16 * parts.len(),
            Place::External { location, .. } => location.len(),
            Place::Memory(_) | Place::Dequantized(_) => 0,
        }
}

/// The value of a `Constant` node that has it as numbers.
fn tensor_of(attribute: &Attribute) -> Option<Tensor> {
    let (element, shape, bytes) = match attribute {
        Attribute::Float(number) => (Element::Float, vec![], number.to_le_bytes().into()),
        Attribute::Integer(number) => (Element::Int64, vec![], number.to_le_bytes().into()),
        Attribute::Floats(all) => (Element::Float, vec![all.len()], all.iter().flat_map(|x| x.to_le_bytes()).collect()),
        Attribute::Integers(all) => {
            (Element::Int64, vec![all.len()], all.iter().flat_map(|x| x.to_le_bytes()).collect())
        }
        _ => return None,
    };
    Some(Tensor { element, shape, place: Place::Memory(bytes) })
}
