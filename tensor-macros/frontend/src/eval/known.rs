//! Tensors whose elements the build knows. ONNX computes shapes as tensors, and they become sizes again here.

use super::{Evaluator, Value};
use crate::diagnostic::Result;
use tensor_compiler::graph::{DType, Known};

/// A setting has at most so many elements.
const MOST_KNOWN: usize = 1024;
/// A result of up to so many is replaced by its elements.
const MOST_FOLDED: usize = 64;

impl Evaluator<'_> {
    /// The constants and sizes that `value` holds in row-major order, or `None`.
    pub fn known(&mut self, value: &Value) -> Result<Value> {
        let tensor = if let Value::Tensor(tensor) = value {
            *tensor
        } else {
            return self.tensor(value).map(|_| Value::List([value.clone()].into()));
        };
        let scalar = |element: Known| match (element.number(), self.graph[tensor].dtype) {
            (Some(number), DType::Bool) => Some(Value::Bool(number != 0.0)),
            (Some(number), DType::F32) => Some(Value::Float(number)),
            (None, DType::Bool) => None,
            _ => element.size().map(Value::Int),
        };
        let elements =
            self.graph.known(tensor, MOST_KNOWN).and_then(|elements| elements.into_iter().map(scalar).collect());
        Ok(elements.map_or(Value::None, Value::List))
    }

    /// Replaces each small tensor that is known by its elements, so that no kernel computes it and chains of them stay short.
    pub(super) fn folded(&mut self, value: Value) -> Value {
        match value {
            Value::List(items) => Value::List(items.iter().map(|item| self.folded(item.clone())).collect()),
            Value::Tensor(tensor) => {
                let is_plain = |element: &Known| !matches!(element, Known::Fraction(_, 2..));
                let elements = self.graph.known(tensor, MOST_FOLDED).filter(|elements| elements.iter().all(is_plain));
                let (shape, dtype) = (self.graph[tensor].shape.clone(), self.graph[tensor].dtype);
                Value::Tensor(elements.map_or(tensor, |elements| self.graph.of_known(&elements, &shape, dtype)))
            }
            other => other,
        }
    }
}
