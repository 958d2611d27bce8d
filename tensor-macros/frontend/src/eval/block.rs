//! References to the parts of a borrowed model.

use crate::diagnostic::{Fault, Result, Topic, advice, listed, refuse, suggestion};
use crate::hosts::{Instance, Member, MemberKind};
use std::rc::Rc;

/// A part of a borrowed model.
#[derive(Clone)]
pub struct BlockRef {
    pub(super) model: usize,
    pub member: Rc<Member>,
    pub training: bool,
    pub(super) writable: bool,
}

impl BlockRef {
    pub fn describe(&self) -> String {
        match &self.member.kind {
            MemberKind::Tensor => "a parameter or buffer".into(),
            MemberKind::Block(instance) => format!("the block `{}`", instance.declaration.item.ident),
            MemberKind::Sequence(members) => format!("a sequence of {}", members.len()),
        }
    }

    /// The block's instance, or `None` for a tensor or a sequence.
    pub fn instance(&self) -> Option<&Instance> {
        if let MemberKind::Block(instance) = &self.member.kind { Some(instance) } else { None }
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.instance().is_some_and(|instance| instance.fields.iter().any(|(field, _)| field == name))
    }

    /// Whether the block has a field or a method of this name.
    pub fn has_member(&self, name: &str) -> bool {
        self.instance().is_some_and(|instance| instance.declaration.member_names().iter().any(|member| member == name))
    }

    pub fn field(&self, name: &str) -> Result<BlockRef> {
        let instance = match (&self.member.kind, name.parse::<usize>()) {
            (MemberKind::Sequence(members), Ok(index)) if index < members.len() => {
                return Ok(self.child(&members[index]));
            }
            (MemberKind::Block(instance), _) => instance,
            _ if name == "forward" => {
                refuse!("{} has no `forward`; call the field itself: `self.field(x)`", self.describe())
            }
            _ => refuse!("{} has no field or method `{name}`{}", self.describe(), advice(Topic::Operation, name)),
        };
        match instance.fields.iter().find(|(field, _)| field == name) {
            Some((_, Some(member))) => Ok(self.child(member)),
            Some(_) if instance.poisoned.iter().any(|field| field == name) => Err(Fault::consequence()),
            Some(_) => refuse!("{} has no `{name}` here, because its `#[when]` does not hold", self.describe()),
            None if instance.declaration.methods_named(name).next().is_some() => {
                refuse!(
                    "`{name}` is not a field of {}; call a method with `(..)`, on an instance that has it",
                    self.describe()
                )
            }
            None => refuse!("{} has no field or method `{name}`{}", self.describe(), field_hint(instance, name)),
        }
    }

    pub fn members(&self) -> Result<Vec<BlockRef>> {
        let MemberKind::Sequence(members) = &self.member.kind else {
            refuse!("{} is not an array or a tuple", self.describe())
        };
        Ok(members.iter().map(|member| self.child(member)).collect())
    }

    /// Its parameters and buffers, in the order of their declarations.
    pub(super) fn tensors(&self) -> Vec<BlockRef> {
        match &self.member.kind {
            MemberKind::Tensor => vec![self.clone()],
            kind => kind.children().flat_map(|member| self.child(member).tensors()).collect(),
        }
    }

    fn child(&self, member: &Rc<Member>) -> BlockRef {
        let thawed = !member.is_frozen;
        BlockRef {
            model: self.model,
            member: Rc::clone(member),
            training: self.training && thawed,
            writable: self.writable && thawed,
        }
    }
}

fn field_hint(instance: &Instance, name: &str) -> String {
    let constant = instance.constants.iter().find(|(parameter, _)| parameter.eq_ignore_ascii_case(name));
    let fields: Vec<String> = instance.fields.iter().map(|(field, _)| format!("`{field}`")).collect();
    let hints = [
        constant.map_or(String::new(), |(parameter, _)| {
            format!("; inside the block's own methods, its parameter is `{parameter}`")
        }),
        suggestion(name, instance.declaration.member_names().iter().map(String::as_str)),
        advice(Topic::Operation, name),
        advice(Topic::Field, name),
        if (1..=8).contains(&fields.len()) { format!("; it has {}", listed(&fields, "and")) } else { String::new() },
    ];
    hints.into_iter().find(|hint| !hint.is_empty()).unwrap_or_default()
}
