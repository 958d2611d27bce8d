//! `#[inspect]` and `#[check(..)]`: what they add to an entry point's graph, and the words of a failed check.

use crate::diagnostic::{Fault, Report, Result, refuse};
use crate::eval::Interface;
use crate::items::{Function, Items};
use crate::signature::Signature;
use crate::syntax::{as_ident, attribute, attribute_values, is_public};
use std::collections::HashMap;
use std::rc::Rc;
use syn::Attribute;
use tensor_compiler::graph::{DType, Graph, Guard, Op, Role, Storage, Value};
use tensor_compiler::inspect::{Kept, Rule, Suspect, count_breaches, keep_names, suspects};
use tensor_compiler::size::Size;

pub struct Inspection {
    pub kept: Vec<Kept>,
    /// The guards that count NaNs, by position.
    pub checks: Vec<usize>,
}

/// A guard, and the value that decides its place among the others.
struct OrderedGuard {
    value: Value,
    guard: Guard,
    message: String,
    /// Whether `#[check]` added it.
    is_check: bool,
}

/// Gives `None`, and changes nothing, for an entry point that has neither attribute.
pub fn inspect(signature: &Signature, graph: &mut Graph, interface: &mut Interface) -> Result<Option<Inspection>> {
    let attributes = &signature.function.attributes;
    let rule = rule(attributes)?;
    if rule.is_none() && attribute(attributes, "inspect").is_none() {
        return Ok(None);
    }
    // The suspects are chosen first, so that a value which is computed only to be kept cannot fail the call.
    let suspects = rule.map(|rule| (rule, suspects(graph)));
    let (written, kept) = (graph.writes.clone(), keep_names(graph));
    let Some((rule, suspects)) = suspects else { return Ok(Some(Inspection { kept, checks: Vec::new() })) };

    let mut names: HashMap<Value, String> = HashMap::new();
    for &(storage, value) in &written {
        let Storage { name, role, .. } = &graph.storages[storage];
        names.insert(value, format!("the {}`{name}`", if *role == Role::State { "new " } else { "" }));
    }
    names.extend(kept.iter().rev().map(|variable| (variable.value, format!("`{}`", variable.name))));

    // Guards follow the graph's order, since a bad label causes the NaNs after it, and a NaN may cause a later one.
    let values: HashMap<usize, Value> = written.into_iter().collect();
    let earlier = std::mem::take(&mut graph.guards).into_iter().zip(std::mem::take(&mut interface.guard_messages));
    let mut guards: Vec<_> = earlier
        .map(|(guard, message)| OrderedGuard { value: values[&guard.storage], guard, message, is_check: false })
        .collect();
    for (number, suspect) in suspects.iter().enumerate() {
        let guard = add_count(graph, interface, format!("check.{number}"), suspect.value, rule);
        let message = message(signature, graph, suspect, rule, &names);
        guards.push(OrderedGuard { value: suspect.value, guard, message, is_check: true });
    }
    guards.sort_by_key(|ordered| ordered.value);
    let checks =
        guards.iter().enumerate().filter(|(_, ordered)| ordered.is_check).map(|(position, _)| position).collect();
    (graph.guards, interface.guard_messages) =
        guards.into_iter().map(|ordered| (ordered.guard, ordered.message)).unzip();
    Ok(Some(Inspection { kept, checks }))
}

/// Reports `#[check]` and `#[inspect]` where they would do nothing.
pub fn check_placement(items: &Items, is_entry: impl Fn(&Rc<Function>) -> bool, report: &mut Report) {
    // Another module may make a host type of a public block, whose public methods are then entry points.
    let methods = items.user.structs.values().flat_map(|block| {
        let is_exported = is_public(&block.item.vis) && !block.is_optimizer();
        block.methods.iter().filter(move |method| !is_exported || !is_public(&method.visibility))
    });
    for function in items.user.functions.values().chain(methods).filter(|function| !is_entry(function)) {
        for name in ["check", "inspect"] {
            let Some(misplaced) = attribute(&function.attributes, name) else { continue };
            let message = format!("`#[{name}]` goes on the `pub fn` that the host calls, and covers all that it calls");
            report.keep(Err::<(), _>(Fault::from(message).at(misplaced)));
        }
    }
}

fn rule(attributes: &[Attribute]) -> Result<Option<Rule>> {
    let Some(check) = attribute(attributes, "check") else { return Ok(None) };
    match &attribute_values(check)?.iter().map(as_ident).collect::<Vec<_>>()[..] {
        [Some(name)] if *name == "finite" => Ok(Some(Rule::Finite)),
        [Some(name)] if *name == "not_nan" => Ok(Some(Rule::NotNan)),
        _ => refuse!(at check, "write `#[check(finite)]`, or `#[check(not_nan)]` to allow infinities"),
    }
}

fn add_count(graph: &mut Graph, interface: &mut Interface, name: String, value: Value, rule: Rule) -> Guard {
    let storage = graph.add_storage(interface.new_word(name, Role::Output, DType::U32));
    let count = count_breaches(graph, value, rule);
    graph.writes.push((storage, count));
    Guard { storage, limit: Size::ONE }
}

/// The message of a failed check. It names no kernel yet, since there is no plan.
fn message(
    signature: &Signature,
    graph: &Graph,
    Suspect { value, is_gradient, aliases }: &Suspect,
    rule: Rule,
    names: &HashMap<Value, String>,
) -> String {
    let fault =
        format!("{} in {{value}} of its elements", if rule == Rule::Finite { "NaN or infinite" } else { "NaN" });
    if let Op::Load(storage) = graph[*value].op {
        return format!(
            "`{}` was already {fault} when `{}` was called",
            graph.storages[storage].name,
            signature.path()
        );
    }
    let subject = match (aliases.first().map(|alias| &names[alias]), is_gradient) {
        (Some(name), true) => format!("{name}, a gradient through this line,"),
        (Some(name), false) => name.clone(),
        (None, true) => "a gradient through this line".into(),
        (None, false) => "a value of this line".into(),
    };
    format!("{}:{}: {subject} is {fault}", signature.place().span().file(), graph.line_of(*value))
}
