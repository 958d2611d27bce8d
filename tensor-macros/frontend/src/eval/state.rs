//! What a call borrows from the host: models, their storages and scalar words.
//!
//! Effects follow program order. Each storage has a current value, which a write replaces; earlier
//! values stay in the graph, and the compiler decides when the memory may change.

use super::gradients::BorrowedGradients;
use super::optimizers::BorrowedOptimizer;
use super::{Evaluator, Value};
use crate::blocks::{Instance, Member, MemberKind, Model, Slot, Transience};
use crate::diagnostic::{Fault, Result, Topic, advice, listed, refuse, suggestion};
use crate::hosts::HostType;
use crate::untrained::Training;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use tensor_compiler::Layout;
use tensor_compiler::graph::{self, DType, Graph, Guard, Op, Role, Storage, WORDS};
use tensor_compiler::size::{ShapeText, Size};

/// What the generated method must pass, beyond its signature. Scalar arguments and hyperparameters
/// take the first words, in the order of the parameters. A word that it does not fill is zero.
pub struct Interface {
    pub buffers: usize,
    pub words: usize,
    /// Words that get fresh random bits at each call.
    pub random_words: Vec<usize>,
    /// For each guard, a message in which `{value}` and `{limit}` are filled in.
    pub guard_messages: Vec<String>,
    pub training: Training,
}

