//! Finds the parameters that an optimizer steps but that no gradient reaches, in any entry point.

use super::Warning;
use crate::diagnostic::listed;
use crate::eval::{SlotRange, Training};
use crate::hosts::{Member, MemberKind, Model};
use crate::origin::Origin;
use crate::syntax::{as_ident, attribute_values};
use crate::trace::Traced;
use proc_macro2::Span;
use std::collections::BTreeSet;
use syn::Attribute;
use syn::spanned::Spanned;

/// A warning names at most this many keys.
const MAX_KEYS: usize = 3;

/// `traced` has no errors. Only the module's own host types count, since it cannot see how others are trained.
pub fn warnings(traced: &Traced) -> Vec<Warning> {
    let all = || traced.entries.iter().filter_map(|entry| Some(&entry.body.as_ref()?.interface.training));
    let mut warnings = Vec::new();
    for host in &traced.hosts {
        let slots = |ranges: fn(&Training) -> &[SlotRange]| -> BTreeSet<usize> {
            let of_this_host = all().flat_map(ranges).filter(|range| range.host_id == host.address.id);
            of_this_host.flat_map(|range| range.slots.clone()).collect()
        };
        let reached = slots(|training| &training.differentiated);
        // If no slot is reached, the gradients come from the host or from another module.
        if reached.is_empty() || allows_unused(&host.attributes) {
            continue;
        }
        let mut idle = &(&slots(|training| &training.stepped) - &slots(|training| &training.written)) - &reached;
        idle.retain(|&slot| host.sound().slots[slot].is_trained());
        let mut search = Search { model: host.sound(), idle, found: Vec::new() };
        search.within(&host.sound().root, None, host.name.span());
        warnings.extend(search.found.into_iter().map(|(place, keys)| Warning {
            name: "UNTRAINED",
            place,
            message: message(&keys),
        }));
    }
    warnings
}

struct Search<'a> {
    model: &'a Model,
    idle: BTreeSet<usize>,
    found: Vec<(Span, Vec<&'a str>)>,
}

impl Search<'_> {
    /// Reports the outermost of the user's fields that is idle as a whole, or else the innermost.
    fn within(&mut self, member: &Member, field: Option<Span>, host: Span) {
        let (model, idle): (_, Vec<usize>) = (self.model, self.idle.range(member.slots.clone()).copied().collect());
        if idle.is_empty() {
            return;
        }
        let is_partly_trained =
            idle.len() < member.slots.clone().filter(|&slot| model.slots[slot].is_trained()).count();
        match &member.kind {
            MemberKind::Sequence(members) => members.iter().for_each(|child| self.within(child, field, host)),
            MemberKind::Block(instance) if allows_unused(&instance.declaration.item.attrs) => {}
            MemberKind::Block(instance) => {
                let is_visible = instance.declaration.origin == Origin::User && (is_partly_trained || field.is_none());
                for (written, (_, child)) in instance.declaration.item.fields.iter().zip(&instance.fields) {
                    let place = || written.ident.as_ref().map_or_else(|| written.ty.span(), |name| name.span());
                    if let Some(child) = child.as_ref().filter(|_| !allows_unused(&written.attrs)) {
                        self.within(child, if is_visible { Some(place()) } else { field }, host);
                    }
                }
            }
            MemberKind::Tensor => {
                let (place, key) = (field.unwrap_or(host), &*model.slots[idle[0]].key);
                match self.found.iter_mut().find(|(known, _)| known.start() == place.start()) {
                    Some((_, keys)) => keys.push(key),
                    None => self.found.push((place, vec![key])),
                }
            }
        }
    }
}

fn allows_unused(attributes: &[Attribute]) -> bool {
    let allowances =
        attributes.iter().filter(|attribute| attribute.path().is_ident("allow") || attribute.path().is_ident("expect"));
    let mut lints = allowances.flat_map(|allowance| attribute_values(allowance).unwrap_or_default());
    lints.any(|lint| as_ident(&lint).is_some_and(|name| name == "unused" || name == "dead_code"))
}

fn message(keys: &[&str]) -> String {
    let mut names: Vec<String> = keys.iter().take(MAX_KEYS).map(|key| format!("`{key}`")).collect();
    names.extend((keys.len() > MAX_KEYS).then(|| format!("{} more", keys.len() - MAX_KEYS)));
    format!(
        "no gradient reaches {}, so training changes nothing there; use the field in a loss with no `detach` or \
         comparison on the way, or mark it `#[frozen]` or `#[allow(unused)]`",
        listed(&names, "and")
    )
}
