//! What a call borrows from the host: models, optimizers and scalar words.
//!
//! Effects follow program order. Each storage has a current value, which a write replaces; earlier
//! values stay in the graph, and the compiler decides when the memory may change.

use super::{Arguments, Evaluator, Value};
use crate::blocks::{Member, MemberKind, Model, Slot, Transience};
use crate::diagnostic::{Result, refuse, suggestion};
use crate::hosts::HostType;
use crate::items::{Function, Struct};
use crate::optimizer::Optimizer;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use tensor_compiler::Layout;
use tensor_compiler::autodiff::gradients;
use tensor_compiler::graph::{self, DType, Graph, Guard, Op, Role, Storage, WORDS};
use tensor_compiler::size::{ShapeText, Size};

/// What the generated method must pass, beyond its signature. Scalar arguments and hyperparameters
/// take the first words, in the order of the parameters.
pub struct Interface {
    pub buffers: usize,
    pub words: usize,
    /// Words that get fresh random bits at each call.
    pub random_words: Vec<usize>,
    /// For each guard, a message in which `{value}` and `{limit}` are filled in.
    pub guard_messages: Vec<String>,
}

impl Default for Interface {
    fn default() -> Self {
        Interface { buffers: WORDS + 1, words: 0, random_words: Vec::new(), guard_messages: Vec::new() }
    }
}

#[derive(Default)]
pub(super) struct State {
    models: Vec<BorrowedModel>,
    optimizers: Vec<BorrowedOptimizer>,
    /// Storages are made on first use. This finds them by buffer and offset.
    storages: HashMap<(usize, usize), usize>,
    /// Every value that a storage has had, oldest first.
    versions: HashMap<usize, Vec<graph::Value>>,
    writes: BTreeMap<usize, graph::Value>,
    /// The field that each value was read from.
    fields: HashMap<graph::Value, BlockRef>,
}

struct BorrowedModel {
    name: String,
    host: Rc<HostType>,
    model: Rc<Model>,
    buffer: usize,
}

struct BorrowedOptimizer {
    name: String,
    optimizer: Rc<Optimizer>,
    host: Rc<HostType>,
    settings: Vec<Value>,
    /// Each kind of state has a buffer, starting with this one.
    buffer: usize,
}

/// A part of a borrowed model.
#[derive(Clone)]
pub struct BlockRef {
    model: usize,
    pub member: Rc<Member>,
    pub training: bool,
    writable: bool,
}

#[derive(Clone)]
pub struct OptimizerRef {
    index: usize,
    /// Inside `update`: the model and slot of the parameter.
    parameter: Option<(usize, usize)>,
    /// The kind of state that a field expression has chosen.
    state: Option<usize>,
}

