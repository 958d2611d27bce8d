//! Applies the scales and zero points of quantised weights while they are loaded, so that no call has to.

use crate::Element;
use crate::flatten::drop_unused;
use crate::graph::{Constant, Dequantized, Graph, Node, Place, Tensor};
use std::collections::HashMap;

pub fn fold_scales(graph: &mut Graph, constants: &mut Vec<Constant>) {
    let mut readers: HashMap<String, usize> = HashMap::new();
    let all = graph.all_nodes();
    let outputs = all.iter().flat_map(|node| node.subgraphs()).chain([&*graph]).flat_map(|graph| &graph.outputs);
    all.iter()
        .flat_map(|node| &node.inputs)
        .chain(outputs)
        .for_each(|name| *readers.entry(name.clone()).or_default() += 1);
    let positions =
        constants.iter().enumerate().map(|(position, constant)| (constant.name.clone(), position)).collect();
    Folder { constants, positions, readers }.fold(graph);
    drop_unused(graph, constants);
}

struct Folder<'a> {
    constants: &'a mut Vec<Constant>,
    positions: HashMap<String, usize>,
    readers: HashMap<String, usize>,
}

impl Folder<'_> {
    fn fold(&mut self, graph: &mut Graph) {
        graph.nodes.retain_mut(|node| {
            node.subgraphs_mut().for_each(|inner| self.fold(inner));
            // These products take their weight's distance from its zero point, which is along this axis.
            let (weight, zero_point, axis) = match node.standard() {
                "DequantizeLinear" => return self.replace(node).is_none(),
                "MatMulInteger" => (1, 3, -1),
                "ConvInteger" => (1, 3, 0),
                "QLinearMatMul" => (3, 5, -1),
                "QLinearConv" => (3, 5, 0),
                _ => return true,
            };
            if let Some(tensor) = self.dequantized(node, [Some(weight), None, Some(zero_point)], axis, 0)
                && self.readers[&node.inputs[weight]] == 1
            {
                self.constants[self.positions[&node.inputs[weight]]].tensor = tensor;
                node.inputs.get_mut(zero_point).into_iter().for_each(String::clear);
            }
            true
        });
    }

    /// Makes the output of a `DequantizeLinear` a constant, if its inputs are.
    fn replace(&mut self, node: &Node) -> Option<()> {
        let (axis, block_size) = (node.integer("axis").unwrap_or(1), node.integer("block_size").unwrap_or(0));
        node.input(1)?;
        let tensor = self.dequantized(node, [0, 1, 2].map(Some), axis, block_size.try_into().ok()?)?;
        let [name] = &node.outputs[..] else { return None };
        self.constants.push(Constant { name: name.clone(), tensor, is_initializer: true });
        Some(())
    }

    /// `inputs` are the positions of the codes, the scale and the zero point among the node's.
    fn dequantized(&self, node: &Node, inputs: [Option<usize>; 3], axis: i64, block_size: usize) -> Option<Tensor> {
        let [codes, scale, zero_point] =
            inputs.map(|position| match position.and_then(|position| node.input(position)) {
                Some(name) => self.positions.get(name).map(|&position| Some(self.constants[position].tensor.clone())),
                None => Some(None),
            });
        let (codes, scale, zero_point) = (codes??, scale?, zero_point?);
        let (shape, rank) = (codes.shape.clone(), codes.shape.len() as i64);
        let is_inside = (-rank..rank).contains(&axis);
        let axis = if is_inside { axis.rem_euclid(rank) as usize } else { 0 };
        let mut expected = if block_size == 0 { vec![*shape.get(axis)?] } else { shape.clone() };
        if block_size > 0 {
            *expected.get_mut(axis)? = shape[axis].div_ceil(block_size);
        }
        let fits =
            |table: &Tensor| table.element.bits() > 0 && (table.len() == 1 || (is_inside && table.shape == expected));
        let are_integers = codes.element.bits() > 0 && !codes.element.is_float();
        (are_integers && codes.len() > 0 && scale.iter().chain(&zero_point).all(fits)).then(|| {
            let place = Place::Dequantized(Box::new(Dequantized { codes, scale, zero_point, axis, block_size }));
            Tensor { element: Element::Float, shape, place }
        })
    }
}
