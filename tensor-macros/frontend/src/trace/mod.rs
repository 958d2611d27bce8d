//! Finds a module's entry points, and evaluates each into a graph.

mod entry;
mod modes;
mod overhangs;

use crate::builtins;
use crate::declared::Hosts;
use crate::diagnostic::{Fault, Report, Result};
use crate::eval::{Interface, Overhangs, Value};
use crate::hosts::{HostType, MemberKind, Optimizer};
use crate::inspection::{self, Inspection};
use crate::items::{Function, Items};
use crate::origin::Origin;
use crate::signature::{Signature, place};
use crate::syntax::{bare_type, generic_arguments, is_public, type_name};
use entry::Attempt;
use std::rc::Rc;
use syn::{FnArg, GenericArgument, Ident, ItemConst, ReceiverKind, Type};
use tensor_compiler::graph::Graph;

pub struct Traced {
    pub constants: Vec<(ItemConst, Value)>,
    /// The host types that the module itself declares. `optimizers` has its optimizers.
    pub hosts: Vec<Rc<HostType>>,
    pub optimizers: Vec<Rc<Optimizer>>,
    pub entries: Vec<Entry>,
    /// The entry points whose signatures have an error, each with its host type's name.
    pub unresolved: Vec<(Rc<Function>, Option<Ident>)>,
}

pub struct Entry {
    pub signature: Signature,
    /// The body is `None` if the entry point has an error.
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
        let value = report.keep(builtins::evaluator(items, Origin::User).module_constant(Origin::User, item))?;
        Some((item.clone(), value))
    });
    let constants = constants.collect();
    let mut known = Hosts::declared(items, Origin::User, report);
    let (hosts, optimizers) = (known.models.clone(), known.optimizers.clone());

    let free = items.user.functions.values().map(|function| (function, None));
    let methods = hosts.iter().flat_map(|host| methods_of(items, host).iter().map(move |method| (method, Some(host))));
    let (mut entries, mut unresolved) = (Vec::new(), Vec::new());
    let public: Vec<_> = free.chain(methods).filter(|(function, _)| is_public(&function.visibility)).collect();
    for &(function, host) in public.iter().filter(|(function, host)| !host.is_some_and(|host| lacks(host, function))) {
        let placed = |fault: Fault| fault.leaving(function.origin).at(place(function, host));
        let mut evaluator = builtins::evaluator(items, function.origin);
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
        let (requirements, overhangs) = (&evaluator.graph.requirements, Overhangs::default());
        let attempt = Attempt { items, signature: &signature, requirements, overhangs, evaluating: Vec::new() };
        let body = is_sound.then(|| report.keep(trace_entry(attempt).map_err(placed))).flatten();
        entries.push(Entry { signature, body });
    }
    inspection::check_placement(items, |function| public.iter().any(|(entry, _)| Rc::ptr_eq(entry, function)), report);
    Traced { constants, hosts, optimizers, entries, unresolved }
}

fn methods_of<'a>(items: &'a Items, host: &HostType) -> &'a [Rc<Function>] {
    let name = &host.name;
    let ty: Type = syn::parse_quote!(#name);
    let meant = items.without_aliases(&ty, Origin::User).ok();
    let block = meant.and_then(|(origin, ty)| items.structure(&type_name(ty)?.to_string(), origin));
    block.map_or(&[], |block| &block.methods)
}

/// Whether `host` is a frozen alias of a block, and the block's `method` would write or train it.
fn lacks(host: &HostType, method: &Function) -> bool {
    let is_self = |ty: &Type| type_name(ty).is_some_and(|name| name == "Self");
    let needs_thawed = |input: &FnArg| match input {
        FnArg::Receiver(receiver) => matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_))),
        FnArg::Typed(typed) => {
            let Type::Reference(reference) = bare_type(&typed.ty) else { return false };
            // An optimizer and `Gradients` take their model's type.
            let is_for_self = generic_arguments(&reference.elem)
                .any(|argument| matches!(argument, GenericArgument::Type(model) if is_self(model)));
            is_for_self || (reference.mutability.is_some() && is_self(&reference.elem))
        }
    };
    host.model.as_ref().is_some_and(|model| model.root.is_frozen)
        && (method.origin != Origin::User || method.owner() != Some(&host.name))
        && method.signature.inputs.iter().any(needs_thawed)
}

fn trace_entry(attempt: Attempt) -> Result<Body> {
    let trace = overhangs::settle(&attempt);
    modes::check(&Attempt { overhangs: trace.overhangs.clone(), ..attempt }, &trace)?;
    trace.body
}
