//! Writes to the part of a tensor that a view of it has.

use super::{DType, Function, Graph, Movement, Op, Refusal, ScatterMode, Value, Window};
use crate::size::Size;

impl Graph {
    /// The nearest value that `is_whole` accepts and that `view` is a chain of movements of.
    pub fn viewed_value(&self, mut view: Value, is_whole: impl Fn(Value) -> bool) -> Option<Value> {
        while !is_whole(view) {
            let Op::Move(_) = self[view].op else { return None };
            view = self[view].inputs[0];
        }
        Some(view)
    }

    /// `base`, with `part` in place of the elements that `view` has of `whole`. `base` has the shape and type of `whole`, and
    /// `part` those of `view`.
    pub fn with_part(&mut self, base: Value, [whole, view]: [Value; 2], part: Value) -> Result<Value, Refusal> {
        let (mut movements, mut index, mut source) = (Vec::new(), Size::point(&self[view].shape), view);
        while source != whole {
            let node = self[source].clone();
            source = node.inputs[0];
            let Op::Move(movement) = &node.op else { unreachable!("a view only moves elements") };
            if matches!(movement, Movement::Expand | Movement::Slice(Window { shear: Some(_), .. })) {
                return Err(
                    "several elements of this view may be the same one in memory, so it cannot be written".into()
                );
            }
            index = movement.source_index(&index, &node.shape, &self[source].shape);
            movements.push(node);
        }
        // The last axes that the view leaves as they are move together, as one row.
        let (shape, outer) = (self[whole].shape.clone(), self[view].shape.clone());
        let point = Size::point(&outer);
        let is_kept = |&back: &usize| {
            let (axis, own) = (shape.len() - back, outer.len() - back);
            shape[axis] == outer[own] && index[axis] == point[own]
        };
        let kept = (1..=shape.len().min(outer.len())).take_while(is_kept).count();
        let (count, row) = (Size::product(&outer[..outer.len() - kept]), Size::product(&outer[outer.len() - kept..]));
        let rows = Size::product(&shape[..shape.len() - kept]);

        if rows.is(1) {
            return Ok(self.reshape(part, &shape));
        }
        let numbers = self.iota(&rows);
        let numbers = self.reshape(numbers, &[&shape[..shape.len() - kept], &vec![Size::ONE; kept]].concat());
        let numbers = self.expand(numbers, &shape);
        let moved = movements.into_iter().rfold(numbers, |source, node| self.derive(node.op, source, node.shape));
        let written = [count, row.clone()];
        let numbers = self.reshape(moved, &written);
        let numbers = self.slice(numbers, Window::new(1, Size::ZERO, 1), &Size::ONE);
        // The minimum changes nothing, but is what gets stored. A plain view would have the numbers of all rows stored.
        let last = self.size(&(&rows - 1), DType::U32);
        let numbers = self.broadcast(Function::Minimum, &[numbers, last])?;
        let inputs = [self.reshape(base, &[rows, row]), self.expand(numbers, &written), self.reshape(part, &written)];
        let result = self.scatter(ScatterMode::Replace, inputs, 0);
        Ok(self.reshape(result, &shape))
    }
}