impl Default for Interface {
    fn default() -> Self {
        Interface {
            buffers: WORDS + 1,
            words: 0,
            random_words: Vec::new(),
            guard_messages: Vec::new(),
            training: Training::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub models: Vec<BorrowedModel>,
    pub optimizers: Vec<BorrowedOptimizer>,
    pub gradients: Vec<BorrowedGradients>,
    /// Storages are made on first use. This finds them by buffer and offset.
    pub storages: HashMap<(usize, usize), usize>,
    /// Every value that a storage has had, oldest first.
    pub versions: HashMap<usize, Vec<graph::Value>>,
    writes: BTreeMap<usize, graph::Value>,
    /// The field that each value was read from.
    fields: HashMap<graph::Value, BlockRef>,
}

pub(super) struct BorrowedModel {
    pub name: String,
    pub host: Rc<HostType>,
    pub model: Rc<Model>,
    pub buffer: usize,
    pub writable: bool,
}

/// A part of a borrowed model.
#[derive(Clone)]
pub struct BlockRef {
    pub(super) model: usize,
    pub member: Rc<Member>,
    pub training: bool,
    writable: bool,
}

impl BlockRef {
    pub fn describe(&self) -> String {
        match &self.member.kind {
            MemberKind::Tensor => "a parameter or buffer".into(),
            MemberKind::Block(instance) => format!("the block `{}`", instance.declaration.item.ident),
            MemberKind::Sequence(members) => format!("a sequence of {}", members.len()),
        }
    }

    pub fn has_field(&self, name: &str) -> bool {
        matches!(&self.member.kind, MemberKind::Block(instance) if instance.fields.iter().any(|(field, _)| field == name))
    }

    /// Whether it has a field or a method of this name.
    pub fn has_member(&self, name: &str) -> bool {
        matches!(&self.member.kind, MemberKind::Block(own) if own.declaration.member_names().iter().any(|own| own == name))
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
            Some(_) if instance.spoilt.iter().any(|field| field == name) => Err(Fault::consequence()),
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

impl Evaluator<'_> {
    pub fn finish(mut self) -> (Graph, Interface) {
        self.graph.writes = self.state.writes.into_iter().collect();
        (self.graph, self.interface)
    }

    /// The first of `count` new buffers.
    pub fn new_buffers(&mut self, count: usize) -> usize {
        self.interface.buffers += count;
        self.interface.buffers - count
    }

    pub fn add_storage(&mut self, storage: Storage) -> usize {
        self.graph.storages.push(storage);
        self.graph.storages.len() - 1
    }

    /// A storage in the next word. A `bool` is held as a `u32`.
    pub fn word(&mut self, name: String, role: Role, dtype: DType) -> usize {
        let offset = 4 * self.interface.words;
        self.interface.words += 1;
        let dtype = dtype.max(DType::U32);
        self.add_storage(Storage {
            name,
            role,
            shape: Vec::new(),
            dtype,
            layout: Layout::RowMajor,
            buffer: WORDS,
            offset,
        })
    }

    /// A scalar that the call passes in the next word.
    pub fn scalar(&mut self, name: &str, dtype: DType) -> Value {
        let storage = self.word(name.into(), Role::Scalar, dtype);
        let word = self.graph.load(storage);
        Value::Tensor(self.graph.cast(word, dtype))
    }

    pub fn random_word(&mut self) -> Value {
        self.interface.random_words.push(self.interface.words);
        self.scalar(&format!("random.{}", self.interface.random_words.len() - 1), DType::U32)
    }

    pub fn write(&mut self, storage: usize, value: graph::Value) {
        // The new contents start a fresh history, as they do after an in-place update in PyTorch.
        let value = self.graph.cast(value, self.graph.storages[storage].dtype);
        let value = self.graph.detach(value);
        self.state.versions.entry(storage).or_default().push(value);
        self.state.writes.insert(storage, value);
    }

    /// Fails the call, before any state is written, unless the scalar `value` is below `limit`.
    pub fn guard(&mut self, value: graph::Value, limit: Size, message: String) {
        let storage = self.word(format!("guard.{}", self.graph.guards.len()), Role::Output, DType::U32);
        self.write(storage, value);
        self.graph.guards.push(Guard { storage, limit });
        self.interface.guard_messages.push(message);
    }

    /// The argument that `value` was computed from, for a message.
    pub fn argument_behind(&self, value: graph::Value) -> Option<&str> {
        let (mut pending, mut seen) = (vec![value], std::collections::HashSet::new());
        while let Some(value) = pending.pop() {
            match self.graph[value].op {
                Op::Load(storage) => return Some(&self.graph.storages[storage].name),
                _ => pending.extend(self.graph[value].inputs.iter().rev().filter(|input| seen.insert(**input))),
            }
        }
        None
    }

    pub fn borrow_model(&mut self, name: &str, host: &Rc<HostType>, mutable: bool) -> BlockRef {
        let model = Rc::clone(host.sound());
        let block = BlockRef {
            model: self.state.models.len(),
            member: Rc::clone(&model.root),
            training: mutable,
            writable: mutable,
        };
        let buffer = self.new_buffers(1);
        self.state.models.push(BorrowedModel {
            name: name.into(),
            host: Rc::clone(host),
            model,
            buffer,
            writable: mutable,
        });
        block
    }

    pub(super) fn member_value(&mut self, member: BlockRef) -> Result<Value> {
        self.read_place(Value::Block(member))
    }

    /// The current contents of a parameter, buffer or optimizer state. Other values stay as they are.
    pub(super) fn read_place(&mut self, place: Value) -> Result<Value> {
        let Some(storage) = self.storage_of(&place) else { return Ok(place) };
        let contents = self.read(storage);
        if let Value::Block(field) = place {
            self.state.fields.insert(contents, field);
        }
        Ok(Value::Tensor(contents))
    }

    /// The parameter or buffer that `contents` was read from, as a place to assign to.
    pub fn field_behind(&self, contents: graph::Value) -> Option<Value> {
        self.state.fields.get(&contents).cloned().map(Value::Block)
    }

    /// A block as it is, or the parameter or buffer that a tensor was read from.
    pub fn block_behind(&self, value: &Value) -> Result<BlockRef> {
        match value {
            Value::Block(block) => Ok(block.clone()),
            Value::Tensor(contents) if let Some(field) = self.state.fields.get(contents) => Ok(field.clone()),
            other => other.mismatch("a block, or a field of one"),
        }
    }

    pub fn assign_place(&mut self, place: &Value, value: &Value) -> Result<()> {
        let Some(storage) = self.storage_of(place) else {
            refuse!("`assign` writes a field, as in `self.count.assign(..)`")
        };
        if let Value::Block(block) = place {
            self.check_writable(block)?;
            self.interface.training.written.push(self.slots_of(block));
        }
        let Storage { name, shape, dtype, .. } = self.graph.storages[storage].clone();
        let tensor = if let Value::Tensor(tensor) = value { *tensor } else { self.tensor_as(value, dtype)? };
        let own = &self.graph[tensor];
        if own.dtype > dtype || graph::broadcast_shapes(&[&own.shape, &shape]).ok().as_ref() != Some(&shape) {
            refuse!(
                "`{name}` holds {} of shape {}, so it cannot take {}",
                dtype.name(),
                ShapeText(&shape),
                self.describe(value)
            );
        }
        let tensor = self.graph.expand(tensor, &shape);
        self.write(storage, tensor);
        Ok(())
    }

    /// Its host type's id, and its slots there.
    pub(super) fn slots_of(&self, block: &BlockRef) -> (u64, std::ops::Range<usize>) {
        (self.state.models[block.model].host.address.id, block.member.slots.clone())
    }

    pub(super) fn check_writable(&self, block: &BlockRef) -> Result<()> {
        let name = &self.state.models[block.model].name;
        if !self.turns.is_empty() {
            refuse!("this writes to `{name}` inside a `scan`; carry the value, and write it after the loop");
        }
        if !self.state.models[block.model].writable {
            refuse!("this writes to `{name}`, so the entry point must borrow it as `&mut`");
        }
        if !block.writable {
            refuse!("this writes to a `#[frozen]` or `#[bf16]` part of `{name}`, which never changes");
        }
        Ok(())
    }

    pub(super) fn read(&mut self, storage: usize) -> graph::Value {
        *self
            .state
            .versions
            .entry(storage)
            .or_insert_with(|| vec![self.graph.load(storage)])
            .last()
            .expect("a storage has a value")
    }

    fn storage_of(&mut self, place: &Value) -> Option<usize> {
        match place {
            Value::Block(block) if matches!(block.member.kind, MemberKind::Tensor) => {
                Some(self.slot_storage(block.model, block.member.slots.start))
            }
            Value::Optimizer(optimizer) => self.optimizer_storage(optimizer),
            _ => None,
        }
    }

    pub(super) fn slot_storage(&mut self, model: usize, slot: usize) -> usize {
        let borrowed = &self.state.models[model];
        let slot = &borrowed.model.slots[slot];
        self.intern(state_storage(format!("{}.{}", borrowed.name, slot.key), slot, borrowed.buffer))
    }

    pub(super) fn intern(&mut self, storage: Storage) -> usize {
        *self.state.storages.entry((storage.buffer, storage.offset)).or_insert_with(|| {
            self.graph.storages.push(storage);
            self.graph.storages.len() - 1
        })
    }
}

fn field_hint(instance: &Instance, name: &str) -> String {
    let constant = instance.constants.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    let fields: Vec<String> = instance.fields.iter().map(|(field, _)| format!("`{field}`")).collect();
    let hints = [
        constant
            .map_or(String::new(), |(own, _)| format!("; inside the block's own methods, its parameter is `{own}`")),
        suggestion(name, instance.declaration.member_names().iter().map(String::as_str)),
        advice(Topic::Operation, name),
        advice(Topic::Field, name),
        if (1..=8).contains(&fields.len()) { format!("; it has {}", listed(&fields, "and")) } else { String::new() },
    ];
    hints.into_iter().find(|hint| !hint.is_empty()).unwrap_or_default()
}

pub(super) fn state_storage(name: String, slot: &Slot, buffer: usize) -> Storage {
    Storage {
        name,
        role: if slot.transience == Some(Transience::CacheRows) { Role::Cache } else { Role::State },
        shape: slot.sizes(),
        dtype: slot.dtype,
        layout: slot.layout.clone(),
        buffer,
        offset: slot.offset,
    }
}
