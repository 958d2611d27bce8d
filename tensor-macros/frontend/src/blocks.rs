//! Turns a block's type into a tree of members, and lays out its parameters and buffers.
//!
//! The layout depends on the declaration alone, never on what entry points do with it.

use crate::diagnostic::{Blame, Fault, Locate, Result, Topic, hint, refuse, suggestion};
use crate::eval::{Arguments, Callee, Evaluator, Value};
use crate::init::Init;
use crate::items::{Origin, Struct};
use crate::syntax::{self, TensorType, attribute, attribute_value, attribute_values, bare_type, type_name};
use quote::ToTokens;
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;
use syn::{Attribute, Expr, Field, GenericParam, Ident, Type};
use tensor_compiler::Layout;
use tensor_compiler::graph::{DType, Function};
use tensor_compiler::size::Size;

const MAX_MEMBERS: usize = 100_000;
/// Each tensor starts on a cache line.
const ALIGNMENT: usize = 64;

/// A parameter or buffer.
pub struct Slot {
    pub key: String,
    pub shape: Vec<i64>,
    pub dtype: DType,
    pub layout: Layout,
    pub init: Init,
    /// A row that starts at zero whatever `init` says.
    pub zero_row: Option<usize>,
    pub is_parameter: bool,
    pub is_frozen: bool,
    pub transience: Option<Transience>,
    pub offset: usize,
}

/// Why a buffer is never saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transience {
    Plain,
    /// It counts a cache's rows, and the host may lower it.
    CacheLength,
    /// Only the rows below the length matter, so the rest may be written at any time and need no clearing.
    CacheRows,
}

impl Slot {
    pub fn is_trained(&self) -> bool {
        self.is_parameter && !self.is_frozen
    }

    pub fn sizes(&self) -> Vec<Size> {
        self.shape.iter().map(|&size| size.into()).collect()
    }
}

pub struct Member {
    pub kind: MemberKind,
    /// Every slot at or below it.
    pub slots: Range<usize>,
    pub is_frozen: bool,
}

pub enum MemberKind {
    Tensor,
    Block(Instance),
    /// An array or a tuple.
    Sequence(Vec<Rc<Member>>),
}

/// A struct with values for its const parameters.
pub struct Instance {
    pub declaration: Rc<Struct>,
    pub constants: Vec<(String, Value)>,
    /// Those that its type was written through, by module and name.
    pub aliases: Vec<(Origin, Ident)>,
    /// `None` where `#[when]` does not hold, and for the spoilt ones.
    pub fields: Vec<(String, Option<Rc<Member>>)>,
    /// The fields that have an error.
    pub spoilt: Vec<String>,
}

/// A host type's contents, in one allocation. Trained parameters come first, so that an optimizer's
/// state can have the same offsets.
pub struct Model {
    pub root: Rc<Member>,
    pub slots: Vec<Slot>,
    /// The slots of the trained parameters, in order.
    pub trained: Vec<usize>,
    pub trained_bytes: usize,
    pub bytes: usize,
    /// Each block's `#[ignore_keys]`, under that block's key.
    pub ignored_keys: Vec<String>,
}

impl Model {
    /// With the mistakes in its fields, if it has any. Entry points can still be checked against the others.
    pub fn of(evaluator: &mut Evaluator, ty: &Type) -> Result<(Model, Option<Fault>)> {
        let mut builder = Builder { evaluator, slots: Vec::new(), ignored_keys: Vec::new(), members: 0, fault: None };
        let root = Rc::new(builder.member(ty, "", &[]).map_err(|fault| builder.with_earlier(fault))?);
        let mut keys = HashSet::new();
        if let Some(twin) = builder.slots.iter().find(|slot| !keys.insert(&slot.key)) {
            let fault = Fault::from(format!("two tensors have the key \"{}\"; change one's `#[key]`", twin.key));
            return Err(builder.with_earlier(fault.at(ty)));
        }
        let mut slots = builder.slots;
        let mut bytes = 0;
        let [trained_bytes, bytes] = [true, false].map(|trained| {
            for slot in slots.iter_mut().filter(|slot| slot.is_trained() == trained) {
                slot.offset = bytes;
                bytes += (slot.layout.elements(&slot.sizes()).bound() as usize * slot.dtype.bytes())
                    .next_multiple_of(ALIGNMENT);
            }
            bytes
        });
        let trained = (0..slots.len()).filter(|&slot| slots[slot].is_trained()).collect();
        Ok((Model { root, slots, trained, trained_bytes, bytes, ignored_keys: builder.ignored_keys }, builder.fault))
    }

