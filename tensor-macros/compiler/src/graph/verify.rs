//! The type checker for graphs.

use super::{DType, Graph, Movement, Node, Op, Value};
use crate::size::Size;

impl Graph {
    /// Checks that every node's shape and type follow from its inputs.
    pub fn verify(&self) -> Result<(), String> {
        let wrong_node = self.values().find(|&value| !self.is_well_formed(value));
        let wrong_write = self.writes.iter().map(|&(storage, value)| (&self.storages[storage], value));
        let mut wrong_write =
            wrong_write.filter(|(to, value)| (&to.shape, to.dtype) != (&self[*value].shape, self[*value].dtype));
        match wrong_node.or(wrong_write.next().map(|(_, value)| value)) {
            Some(value) => Err(format!("%{} is malformed in\n{self}", value.0)),
            None => Ok(()),
        }
    }

    fn is_well_formed(&self, value: Value) -> bool {
        let Node { op, inputs, shape, dtype } = &self[value];
        if inputs.iter().any(|&input| input >= value) {
            return false;
        }
        let inputs: Vec<&Node> = inputs.iter().map(|&input| &self[input]).collect();
        let each_axis = |holds: &dyn Fn(usize, &Size) -> bool| {
            inputs[0].shape.len() == shape.len() && (0..shape.len()).all(|axis| holds(axis, &inputs[0].shape[axis]))
        };
        let shape_follows = match op {
            Op::Load(storage) => self.storages[*storage].shape == *shape,
            Op::Constant(_) => true,
            Op::Size(_) => shape.is_empty(),
            Op::Iota => shape.len() == 1,
            Op::Apply(function) => {
                let types: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
                return function.accepts(&types, *dtype) && inputs.iter().all(|input| input.shape == *shape);
            }
            Op::Detach | Op::Surrogate | Op::Move(Movement::Flip(_)) => {
                inputs.iter().all(|input| input.shape == *shape)
            }
            Op::Concat(axis) => {
                inputs.iter().all(|input| agree_off(*axis, &input.shape, shape))
                    && inputs.iter().fold(Size::ZERO, |sum, input| sum + &input.shape[*axis]) == shape[*axis]
            }
            Op::Attention(..) => return inputs[0].shape == *shape,
            Op::Attend(..) | Op::Scan(_) | Op::Result(_) | Op::Placeholder => return true,
            Op::Gather(axis) | Op::Scatter(axis, _) => {
                let (whole, indices, is_gather) = (inputs[0], inputs[1], inputs.len() == 2);
                return agree_off(*axis, &whole.shape, &indices.shape)
                    && (whole.dtype, indices.dtype) == (*dtype, DType::U32)
                    && if is_gather {
                        indices.shape == *shape
                    } else {
                        whole.shape == *shape && inputs[2].shape == indices.shape
                    };
            }
            Op::Convolve(..) => shape.len() == 4 && inputs.iter().all(|input| input.shape.len() == 4),
            Op::Patches { .. } => shape.len() + 2 == inputs[0].shape.len(),
            Op::Reduce(_, axes) => {
                each_axis(&|axis, size| if axes.contains(&axis) { shape[axis].is(1) } else { shape[axis] == *size })
            }
            Op::Move(Movement::Reshape) => Size::product(shape) == Size::product(&inputs[0].shape),
            Op::Move(Movement::Permute(order)) => each_axis(&|axis, _| shape[axis] == inputs[0].shape[order[axis]]),
            Op::Move(Movement::Expand) => each_axis(&|axis, size| size.is(1) || shape[axis] == *size),
            Op::Move(Movement::Slice(window)) | Op::Pad(window, _) => agree_off(window.axis, &inputs[0].shape, shape),
            Op::Matmul | Op::Partials(_) => {
                let (lhs, rhs, last) = (&inputs[0].shape, &inputs[1].shape, shape.len() - 1);
                (&lhs[..last], &rhs[..last - 1]) == (&shape[..last], &shape[..last - 1])
                    && (&lhs[last], &rhs[last]) == (&rhs[last - 1], &shape[last])
            }
        };
        shape_follows && inputs.iter().all(|input| input.dtype == *dtype)
    }
}

/// Whether two shapes differ only along `axis`, if at all.
pub fn agree_off(axis: usize, one: &[Size], other: &[Size]) -> bool {
    one.len() == other.len() && (0..one.len()).all(|own| own == axis || one[own] == other[own])
}
