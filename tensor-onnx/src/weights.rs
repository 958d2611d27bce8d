//! Sorts a file's constants into weights, which the host loads, and literals, which are compiled in.

use crate::data::Data;
use crate::graph::{Attribute, Constant, Graph, Tensor};
use crate::operands::{Use, is_static, reads_values, use_of};
use crate::{Element, Result};
use std::collections::{HashMap, HashSet};

/// A constant of so many elements is compiled in, unless it is an initializer of floats.
const SMALL: usize = 16;
/// One that a shape depends on may have so many.
const LARGEST_LITERAL: usize = 1024;

#[cfg_attr(not(feature = "translate"), expect(dead_code, reason = "only the translation declares weights"))]
pub struct Weight {
    pub name: String,
    pub(crate) tensor: Tensor,
    pub(crate) usage: Use,
    pub(crate) is_parameter: bool,
}

pub struct Literal {
    pub element: Element,
    pub shape: Vec<usize>,
    pub numbers: Vec<f64>,
}

impl Weight {
    pub fn shape(&self) -> &[usize] {
        &self.tensor.shape
    }

    /// The type that it is read as.
    pub fn element(&self) -> Element {
        self.tensor.element.unpacked()
    }
}

pub fn sort(
    graph: &Graph,
    constants: Vec<Constant>,
    data: &mut Data,
) -> Result<(Vec<Weight>, HashMap<String, Literal>)> {
    let (needed, uses) = (needed_by_the_build(graph), uses(graph, &constants));
    let (mut weights, mut literals) = (Vec::new(), HashMap::new());
    for (Constant { name, tensor, is_initializer }, usage) in constants.into_iter().zip(uses) {
        let is_float = tensor.element.is_float();
        // Exporters make initializers of scalars such as GELU's, and those must not be trained.
        let most = match (needed.contains(&*name), is_float && is_initializer && !tensor.shape.is_empty()) {
            (true, _) => LARGEST_LITERAL,
            (false, true) => 0,
            (false, false) => SMALL,
        };
        if tensor.len() <= most && tensor.element.bits() > 0 {
            let numbers = data.numbers(&tensor)?;
            literals.insert(name, Literal { element: tensor.element, shape: tensor.shape, numbers });
        } else {
            let is_parameter = is_float && usage != Use::Statistic && (is_initializer || usage > Use::Table);
            weights.push(Weight { name, tensor, usage, is_parameter });
        }
    }
    Ok((weights, literals))
}

/// The values that a shape or an option is computed from.
fn needed_by_the_build(graph: &Graph) -> HashSet<&str> {
    let mut needed = HashSet::new();
    for node in graph.all_nodes().into_iter().rev() {
        let is_needed = node.outputs.iter().any(|output| !output.is_empty() && needed.contains(&**output));
        let counts = |position: usize| is_static(node, position) || (is_needed && reads_values(node, position));
        needed.extend(
            (0..node.inputs.len()).filter(|&position| counts(position)).filter_map(|position| node.input(position)),
        );
        needed.extend(node.constants().map(String::as_str));
        needed.extend(node.subgraphs().filter(|_| is_needed).flat_map(|inner| &inner.outputs).map(String::as_str));
    }
    needed
}

/// The use of each constant, seen through casts and a matrix's transposes.
fn uses(graph: &Graph, constants: &[Constant]) -> Vec<Use> {
    let named = constants.iter().enumerate().map(|(constant, Constant { name, .. })| (&**name, (constant, false)));
    let (mut sources, mut uses): (HashMap<_, _>, _) = (named.collect(), vec![Use::Elementwise; constants.len()]);
    for node in graph.all_nodes() {
        for (position, input) in node.inputs.iter().enumerate() {
            let Some(&(constant, is_transposed)) = sources.get(&**input) else { continue };
            let rank = constants[constant].tensor.shape.len();
            let swaps =
                rank == 2 && !matches!(node.attribute("perm"), Some(Attribute::Integers(order)) if *order == [0, 1]);
            match (node.standard(), position, node.outputs.first()) {
                ("Cast" | "CastLike", 0, Some(output)) => drop(sources.insert(output, (constant, is_transposed))),
                ("Transpose", 0, Some(output)) if swaps => drop(sources.insert(output, (constant, !is_transposed))),
                _ => {}
            }
            uses[constant] = uses[constant].max(match use_of(node, position, rank) {
                Use::OutputsFirst if is_transposed => Use::OutputsLast,
                Use::OutputsLast if is_transposed => Use::OutputsFirst,
                usage => usage,
            });
        }
    }
    uses
}
