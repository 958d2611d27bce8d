//! `scan`: a loop that stays a loop, so that its length may be a bounded size.

use super::{Arguments, Evaluator, Value, are_wide_integers};
use crate::diagnostic::{Result, refuse};
use tensor_compiler::graph::{self, DType, OpenScan, Reduction};
use tensor_compiler::size::{ShapeText, Size};

/// Kernels have counters for this many nested loops.
const MAX_DEPTH: usize = 8;

/// What the body of a `scan`, or a backward function, needs while it is evaluated.
pub(super) struct Iteration {
    /// A backward function has none.
    pub number: Option<graph::Value>,
    /// The body's guards, which are checked for all iterations at once, after the loop.
    pub guards: Vec<DeferredGuard>,
}

/// Fails the call with `message` unless `value` is below `limit` in every iteration.
pub(super) struct DeferredGuard {
    pub value: graph::Value,
    pub limit: Size,
    pub message: String,
}

impl Evaluator<'_> {
    /// The arguments are those of PyTorch's `scan`. Carries, elements and results are tensors, or lists of them.
    pub fn scan(&mut self, combine: &Value, init: &Value, xs: &Value, dim: i64, is_reversed: bool) -> Result<Value> {
        let mut lengths = Vec::new();
        let sequences = self.map_tensors(xs, &mut |this, whole| {
            let shape = this.graph[whole].shape.clone();
            let Ok(axis) = super::index::position(&Value::Int(dim.into()), shape.len()) else {
                refuse!("`scan` cannot loop over dimension {dim} of {}", ShapeText(&shape))
            };
            lengths.push((shape[axis].clone(), axis));
            Ok(this.graph.permute(whole, &moved(shape.len(), axis, 0)))
        })?;
        let Some((length, axis)) = lengths.first().cloned() else { refuse!("`scan` needs a tensor to loop over") };
        if let Some((other, _)) = lengths.iter().find(|(other, _)| *other != length) {
            refuse!("the tensors that `scan` loops over need one length, but they have {length} and {other}");
        }
        if self.iterations.len() == MAX_DEPTH {
            refuse!("`scan` nests at most {MAX_DEPTH} deep");
        }

        let (init, numbers) = (self.map_tensors(init, &mut |_, tensor| Ok(tensor))?, self.graph.iota(&length));
        let mut open = OpenScan::new(&self.graph, length, is_reversed);
        let carry = self.map_tensors(&init, &mut |this, first| Ok(open.carry(&mut this.graph, first)))?;
        let elements = self.map_tensors(&sequences, &mut |this, whole| Ok(open.element(&mut this.graph, whole)))?;
        self.iterations.push(Iteration { number: Some(open.element(&mut self.graph, numbers)), guards: Vec::new() });
        let line = self.graph.provenance.line;
        let returned = self.call_value(combine, Arguments::positional(vec![carry, elements]));
        self.graph.provenance.line = line;
        // A carry's conversion is checked in each iteration too.
        let mut carried = Vec::new();
        let matched = returned.and_then(|returned| {
            let Ok([next, output]) = returned.as_list() else {
                refuse!(
                    "the function of a `scan` gives `(carry, output)`, not {}; an output may be `()`",
                    self.describe(&returned)
                );
            };
            self.match_carry(&init, next, &mut carried).map(|()| output.clone())
        });
        let guards = self.iterations.pop().expect("an iteration was pushed").guards;
        let output = &matched?;
        // A `u32` carry that the body makes signed is signed from the start.
        let (mut next, mut is_widened) = (carried.iter(), false);
        let signed = self.map_tensors(&init, &mut |this, first| {
            let dtype = this.graph[*next.next().expect("each carry has its next value")].dtype;
            is_widened |= dtype != this.graph[first].dtype;
            Ok(this.converted(first, dtype))
        })?;
        if is_widened {
            return self.scan(combine, &signed, xs, dim, is_reversed);
        }

        let mut stacked = Vec::new();
        let output = self.map_tensors(output, &mut |_, tensor| {
            stacked.push(tensor);
            Ok(tensor)
        })?;
        stacked.extend(guards.iter().map(|guard| guard.value));
        let mut results = open.finish(&mut self.graph, &carried, &stacked).into_iter();
        let mut result = || results.next().expect("a loop has a result for each carry and stack");
        let last = self.map_tensors(&init, &mut |_, _| Ok(result()))?;
        let stacks = self.map_tensors(&output, &mut |this, _| {
            let stack = result();
            let shape = this.graph[stack].shape.clone();
            this.graph.check_shape(&shape)?;
            Ok(this.graph.permute(stack, &moved(shape.len(), 0, axis.min(shape.len() - 1))))
        })?;
        for DeferredGuard { limit, message, .. } in guards {
            let largest = self.graph.reduce(Reduction::Max, result(), &[0]);
            let largest = self.graph.reshape(largest, &[]);
            self.guard_each_iteration(largest, limit, message);
        }
        Ok(Value::List([last, stacks].into()))
    }

    /// Adds a guard as `guard` does, unless it is known to pass. It also works inside a `scan`.
    pub fn guard_each_iteration(&mut self, value: graph::Value, limit: Size, message: String) {
        let largest = self.graph.known(value, 1).and_then(|only| only[0].size());
        if largest.is_some_and(|largest| (&limit - largest).range().0 > 0) {
            return self.note_effect();
        }
        match self.iterations.last_mut() {
            Some(iteration) => iteration.guards.push(DeferredGuard { value, limit, message }),
            None => self.guard(value, limit, message),
        }
    }

    /// For each `scan` that is being evaluated, a scalar that counts its iterations.
    pub fn iteration_numbers(&self) -> Vec<graph::Value> {
        self.iterations.iter().filter_map(|iteration| iteration.number).collect()
    }

    fn match_carry(&mut self, before: &Value, after: &Value, carried: &mut Vec<graph::Value>) -> Result<()> {
        match (before, after) {
            (Value::List(before), Value::List(after)) if before.len() == after.len() => {
                return before
                    .iter()
                    .zip(after.iter())
                    .try_for_each(|(before, after)| self.match_carry(before, after, carried));
            }
            (Value::Tensor(before), Value::Tensor(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_)) => {
                let after = self.tensor(after)?;
                let (dtype, given) = (self.graph[*before].dtype, self.graph[after].dtype);
                if self.graph[*before].shape == self.graph[after].shape
                    && (dtype == given || are_wide_integers(dtype, given))
                {
                    carried.push(if dtype == DType::I32 { self.converted(after, dtype) } else { after });
                    return Ok(());
                }
            }
            _ => {}
        }
        refuse!("a `scan`'s carry keeps its form, but {} becomes {}", self.describe(before), self.describe(after))
    }

    fn map_tensors(
        &mut self,
        tree: &Value,
        change: &mut dyn FnMut(&mut Self, graph::Value) -> Result<graph::Value>,
    ) -> Result<Value> {
        if let Value::List(items) = tree {
            return items.iter().map(|item| self.map_tensors(item, change)).collect::<Result<_>>().map(Value::List);
        }
        let tensor = self.tensor(tree)?;
        change(self, tensor).map(Value::Tensor)
    }
}

/// The permutation that moves one axis.
fn moved(rank: usize, from: usize, to: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}