/// By model and slot.
pub struct Gradients(BTreeMap<(usize, usize), graph::Value>);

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

    pub fn field(&self, name: &str) -> Result<BlockRef> {
        let known: Vec<String> = match (&self.member.kind, name.parse::<usize>()) {
            (MemberKind::Sequence(members), Ok(index)) if index < members.len() => {
                return Ok(self.child(&members[index]));
            }
            (MemberKind::Block(instance), _) => match instance.fields.iter().find(|(field, _)| field == name) {
                Some((_, Some(member))) => return Ok(self.child(member)),
                Some((_, None)) => {
                    refuse!("{} has no `{name}` here, because its `#[when]` does not hold", self.describe())
                }
                None => {
                    let methods = instance.declaration.methods.iter().map(|method| method.signature.ident.to_string());
                    instance.fields.iter().map(|(field, _)| field.clone()).chain(methods).collect()
                }
            },
            _ => Vec::new(),
        };
        refuse!(
            "{} has no field or method `{name}`{}",
            self.describe(),
            suggestion(name, known.iter().map(String::as_str))
        )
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
        let model = Rc::clone(host.model.as_ref().expect("only sound modules are evaluated"));
        let block = BlockRef {
            model: self.state.models.len(),
            member: Rc::clone(&model.root),
            training: mutable,
            writable: mutable,
        };
        let buffer = self.new_buffers(1);
        self.state.models.push(BorrowedModel { name: name.into(), host: Rc::clone(host), model, buffer });
        block
    }

    pub fn borrow_optimizer(&mut self, name: &str, optimizer: &Rc<Optimizer>, host: &Rc<HostType>) -> Value {
        let mut settings = Vec::new();
        for setting in &optimizer.settings {
            let suffix = |index: usize| if setting.is_tuple { format!(".{index}") } else { String::new() };
            let words = setting.words.iter().enumerate();
            let mut words: Vec<Value> = words
                .map(|(index, (dtype, _))| self.scalar(&format!("{name}.{}{}", setting.name, suffix(index)), *dtype))
                .collect();
            settings.push(if setting.is_tuple { Value::List(words.into()) } else { words.remove(0) });
        }
        let (optimizer, host, buffer) =
            (Rc::clone(optimizer), Rc::clone(host), self.new_buffers(optimizer.states.len()));
        self.state.optimizers.push(BorrowedOptimizer { name: name.into(), optimizer, host, settings, buffer });
        Value::Optimizer(OptimizerRef { index: self.state.optimizers.len() - 1, parameter: None, state: None })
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

    pub fn assign_place(&mut self, place: &Value, value: &Value) -> Result<()> {
        let Some(storage) = self.storage_of(place) else {
            refuse!("`assign` writes a field, as in `self.count.assign(..)`")
        };
        if let Value::Block(block) = place {
            self.check_writable(block)?;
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

    fn check_writable(&self, block: &BlockRef) -> Result<()> {
        let name = &self.state.models[block.model].name;
        if !self.turns.is_empty() {
            refuse!("this writes to `{name}` inside a `scan`; carry the value, and write it after the loop");
        }
        if !block.writable {
            refuse!(
                "this writes to `{name}`, so the entry point must borrow it as `&mut`, and the part must not be `#[frozen]`"
            );
        }
        Ok(())
    }

    fn read(&mut self, storage: usize) -> graph::Value {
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
            Value::Optimizer(OptimizerRef { index, parameter: Some((model, slot)), state: Some(state) }) => {
                let borrowed = &self.state.optimizers[*index];
                let (kind, parameter) =
                    (&borrowed.optimizer.states[*state], &self.state.models[*model].model.slots[*slot]);
                let name = format!("{}.{}.{}", borrowed.name, parameter.key, kind.name);
                let whole = state_storage(name, parameter, borrowed.buffer + state);
                let scalar = Storage { shape: Vec::new(), layout: Layout::RowMajor, offset: 4 * slot, ..whole.clone() };
                Some(self.intern(if kind.is_scalar { scalar } else { whole }))
            }
            _ => None,
        }
    }

    fn slot_storage(&mut self, model: usize, slot: usize) -> usize {
        let borrowed = &self.state.models[model];
        let slot = &borrowed.model.slots[slot];
        self.intern(state_storage(format!("{}.{}", borrowed.name, slot.key), slot, borrowed.buffer))
    }

    fn intern(&mut self, storage: Storage) -> usize {
        *self.state.storages.entry((storage.buffer, storage.offset)).or_insert_with(|| {
            self.graph.storages.push(storage);
            self.graph.storages.len() - 1
        })
    }

    pub(super) fn optimizer_declaration(&self, optimizer: &OptimizerRef) -> &Rc<Struct> {
        &self.state.optimizers[optimizer.index].optimizer.declaration
    }

    /// Inside `update`, an optimizer can call its other methods.
    pub(super) fn optimizer_method(&self, optimizer: &OptimizerRef, name: &str) -> Option<Rc<Function>> {
        let declaration = self.optimizer_declaration(optimizer);
        declaration.methods_named(name).next().filter(|_| optimizer.parameter.is_some()).cloned()
    }

    pub(super) fn optimizer_field(&self, reference: &OptimizerRef, name: &str) -> Result<Value> {
        let BorrowedOptimizer { optimizer, settings, .. } = &self.state.optimizers[reference.index];
        if let Some(position) = optimizer.settings.iter().position(|setting| setting.name == name) {
            return Ok(settings[position].clone());
        }
        match optimizer.states.iter().position(|state| state.name == name) {
            state @ Some(_) if reference.parameter.is_some() => {
                Ok(Value::Optimizer(OptimizerRef { state, ..reference.clone() }))
            }
            Some(_) => refuse!("`{name}` belongs to one parameter, so only `update` can use it"),
            None => refuse!("`{}` has no field `{name}`", optimizer.declaration.item.ident),
        }
    }

    /// The gradients of every trained parameter that `loss` depends on.
    pub fn backward(&mut self, loss: graph::Value) -> Value {
        let (mut owners, mut sources) = (Vec::new(), Vec::new());
        for (model, borrowed) in self.state.models.iter().enumerate() {
            for (index, slot) in borrowed.model.slots.iter().enumerate().filter(|(_, slot)| slot.is_trained()) {
                let versions = self
                    .state
                    .storages
                    .get(&(borrowed.buffer, slot.offset))
                    .and_then(|storage| self.state.versions.get(storage));
                for &version in versions.into_iter().flatten() {
                    owners.push((model, index));
                    sources.push(version);
                }
            }
        }
        let mut sums = BTreeMap::new();
        for (owner, gradient) in owners.into_iter().zip(gradients(&mut self.graph, loss, &sources)) {
            let Some(gradient) = gradient else { continue };
            let add = |earlier: &graph::Value| self.graph.broadcast(graph::Function::Add, &[*earlier, gradient]);
            let sum = sums.get(&owner).map_or(Ok(gradient), add).expect("a parameter's gradients have its shape");
            sums.insert(owner, sum);
        }
        Value::Gradients(Rc::new(Gradients(sums)))
    }

    /// Updates each parameter of `block` that has a gradient. The others, and their state, stay.
    pub fn step(&mut self, optimizer: &OptimizerRef, block: &BlockRef, gradients: &Gradients) -> Result<()> {
        self.check_writable(block)?;
        let (borrowed, model) = (&self.state.optimizers[optimizer.index], &self.state.models[block.model]);
        if !Rc::ptr_eq(&borrowed.host, &model.host) {
            refuse!(
                "`{}` keeps state for a `{}`, but `{}` is a `{}`",
                borrowed.name,
                borrowed.host.name,
                model.name,
                model.host.name
            );
        }
        let update = Rc::clone(
            borrowed.optimizer.declaration.methods_named("update").next().expect("an optimizer has `update`"),
        );
        let own: Vec<_> =
            gradients.0.range((block.model, block.member.slots.start)..(block.model, block.member.slots.end)).collect();
        if own.is_empty() {
            refuse!("no gradient reaches a trained parameter of {}, so this step would do nothing", block.describe());
        }
        for (&(model, slot), &gradient) in own {
            let storage = self.slot_storage(model, slot);
            let old = self.read(storage);
            let receiver = Value::Optimizer(OptimizerRef { parameter: Some((model, slot)), ..optimizer.clone() });
            let new = self.call_function(
                &update,
                Some(receiver),
                Arguments::positional(vec![Value::Tensor(old), Value::Tensor(gradient)]),
            )?;
            let new = self.tensor_as(&new, self.graph[old].dtype)?;
            if self.graph[new].shape != self.graph[old].shape {
                let (wanted, got) = (ShapeText(&self.graph[old].shape), ShapeText(&self.graph[new].shape));
                refuse!("`update` must give the new parameter, of shape {wanted}, but it gives {got}");
            }
            self.write(storage, new);
        }
        Ok(())
    }
}

fn state_storage(name: String, slot: &Slot, buffer: usize) -> Storage {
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
