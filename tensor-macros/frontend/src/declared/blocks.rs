//! Turns a block's type into a tree of members.

use crate::diagnostic::{Blame, Fault, Locate, Result, Topic, hint, refuse};
use crate::eval::{Arguments, Callee, Evaluator, Value};
use crate::hosts::{Constant, Instance, Member, MemberKind, Model, Slot};
use crate::items::Struct;
use crate::syntax::{attribute, attribute_value, attribute_values, bare_type, parameter_names, type_name};
use quote::ToTokens;
use std::collections::HashSet;
use std::rc::Rc;
use syn::{Attribute, Type};
use tensor_abi::SCALES_SUFFIX;
use tensor_compiler::graph::Layout;

const MAX_MEMBERS: usize = 100_000;

/// Gives the model, and any mistakes in its fields. Entry points can still be checked against the sound fields.
pub(super) fn read(evaluator: &mut Evaluator, ty: &Type) -> Result<(Model, Option<Fault>)> {
    let mut builder = Builder {
        evaluator,
        slots: Vec::new(),
        ignored_keys: Vec::new(),
        onnx_graphs: Vec::new(),
        members: 0,
        fault: None,
    };
    let root = builder.member(ty, "", &[]).map_err(|fault| builder.with_earlier(fault))?;
    let mut keys = HashSet::new();
    if let Some(twin) = builder.slots.iter().find(|slot| !keys.insert(&slot.key)) {
        let fault = Fault::from(format!("two tensors have the key \"{}\"; change one's `#[key]`", twin.key));
        return Err(builder.with_earlier(fault.at(ty)));
    }
    let quantized = builder.slots.iter().filter(|slot| matches!(slot.layout, Layout::Quantized(_)));
    if let Some(taken) = quantized.map(|slot| format!("{}{SCALES_SUFFIX}", slot.key)).find(|key| keys.contains(key)) {
        let fault = Fault::from(format!(
            "a file needs the key \"{taken}\" for a quantised weight's scales; give that tensor another `#[key]`"
        ));
        return Err(builder.with_earlier(fault.at(ty)));
    }
    Ok((Model::new(root, builder.slots, builder.ignored_keys, builder.onnx_graphs), builder.fault))
}

pub(super) struct Builder<'a, 'items> {
    pub evaluator: &'a mut Evaluator<'items>,
    pub slots: Vec<Slot>,
    ignored_keys: Vec<String>,
    onnx_graphs: Vec<(String, String)>,
    members: usize,
    pub fault: Option<Fault>,
}

impl Builder<'_, '_> {
    fn with_earlier(&mut self, fault: Fault) -> Fault {
        self.fault.take().unwrap_or_else(Fault::consequence).and(fault)
    }

    fn count(&mut self, members: usize) -> Result<()> {
        self.members += members;
        if self.members > MAX_MEMBERS {
            refuse!(finally "a model has at most {MAX_MEMBERS} blocks and tensors");
        }
        Ok(())
    }

    /// Builds a member of type `ty`. `attributes` are those of the field that holds it.
    pub fn member(&mut self, ty: &Type, key: &str, attributes: &[Attribute]) -> Result<Member> {
        self.count(1)?;
        self.evaluator.descend()?;
        let member = self.build_member(ty, key, attributes);
        self.evaluator.ascend();
        member.at(ty)
    }

