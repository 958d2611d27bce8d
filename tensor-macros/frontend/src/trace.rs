//! Finds a module's entry points, and evaluates each into a graph.
//!
//! A call passes its buffers in this order: the arena, the words, each borrowed model, optimizer
//! state or set of gradients, the tensor arguments, and the tensor results.

use crate::declared::Hosts;
use crate::diagnostic::{Fault, Report, Result, refuse};
use crate::eval::{Arguments, Evaluator, Interface, Value};
use crate::hosts::{HostType, MemberKind, Optimizer};
use crate::inspection::{self, Inspection};
use crate::items::{Function, Items};
use crate::origin::Origin;
use crate::signature::{Outcome, ParameterKind, Signature, TensorShape, place};
use crate::syntax::{is_public, type_name};
use std::rc::Rc;
use syn::{Ident, ItemConst};
use tensor_compiler::graph::{Graph, Role, Storage};

pub struct Traced {
    pub constants: Vec<(ItemConst, Value)>,
    /// The module's own, as the optimizers are.
    pub hosts: Vec<Rc<HostType>>,
    pub optimizers: Vec<Rc<Optimizer>>,
    pub entries: Vec<Entry>,
    /// The entry points whose signatures have an error, each with its host type's name.
    pub unresolved: Vec<(Rc<Function>, Option<Ident>)>,
}

pub struct Entry {
    pub signature: Signature,
    /// `None` if it has an error.
    pub body: Option<Body>,
}

pub struct Body {
    pub graph: Graph,
    pub interface: Interface,
    /// The word that holds each scalar result.
    pub result_words: Vec<usize>,
    pub inspection: Option<Inspection>,
}

pub fn trace_module(items: &Items, report: &mut Report) -> Traced {
    // Where an item is missing, evaluating its uses would only repeat the error in other words.
    let items_are_sound = report.is_clean();
    let constants = items.user.constants.values().filter_map(|item| {
        let value = report.keep(Evaluator::new(items, Origin::User).module_constant(Origin::User, item))?;
        Some((item.clone(), value))
    });
    let constants = constants.collect();
    let mut known = Hosts::declared(items, Origin::User, report);
    let (hosts, optimizers) = (known.models.clone(), known.optimizers.clone());

    let free = items.user.functions.values().map(|function| (function, None));
    let methods = hosts.iter().flat_map(|host| methods_of(items, host).iter().map(move |method| (method, Some(host))));
    let (mut entries, mut unresolved) = (Vec::new(), Vec::new());
    for (function, host) in free.chain(methods).filter(|(function, _)| is_public(&function.visibility)) {
        let placed = |fault: Fault| fault.leaving(function.origin).at(place(function, host));
        let mut evaluator = Evaluator::new(items, function.origin);
        if let Some(MemberKind::Block(instance)) =
            host.and_then(|host| host.model.as_ref()).map(|model| &model.root.kind)
        {
            match report.keep(evaluator.method_constants(function, instance).map_err(placed)).flatten() {
                Some(constants) => {
                    constants.into_iter().for_each(|(name, value)| evaluator.define(&name, value, false))
                }
                None => continue,
            }
        }
        let resolved = Signature::resolve(&mut evaluator, function, host, &mut known).map_err(placed);
        let Some(signature) = (if items_are_sound { report.keep(resolved) } else { resolved.ok() }) else {
            unresolved.push((Rc::clone(function), host.map(|host| host.name.clone())));
            continue;
        };
        let is_sound = items_are_sound && signature.has_sound_types();
        let body = is_sound.then(|| report.keep(trace_entry(evaluator, &signature).map_err(placed))).flatten();
        entries.push(Entry { signature, body });
    }
    inspection::check_placement(items, report);
    Traced { constants, hosts, optimizers, entries, unresolved }
}

fn methods_of<'a>(items: &'a Items, host: &HostType) -> &'a [Rc<Function>] {
    let name = &host.name;
    let ty: syn::Type = syn::parse_quote!(#name);
    let meant = items.without_aliases(&ty, Origin::User).ok();
    let block = meant.and_then(|(origin, ty)| items.structure(&type_name(ty)?.to_string(), origin));
    block.map_or(&[], |block| &block.methods)
}

fn trace_entry(mut evaluator: Evaluator, signature: &Signature) -> Result<Body> {
    evaluator.graph.line = signature.place().span().start().line as u32;
    let mut values: Vec<Option<Value>> = Vec::new();
    let mut borrows = Vec::new();
    for parameter in &signature.parameters {
        let name = parameter.name.to_string();
        values.push(match &parameter.kind {
            ParameterKind::Tensor(_) => None,
            ParameterKind::Scalar(dtype) => Some(evaluator.scalar(&name, *dtype)),
            ParameterKind::Block { host, mutable } => {
                borrows.push(*mutable);
                Some(Value::Block(evaluator.borrow_model(&name, host, *mutable)))
            }
            ParameterKind::Optimizer { optimizer, host } => Some(evaluator.borrow_optimizer(&name, optimizer, host)),
            ParameterKind::Gradients { host, mutable } => Some(evaluator.borrow_gradients(&name, host, *mutable)),
        });
    }
    let mut arguments = Vec::new();
    for (parameter, value) in signature.parameters.iter().zip(values) {
        arguments.push(match (&parameter.kind, value) {
            (ParameterKind::Tensor(shape), _) => {
                let storage = tensor_storage(&mut evaluator, parameter.name.to_string(), Role::Input, shape);
                Value::Tensor(evaluator.graph.load(storage))
            }
            (_, value) => value.expect("only tensors wait for their buffers"),
        });
    }

    // With no block to take the mode from, `dropout` drops, as in `torch.nn.functional`.
    evaluator.set_training(borrows.is_empty() || borrows.contains(&true));
    let receiver: Option<Value> = signature.host.is_some().then(|| arguments.remove(0));
    let returned = evaluator.call_function(&signature.function, receiver, Arguments::positional(arguments))?;
    let returned = if signature.returns_tuple { returned.as_list()?.to_vec() } else { vec![returned] };

    let mut result_words = Vec::new();
    for (position, (outcome, value)) in signature.results.iter().zip(returned).enumerate() {
        let name = if signature.returns_tuple { format!("result.{position}") } else { "result".into() };
        let (storage, dtype) = match outcome {
            Outcome::Tensor(shape) => (tensor_storage(&mut evaluator, name, Role::Output, shape), shape.dtype),
            Outcome::Scalar(dtype) => {
                result_words.push(evaluator.interface.words);
                (evaluator.word(name, Role::Output, *dtype), *dtype)
            }
        };
        let value = evaluator.tensor_as(&value, dtype)?;
        evaluator.write(storage, value);
    }
    let (mut graph, mut interface) = evaluator.finish();
    if graph.leaks_from_a_scan() {
        refuse!("a value from inside a `scan` is used after it; give it as the carry or the output");
    }
    let inspection = inspection::inspect(signature, &mut graph, &mut interface)?;
    Ok(Body { graph, interface, result_words, inspection })
}

fn tensor_storage(evaluator: &mut Evaluator, name: String, role: Role, shape: &TensorShape) -> usize {
    let buffer = evaluator.interface.new_buffers(1);
    evaluator.graph.add_storage(Storage { buffer, ..Storage::new(name, role, shape.sizes.clone(), shape.dtype) })
}