    /// How many trained parameters come before `slot`.
    pub fn trained_position(&self, slot: usize) -> usize {
        self.trained.partition_point(|&other| other < slot)
    }
}

struct Builder<'a, 'items> {
    evaluator: &'a mut Evaluator<'items>,
    slots: Vec<Slot>,
    ignored_keys: Vec<String>,
    members: usize,
    fault: Option<Fault>,
}

impl Builder<'_, '_> {
    fn with_earlier(&mut self, fault: Fault) -> Fault {
        self.fault.take().unwrap_or_else(Fault::consequence).and(fault)
    }

    /// `attributes` are those of the field that holds it.
    fn member(&mut self, ty: &Type, key: &str, attributes: &[Attribute]) -> Result<Member> {
        self.members += 1;
        if self.members > MAX_MEMBERS {
            refuse!(finally "a model has at most {MAX_MEMBERS} blocks and tensors");
        }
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
                self.sequence(std::iter::repeat_n(&*array.elem, length), key, attributes)?
            }
            (Type::Macro(call), Some(name)) if name == "Param" || name == "Buffer" => {
                self.slot(&call.mac, key, attributes, name == "Param").at(ty)?;
                MemberKind::Tensor
            }
            (_, Some(name)) => {
                let (items, origin) = (self.evaluator.items, self.evaluator.origin());
                if let Some((origin, alias)) = items.alias(&name.to_string(), origin) {
                    self.evaluator.enter(origin, Vec::new()).at(ty)?;
                    let mut member = self.member(&alias.ty, key, attributes);
                    if let Ok(Member { kind: MemberKind::Block(instance), .. }) = &mut member {
                        instance.aliases.push((origin, alias.ident.clone()));
                    }
                    return self.evaluator.leave(member).at(ty);
                }
                MemberKind::Block(self.instance(ty, &name.to_string(), key).at(ty)?)
            }
            _ => refuse!(at ty, "a field is a `Param![..]`, a `Buffer![..]`, a block, or an array or tuple of those"),
        };
        Ok(Member { kind, slots: first..self.slots.len(), is_frozen: false })
    }

    /// Unlike an array's, its members each have mistakes of their own.
    fn tuple(&mut self, tuple: &syn::TypeTuple, key: &str, attributes: &[Attribute]) -> Result<MemberKind> {
        let (mut members, mut fault) = (Vec::new(), None::<Fault>);
        for (index, ty) in tuple.elems.iter().enumerate() {
            match self.member(ty, &joined(key, &index.to_string()), attributes) {
                Ok(member) => members.push(Rc::new(member)),
                Err(own) if self.evaluator.looks_further(&own) => {
                    fault = fault.into_iter().chain([own]).reduce(Fault::and)
                }
                Err(own) => return Err(own),
            }
        }
        fault.map_or(Ok(MemberKind::Sequence(members)), Err)
    }

    fn sequence<'t>(
        &mut self,
        types: impl Iterator<Item = &'t Type>,
        key: &str,
        attributes: &[Attribute],
    ) -> Result<MemberKind> {
        let members = types
            .enumerate()
            .map(|(index, ty)| self.member(ty, &joined(key, &index.to_string()), attributes).map(Rc::new));
        members.collect::<Result<_>>().map(MemberKind::Sequence)
    }

    fn slot(&mut self, call: &syn::Macro, key: &str, attributes: &[Attribute], is_parameter: bool) -> Result<()> {
        let (sizes, dtype) = TensorType::in_model(&call.tokens)?;
        let mut shape = Vec::new();
        for written in &sizes {
            if syntax::declared_dimension(written).is_some() {
                refuse!(at written, "a field's sizes are constants; only an entry point's arguments have bounded ones");
            }
            // A list stands for several sizes.
            for size in self.evaluator.constant(written)?.as_sizes().at(written)? {
                shape.push(Value::Int(size).as_integer().at(written)?);
            }
        }
        if is_parameter && !dtype.is_float() {
            refuse!("a parameter is trained, so it is f32; a `Buffer![..]` can hold {}", dtype.name());
        }
        let transient = attribute(attributes, "transient");
        if let Some(transient) = transient.filter(|_| is_parameter) {
            refuse!(at transient, "only a `Buffer![..]` can be transient");
        }
        let zero_row = attribute(attributes, "zero_row").map(|row| self.evaluator.constant(&attribute_value(row)?));
        let slot = Slot {
            zero_row: zero_row.transpose()?.and_then(|row| row.as_count().ok()),
            key: key.into(),
            dtype,
            layout: if attribute(attributes, "packed").is_some() { Layout::Panels } else { Layout::RowMajor },
            init: if is_parameter { Init::default_for(&shape) } else { Init::Constant(0.0) },
            shape,
            is_parameter,
            is_frozen: false,
            transience: [
                ("transient", Transience::Plain),
                ("cache_length", Transience::CacheLength),
                ("cache_rows", Transience::CacheRows),
            ]
            .into_iter()
            .find_map(|(name, kind)| attribute(attributes, name).map(|_| kind)),
            offset: 0,
        };
        self.evaluator.graph.check_shape(&slot.sizes())?;
        self.slots.push(slot);
        Ok(())
    }

    fn instance(&mut self, ty: &Type, name: &str, key: &str) -> Result<Instance> {
        let items = self.evaluator.items;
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
                let module = items.module(self.evaluator.origin());
                let own = module.structs.keys().chain(module.aliases.keys()).chain(module.imports.keys());
                let known =
                    own.map(String::as_str).chain(items.library.structs.keys().copied()).chain(["Param", "Buffer"]);
                refuse!(at type_name(ty), "there is no block named `{name}`{}", hint(Topic::Block, name, known));
            }
        };
        let (mut arguments, written) = (Arguments::default(), syntax::type_arguments(ty)?);
        for argument in &written {
            arguments.push(argument.name.as_ref(), self.evaluator.constant(&argument.value)?).at(&argument.value)?;
        }
        self.evaluator.enter(declaration.origin, Vec::new())?;
        let instance = self.constants(declaration, arguments.clone()).and_then(|constants| {
            self.ignore_keys(&declaration.item.attrs, key)?;
            let (fields, aliases, spoilt) = (Vec::new(), Vec::new(), Vec::new());
            let mut instance = Instance { declaration: Rc::clone(declaration), constants, aliases, fields, spoilt };
            self.fields(&mut instance, key).map(|()| instance)
        });
        self.evaluator.leave(instance).map_err(|fault| {
            let names = parameter_names(declaration);
            let parameters: Vec<&str> = names.iter().map(String::as_str).collect();
            let callee = Callee { name, parameters: &parameters, is_operation: false };
            let named = |name: &str| written.iter().rfind(|own| own.name.as_ref().is_some_and(|own| own == name));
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
                    instance.spoilt.push(name.clone());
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

    fn constants(&mut self, declaration: &Struct, arguments: Arguments) -> Result<Vec<(String, Value)>> {
        let (block, mut parameters) = (&declaration.item.ident, Vec::new());
        for parameter in &declaration.item.generics.params {
            let GenericParam::Const(parameter) = parameter else {
                refuse!(at parameter, "a block takes only const parameters")
            };
            parameters.push(parameter);
        }
        let names = parameter_names(declaration);
        let given = arguments.bind(&block.to_string(), &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut constants = Vec::new();
        for ((parameter, name), given) in parameters.into_iter().zip(&names).zip(given) {
            let value = match (given, &parameter.default) {
                (Some(value), _) => value,
                (None, Some((_, default))) => self.evaluator.constant(default)?,
                (None, None) => refuse!("`{block}![{}]` needs `{name}`", names.join(", ")),
            };
            let value = self.evaluator.conform(value, &parameter.ty, &format!("`{name}` of `{block}`"))?;
            if !value.is_constant() && !matches!(value, Value::DType(_)) {
                refuse!("`{name}` of `{block}` should be a constant, but it is {}", self.evaluator.describe(&value));
            }
            self.evaluator.define(&parameter.ident.to_string(), value.clone(), false);
            constants.push((parameter.ident.to_string(), value));
        }
        Ok(constants)
    }

    fn field(&mut self, field: &Field, name: &str, outer_key: &str) -> Result<Option<Rc<Member>>> {
        let known =
            ["init", "when", "frozen", "bf16", "key", "transient", "packed", "cache_length", "cache_rows", "zero_row"];
        let is_library = self.evaluator.origin() == Origin::Library;
        syntax::check_attributes(&field.attrs, if is_library { &known } else { &known[..6] })?;
        if let Some(when) = attribute(&field.attrs, "when")
            && !self.condition(when)?
        {
            return Ok(None);
        }
        let own_key = match attribute(&field.attrs, "key") {
            Some(key) => self.evaluator.constant(&attribute_value(key)?)?.as_text().at(key)?.to_string(),
            None => name.into(),
        };
        let mut member = self.member(&field.ty, &joined(outer_key, &own_key), &field.attrs)?;
        let is_bf16 = self.flag(&field.attrs, "bf16")?;
        member.is_frozen = self.flag(&field.attrs, "frozen")? || is_bf16;
        for slot in &mut self.slots[member.slots.clone()] {
            slot.is_frozen |= member.is_frozen;
            // Biases and norms' scales are few, and their rounding would reach every result.
            if is_bf16 && slot.is_parameter && slot.shape.len() >= 2 {
                slot.dtype = DType::Bf16;
            }
        }
        if let Some(transient) = attribute(&field.attrs, "transient").filter(|_| !holds_only_tensors(&member)) {
            refuse!(at transient, "only a `Buffer![..]` can be transient");
        }
        for init in field.attrs.iter().filter(|attribute| attribute.path().is_ident("init")) {
            for written in attribute_values(init)? {
                self.initialise(&written, &member)?;
            }
        }
        Ok(Some(Rc::new(member)))
    }

    /// `written` is an initialiser, or `name = initialiser` for each tensor of that name in a block.
    fn initialise(&mut self, written: &Expr, member: &Member) -> Result<()> {
        let (suffix, initialiser) = match syntax::bare(written) {
            Expr::Assign(assign) => (format!(".{}", assign.left.to_token_stream()).replace(' ', ""), &*assign.right),
            _ if holds_only_tensors(member) => (String::new(), written),
            _ => {
                refuse!(at written, "on a block, name the tensor: `#[init(weight = {})]`", written.to_token_stream().to_string().replace(" (", "("))
            }
        };
        let mut found = false;
        for slot in self.slots[member.slots.clone()].iter_mut().filter(|slot| slot.key.ends_with(&suffix)) {
            slot.init = Init::evaluate(self.evaluator, initialiser, &slot.shape)?;
            let is_exact = |value: f64| Function::Cast.evaluate(&[(value as f32).into()], slot.dtype) == value;
            if !slot.dtype.is_float() && !matches!(slot.init, Init::Constant(value) if is_exact(value)) {
                refuse!(at written, "a {} buffer starts at a constant that both it and an f32 can hold", slot.dtype.name());
            }
            found = true;
        }
        if !found && !member.slots.is_empty() && self.fault.is_none() {
            let known = self.slots[member.slots.clone()].iter().filter_map(|slot| slot.key.rsplit('.').next());
            refuse!(at written, "this field has no tensor named `{}`{}", &suffix[1..], suggestion(&suffix[1..], known));
        }
        Ok(())
    }

    /// Whether an attribute is there, alone or with a condition that holds.
    fn flag(&mut self, attributes: &[Attribute], name: &str) -> Result<bool> {
        match attribute(attributes, name) {
            Some(found) if !attribute_values(found)?.is_empty() => self.condition(found),
            found => Ok(found.is_some()),
        }
    }

    fn condition(&mut self, attribute: &Attribute) -> Result<bool> {
        let condition = attribute_value(attribute)?;
        self.evaluator.constant(&condition)?.as_bool().at(&condition)
    }
}

fn parameter_names(declaration: &Struct) -> Vec<String> {
    declaration.item.generics.const_params().map(|parameter| parameter.ident.to_string().to_lowercase()).collect()
}

fn holds_only_tensors(member: &Member) -> bool {
    match &member.kind {
        MemberKind::Tensor => true,
        MemberKind::Block(_) => false,
        MemberKind::Sequence(members) => members.iter().all(|member| holds_only_tensors(member)),
    }
}

fn joined(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() { format!("{outer}{inner}") } else { format!("{outer}.{inner}") }
}