    fn build_member(&mut self, ty: &Type, key: &str, attributes: &[Attribute]) -> Result<Member> {
        let first = self.slots.len();
        let kind = match (bare_type(ty), type_name(ty)) {
            (Type::Tuple(tuple), _) => self.tuple(tuple, key, attributes)?,
            (Type::Array(array), _) => {
                let length = self.evaluator.constant(&array.len)?.as_count().at(&array.len)?;
                self.array(&array.elem, length, key, attributes)?
            }
            (Type::Macro(call), Some(name)) if name == "Param" || name == "Buffer" => {
                self.slot(&call.mac, key, attributes, name == "Param").at(ty)?;
                MemberKind::Tensor
            }
            (_, Some(name)) => {
                let (items, origin) = (self.evaluator.items, self.evaluator.origin());
                if let Some((origin, alias)) = items.alias(&name.to_string(), origin) {
                    let (_, arguments) = self.evaluator.type_arguments(&alias.generics, ty)?;
                    self.evaluator.enter(origin, Vec::new()).at(ty)?;
                    let defined = self.evaluator.define_parameters(&alias.ident, &alias.generics, arguments);
                    let mut member = defined.and_then(|_| {
                        let mut member = self.member(&alias.ty, key, attributes)?;
                        self.apply_format(&alias.attrs, &mut member).map(|()| member)
                    });
                    if let Ok(Member { kind: MemberKind::Block(instance), .. }) = &mut member {
                        instance.aliases.push((origin, alias.ident.clone()));
                    }
                    return self.evaluator.leave(member).at(ty);
                }
                return self.instance(ty, &name.to_string(), key).at(ty);
            }
            _ => refuse!(at ty, "a field is a `Param![..]`, a `Buffer![..]`, a block, or an array or tuple of those"),
        };
        Ok(Member { kind, slots: first..self.slots.len(), is_frozen: false })
    }

    /// Each member of a tuple has its own type, so the mistakes of all are collected.
    fn tuple(&mut self, tuple: &syn::TypeTuple, key: &str, attributes: &[Attribute]) -> Result<MemberKind> {
        let (mut members, mut fault) = (Vec::new(), None::<Fault>);
        for (index, ty) in tuple.elems.iter().enumerate() {
            match self.member(ty, &joined(key, &index.to_string()), attributes) {
                Ok(member) => members.push(Rc::new(member)),
                Err(failure) if self.evaluator.looks_further(&failure) => {
                    fault = fault.into_iter().chain([failure]).reduce(Fault::and)
                }
                Err(failure) => return Err(failure),
            }
        }
        fault.map_or(Ok(MemberKind::Sequence(members)), Err)
    }

    /// An array's members are alike, so all but the first are copies under other keys.
    fn array(&mut self, ty: &Type, length: usize, key: &str, attributes: &[Attribute]) -> Result<MemberKind> {
        let mut members = Vec::new();
        if length == 0 {
            return Ok(MemberKind::Sequence(members));
        }
        let (first_key, members_before, ignored_before) = (joined(key, "0"), self.members, self.ignored_keys.len());
        let graphs_before = self.onnx_graphs.len();
        let first = Rc::new(self.member(ty, &first_key, attributes)?);
        let graphs = self.onnx_graphs[graphs_before..].to_vec();
        let (count, ignored) = (self.members - members_before, self.ignored_keys[ignored_before..].to_vec());
        members.push(Rc::clone(&first));
        for index in 1..length {
            self.count(count).at(ty)?;
            let member_key = joined(key, &index.to_string());
            let renamed = |key: &str| format!("{member_key}{}", &key[first_key.len()..]);
            members.push(first.moved(self.slots.len() - first.slots.start));
            for slot in first.slots.clone() {
                self.slots.push(Slot { key: renamed(&self.slots[slot].key), ..self.slots[slot].clone() });
            }
            self.ignored_keys.extend(ignored.iter().map(|key| renamed(key)));
            self.onnx_graphs.extend(graphs.iter().map(|(key, fingerprint)| (renamed(key), fingerprint.clone())));
        }
        Ok(MemberKind::Sequence(members))
    }

