//! Turns a block's type into a tree of members, and lays out its parameters and buffers.
//!
//! The layout depends on the declaration alone, never on what entry points do with it.

use crate::diagnostic::{Locate, Result, refuse, suggestion};
use crate::eval::{Arguments, Evaluator, Value};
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
    /// `None` where `#[when]` does not hold.
    pub fields: Vec<(String, Option<Rc<Member>>)>,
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
    pub fn of(evaluator: &mut Evaluator, ty: &Type) -> Result<Model> {
        let mut builder = Builder { evaluator, slots: Vec::new(), ignored_keys: Vec::new(), members: 0 };
        let root = Rc::new(builder.member(ty, "", &[])?);
        let mut slots = builder.slots;
        let mut keys = HashSet::new();
        if let Some(twin) = slots.iter().find(|slot| !keys.insert(slot.key.clone())) {
            refuse!(at ty, "two tensors have the key \"{}\"", twin.key);
        }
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
        Ok(Model { root, slots, trained, trained_bytes, bytes, ignored_keys: builder.ignored_keys })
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
}

impl Builder<'_, '_> {
    /// `attributes` are those of the field that holds it.
    fn member(&mut self, ty: &Type, key: &str, attributes: &[Attribute]) -> Result<Member> {
        self.members += 1;
        if self.members > MAX_MEMBERS {
            refuse!(at ty, "a model has at most {MAX_MEMBERS} blocks and tensors");
        }
        let first = self.slots.len();
        let kind = match (bare_type(ty), type_name(ty)) {
            (Type::Tuple(tuple), _) => self.sequence(tuple.elems.iter(), key, attributes)?,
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
        let Some(declaration) = items.structure(name, self.evaluator.origin()).filter(|found| !found.is_optimizer())
        else {
            if ["Tensor", "f32", "u32", "usize", "bool"].contains(&name) {
                refuse!("a field cannot be a `{name}`; use `Param![..]`, `Buffer![..]`, or a const parameter");
            }
            let module = items.module(self.evaluator.origin());
            let known = module.structs.keys().chain(module.imports.keys()).chain(items.library.structs.keys());
            refuse!("there is no block named `{name}`{}", suggestion(name, known.map(String::as_str)));
        };
        let mut arguments = Arguments::default();
        for argument in syntax::type_arguments(ty)? {
            arguments.push(argument.name.as_ref(), self.evaluator.constant(&argument.value)?).at(&argument.value)?;
        }
        self.evaluator.enter(declaration.origin, Vec::new())?;
        let instance = self.constants(declaration, arguments).and_then(|constants| {
            self.ignore_keys(&declaration.item.attrs, key)?;
            let fields = declaration.item.fields.iter().enumerate().map(|(index, field)| self.field(field, index, key));
            let fields = fields.collect::<Result<_>>()?;
            Ok(Instance { declaration: Rc::clone(declaration), constants, aliases: Vec::new(), fields })
        });
        self.evaluator.leave(instance)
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
        let names: Vec<String> =
            parameters.iter().map(|parameter| parameter.ident.to_string().to_lowercase()).collect();
        let given = arguments.bind(&block.to_string(), &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut constants = Vec::new();
        for ((parameter, name), given) in parameters.into_iter().zip(&names).zip(given) {
            let value = match (given, &parameter.default) {
                (Some(value), _) => value,
                (None, Some((_, default))) => self.evaluator.constant(default)?,
                (None, None) => refuse!("`{block}` needs `{name}`"),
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

    fn field(&mut self, field: &Field, index: usize, outer_key: &str) -> Result<(String, Option<Rc<Member>>)> {
        let known = ["init", "when", "frozen", "key", "transient", "packed", "cache_length", "cache_rows", "zero_row"];
        let is_library = self.evaluator.origin() == Origin::Library;
        syntax::check_attributes(&field.attrs, if is_library { &known } else { &known[..5] })?;
        let name = field.ident.as_ref().map_or(index.to_string(), |name| syn::ext::IdentExt::unraw(name).to_string());
        if let Some(when) = attribute(&field.attrs, "when")
            && !self.condition(when)?
        {
            return Ok((name, None));
        }
        let own_key = match attribute(&field.attrs, "key") {
            Some(key) => self.evaluator.constant(&attribute_value(key)?)?.as_text().at(key)?.to_string(),
            None => name.clone(),
        };
        let mut member = self.member(&field.ty, &joined(outer_key, &own_key), &field.attrs)?;
        member.is_frozen = match attribute(&field.attrs, "frozen") {
            Some(frozen) if !attribute_values(frozen)?.is_empty() => self.condition(frozen)?,
            frozen => frozen.is_some(),
        };
        self.slots[member.slots.clone()].iter_mut().for_each(|slot| slot.is_frozen |= member.is_frozen);
        if let Some(transient) = attribute(&field.attrs, "transient").filter(|_| !holds_only_tensors(&member)) {
            refuse!(at transient, "only a `Buffer![..]` can be transient");
        }
        for init in field.attrs.iter().filter(|attribute| attribute.path().is_ident("init")) {
            for written in attribute_values(init)? {
                self.initialise(&written, &member)?;
            }
        }
        Ok((name, Some(Rc::new(member))))
    }

    /// `written` is an initialiser, or `name = initialiser` for each tensor of that name in a block.
    fn initialise(&mut self, written: &Expr, member: &Member) -> Result<()> {
        let (suffix, initialiser) = match syntax::bare(written) {
            Expr::Assign(assign) => (format!(".{}", assign.left.to_token_stream()).replace(' ', ""), &*assign.right),
            _ if holds_only_tensors(member) => (String::new(), written),
            _ => refuse!(at written, "on a block, name the tensor: `#[init(weight = {})]`", written.to_token_stream()),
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
        if !found && !member.slots.is_empty() {
            refuse!(at written, "this field has no tensor named `{}`", &suffix[1..]);
        }
        Ok(())
    }

    fn condition(&mut self, attribute: &Attribute) -> Result<bool> {
        let condition = attribute_value(attribute)?;
        self.evaluator.constant(&condition)?.as_bool().at(&condition)
    }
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
