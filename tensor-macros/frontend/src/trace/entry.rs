//! Evaluates one entry point, once.
//!
//! A call passes its buffers in this order: the arena, the words, each borrowed model, optimizer
//! state or set of gradients, the tensor arguments, and the tensor results.

use super::Body;
use crate::builtins;
use crate::diagnostic::{Result, refuse};
use crate::eval::{Arguments, Evaluator, Overhangs, Value};
use crate::inspection;
use crate::items::Items;
use crate::signature::{Outcome, ParameterKind, Signature, TensorShape};
use tensor_abi::Backend;
use tensor_compiler::check_memory;
use tensor_compiler::graph::{Requirement, Role, Storage};
use tensor_compiler::target::Target;

/// An entry point, and the choices that its source leaves open.
#[derive(Clone)]
pub struct Attempt<'a> {
    pub items: &'a Items,
    pub signature: &'a Signature,
    /// What the signature's sizes demand of each call.
    pub requirements: &'a [Requirement],
    pub overhangs: Overhangs,
    /// The models that are in evaluation mode although they are borrowed as `&mut`.
    pub evaluating: Vec<String>,
}

/// The result of an attempt, and what it found on the way.
pub struct Trace {
    pub body: Result<Body>,
    pub overhangs: Overhangs,
    /// Whether the mode was read as training, and no parameter's gradient was taken.
    pub trains_without_gradients: bool,
    /// The names of the models that the entry point writes.
    pub written: Vec<String>,
}

impl Attempt<'_> {
    /// The names of the models that the entry point borrows as `&mut`.
    pub fn mutable_models(&self) -> impl Iterator<Item = String> {
        let parameters = self.signature.parameters.iter();
        let mutable =
            parameters.filter(|parameter| matches!(parameter.kind, ParameterKind::Block { mutable: true, .. }));
        mutable.map(|parameter| parameter.name.to_string())
    }

    pub fn run(&self) -> Trace {
        let mut evaluator = builtins::evaluator(self.items, self.signature.function.origin);
        evaluator.graph.requirements = self.requirements.to_vec();
        evaluator.overhangs = Overhangs { met: Vec::new(), ..self.overhangs.clone() };
        let result_words = self.evaluate(&mut evaluator);
        let training = &evaluator.interface.training;
        Trace {
            trains_without_gradients: evaluator.has_seen_training
                && !training.takes_gradients
                && training.stepped.is_empty(),
            written: self.mutable_models().filter(|name| evaluator.has_written(name)).collect(),
            overhangs: std::mem::take(&mut evaluator.overhangs),
            body: result_words.and_then(|result_words| self.finish(evaluator, result_words)),
        }
    }

    /// Gives the word that holds each scalar result.
    fn evaluate(&self, evaluator: &mut Evaluator) -> Result<Vec<usize>> {
        let signature = self.signature;
        evaluator.graph.provenance.line = signature.place().span().start().line as u32;
        let mut values: Vec<Option<Value>> = Vec::new();
        let mut modes = Vec::new();
        for parameter in &signature.parameters {
            let name = parameter.name.to_string();
            values.push(match &parameter.kind {
                ParameterKind::Tensor(_) => None,
                ParameterKind::Scalar(dtype) => Some(evaluator.scalar(&name, *dtype)),
                ParameterKind::Block { host, mutable } => {
                    let mut block = evaluator.borrow_model(&name, host, *mutable);
                    block.training &= !self.evaluating.contains(&name);
                    modes.push(block.training);
                    Some(Value::Block(block))
                }
                ParameterKind::Optimizer { optimizer, host } => {
                    Some(evaluator.borrow_optimizer(&name, optimizer, host))
                }
                ParameterKind::Gradients { host, mutable } => Some(evaluator.borrow_gradients(&name, host, *mutable)),
            });
        }
        let mut arguments = Vec::new();
        for (parameter, value) in signature.parameters.iter().zip(values) {
            arguments.push(match (&parameter.kind, value) {
                (ParameterKind::Tensor(shape), _) => {
                    let storage = tensor_storage(evaluator, parameter.name.to_string(), Role::Input, shape);
                    Value::Tensor(evaluator.graph.load(storage))
                }
                (_, value) => value.expect("only tensors wait for their buffers"),
            });
        }

        // With no block to take the mode from, `dropout` drops, as in `torch.nn.functional`.
        evaluator.set_training(modes.is_empty() || modes.contains(&true));
        let receiver: Option<Value> = signature.host.is_some().then(|| arguments.remove(0));
        let returned = evaluator.call_function(&signature.function, receiver, Arguments::positional(arguments))?;
        let returned = if signature.returns_tuple { returned.as_list()?.to_vec() } else { vec![returned] };

        let mut result_words = Vec::new();
        for (position, (outcome, value)) in signature.results.iter().zip(returned).enumerate() {
            let name = if signature.returns_tuple { format!("result.{position}") } else { "result".into() };
            let (storage, dtype) = match outcome {
                Outcome::Tensor(shape) => (tensor_storage(evaluator, name, Role::Output, shape), shape.dtype),
                Outcome::Scalar(dtype) => {
                    result_words.push(evaluator.interface.words);
                    (evaluator.word(name, Role::Output, *dtype), *dtype)
                }
            };
            let value = evaluator.tensor_as(&value, dtype)?;
            evaluator.write(storage, value);
        }
        Ok(result_words)
    }

    fn finish(&self, evaluator: Evaluator, result_words: Vec<usize>) -> Result<Body> {
        let (mut graph, mut interface) = evaluator.finish();
        if graph.leaks_from_a_scan() {
            refuse!("a value from inside a `scan` is used after it; give it as the carry or the output");
        }
        let inspection = inspection::inspect(self.signature, &mut graph, &mut interface)?;
        for backend in Backend::ALL {
            check_memory(&graph, Target::of(backend))?;
        }
        Ok(Body { graph, interface, result_words, inspection })
    }
}

fn tensor_storage(evaluator: &mut Evaluator, name: String, role: Role, shape: &TensorShape) -> usize {
    let buffer = evaluator.interface.new_buffers(1);
    evaluator.graph.add_storage(Storage { buffer, ..Storage::new(name, role, shape.sizes.clone(), shape.dtype) })
}