    fn instance(&mut self, ty: &Type, name: &str, key: &str) -> Result<Member> {
        let (items, first) = (self.evaluator.items, self.slots.len());
        let declaration = match items.structure(name, self.evaluator.origin()) {
            Some(found) if found.is_optimizer() => {
                refuse!(
                    "an optimizer is not a field; the host holds it, and an entry point takes `opt: &mut {name}<Self>`"
                )
            }
            Some(found) => found,
            None if ["Tensor", "f32", "f64", "u32", "i32", "i64", "usize", "bool", "String"].contains(&name) => {
                refuse!("a field cannot be a `{name}`; use `Param![..]`, `Buffer![..]`, or a const parameter")
            }
            None => {
                let known = items.type_names(self.evaluator.origin()).chain(["Param", "Buffer"]);
                refuse!(at type_name(ty), "there is no block named `{name}`{}", hint(Topic::Block, name, known));
            }
        };
        let (written, arguments) = self.evaluator.type_arguments(&declaration.item.generics, ty)?;
        self.evaluator.enter(declaration.origin, Vec::new())?;
        let instance = self.constants(declaration, arguments.clone()).and_then(|constants| {
            self.ignore_keys(&declaration.item.attrs, key)?;
            if let Some(found) = attribute(&declaration.item.attrs, "onnx_graph") {
                let fingerprint = self.evaluator.constant(&attribute_value(found)?)?.as_text().at(found)?.to_string();
                self.onnx_graphs.push((key.into(), fingerprint));
            }
            let (fields, aliases, poisoned) = (Vec::new(), Vec::new(), Vec::new());
            let mut instance = Instance { declaration: Rc::clone(declaration), constants, aliases, fields, poisoned };
            self.fields(&mut instance, key)?;
            let mut member =
                Member { kind: MemberKind::Block(instance), slots: first..self.slots.len(), is_frozen: false };
            self.apply_format(&declaration.item.attrs, &mut member).map(|()| member)
        });
        self.evaluator.leave(instance).map_err(|fault| {
            let names = parameter_names(&declaration.item.generics);
            let parameters: Vec<&str> = names.iter().map(String::as_str).collect();
            let callee = Callee { name, parameters: &parameters, is_operation: false };
            let named =
                |name: &str| written.iter().rfind(|argument| argument.name.as_ref().is_some_and(|label| label == name));
            self.evaluator.explain(fault, &callee, arguments).at_blamed(|blame| match blame {
                Blame::Position(position) => Some(written.get(position)?.value.to_token_stream()),
                Blame::Parameter(name) => Some(named(&name)?.value.to_token_stream()),
                Blame::Label(name) => Some(named(&name)?.name.to_token_stream()),
            })
        })
    }

    fn fields(&mut self, instance: &mut Instance, key: &str) -> Result<()> {
        for (index, field) in instance.declaration.item.fields.iter().enumerate() {
            let name =
                field.ident.as_ref().map_or(index.to_string(), |name| syn::ext::IdentExt::unraw(name).to_string());
            if instance.fields.iter().any(|(known, _)| *known == name) {
                refuse!(at field.ident, "the field `{name}` is declared twice");
            }
            let first = self.slots.len();
            let member = match self.field(field, &name, key).at(field) {
                Err(fault) if self.evaluator.looks_further(&fault) => {
                    self.slots.truncate(first);
                    self.fault = Some(self.with_earlier(fault));
                    instance.poisoned.push(name.clone());
                    None
                }
                member => member?,
            };
            instance.fields.push((name, member));
        }
        Ok(())
    }

    fn ignore_keys(&mut self, attributes: &[Attribute], key: &str) -> Result<()> {
        for found in attributes.iter().filter(|attribute| attribute.path().is_ident("ignore_keys")) {
            for pattern in attribute_values(found)? {
                self.ignored_keys.push(joined(key, self.evaluator.constant(&pattern)?.as_text().at(&pattern)?));
            }
        }
        Ok(())
    }

    fn constants(&mut self, declaration: &Struct, arguments: Arguments) -> Result<Vec<(String, Constant)>> {
        let (block, generics) = (&declaration.item.ident, &declaration.item.generics);
        let values = self.evaluator.define_parameters(block, generics, arguments)?;
        let constant = |(parameter, value): (&syn::ConstParam, Value)| {
            let name = parameter.ident.to_string();
            let Some(constant) = value.to_constant() else {
                let found = self.evaluator.describe(&value);
                refuse!("`{}` of `{block}` should be a constant, but it is {found}", name.to_lowercase());
            };
            Ok((name, constant))
        };
        generics.const_params().zip(values).map(constant).collect()
    }
}

pub(super) fn joined(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() { format!("{outer}{inner}") } else { format!("{outer}.{inner}") }
}
