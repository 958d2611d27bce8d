//! `with_gradient`: a gradient that the user writes.

use super::scan::{DeferredGuard, Iteration};
use super::{Arguments, Evaluator, Value};
use crate::diagnostic::{Result, refuse};
use tensor_compiler::autodiff;
use tensor_compiler::graph::{self, DType, Function};

impl Evaluator<'_> {
    /// `inputs` is a tensor or a list of them, and `backward` gives their gradients in the same form.
    pub fn with_gradient(&mut self, output: &Value, inputs: &Value, backward: &Value) -> Result<Value> {
        let (output, inputs) = (self.floats(output)?, listed(inputs));
        let sources = inputs.iter().map(|input| self.floats(input)).collect::<Result<Vec<_>>>()?;
        let cotangent = autodiff::cotangent(&mut self.graph, output, &sources);
        self.iterations.push(Iteration { number: None, guards: Vec::new() });
        let returned = self.call_value(backward, Arguments::positional(vec![Value::Tensor(cotangent)]));
        let guards = self.iterations.pop().expect("it was pushed").guards;
        let returned = listed(&returned?);
        if returned.len() != inputs.len() {
            refuse!("`backward` must give a gradient for each of {} inputs, not {}", inputs.len(), returned.len());
        }
        let mut gradients = Vec::new();
        for ((gradient, input), &source) in returned.iter().zip(&inputs).zip(&sources) {
            match gradient {
                Value::Tensor(tensor) if self.graph[*tensor].ty() == self.graph[source].ty() => gradients.push(*tensor),
                other => {
                    refuse!("`backward` gives {} as the gradient of {}", self.describe(other), self.describe(input))
                }
            }
        }
        for DeferredGuard { value, limit, message } in guards {
            if !autodiff::follows_from(&self.graph, value, cotangent) {
                self.guard_each_iteration(value, limit, message);
                continue;
            }
            // No guard can be added where the function is copied, so its failure shows in the gradients.
            let (limit, nan) = (self.graph.size(&limit, DType::U32), self.graph.constant(f64::NAN, &[], DType::F32));
            let holds = self.graph.broadcast(Function::Lt, &[value, limit])?;
            for gradient in &mut gradients {
                *gradient = self.graph.broadcast(Function::Select, &[holds, *gradient, nan])?;
            }
        }
        Ok(Value::Tensor(autodiff::with_gradient(&mut self.graph, cotangent, &sources, &gradients)))
    }

    fn floats(&self, value: &Value) -> Result<graph::Value> {
        match value {
            Value::Tensor(tensor) if self.graph[*tensor].dtype.is_float() => Ok(*tensor),
            other => refuse!("only tensors of floats have gradients, but this is {}", self.describe(other)),
        }
    }
}

fn listed(value: &Value) -> Vec<Value> {
    value.as_list().map_or_else(|_| vec![value.clone()], <[Value]>::to_vec)
}
