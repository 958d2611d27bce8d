//! The models, optimizers and gradients that a call borrows, and the contents of their storages.
//!
//! Effects follow program order. Each storage has a current value, which a write replaces; earlier
//! values stay in the graph, and the compiler decides when the memory may change.

use super::{BlockRef, Evaluator, Interface, SlotRange, Value, are_wide_integers};
use crate::diagnostic::{Result, refuse};
use crate::hosts::{HostType, MemberKind, Model, Optimizer, Slot, Transience};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use tensor_compiler::graph::{self, Graph, Role, Storage};
use tensor_compiler::size::ShapeText;

#[derive(Default)]
pub(super) struct State {
    pub models: Vec<BorrowedModel>,
    pub optimizers: Vec<BorrowedOptimizer>,
    pub gradients: Vec<BorrowedGradients>,
    /// Each storage's number, by its buffer and offset. A storage is made on first use.
    pub storages: HashMap<(usize, usize), usize>,
    /// Every value that a storage has had, oldest first.
    pub versions: HashMap<usize, Vec<graph::Value>>,
    /// During a sparse step, the rows that stand for the whole of a storage.
    pub rows: HashMap<usize, graph::Value>,
    writes: BTreeMap<usize, graph::Value>,
    pub cache_writes: usize,
    /// The field that each value was read from.
    fields: HashMap<graph::Value, BlockRef>,
    /// The tensors that stand before an `.assign`, and that may be written.
    pub assigned_parts: HashSet<graph::Value>,
}

pub(super) struct BorrowedModel {
    pub name: String,
    pub host: Rc<HostType>,
    pub model: Rc<Model>,
    pub buffer: usize,
    pub writable: bool,
}

pub(super) struct BorrowedOptimizer {
    pub name: String,
    pub optimizer: Rc<Optimizer>,
    pub host: Rc<HostType>,
    /// The optimizer's hyperparameters start at this word. Each trained parameter's copy of them follows.
    pub first_word: usize,
    /// Each kind of state has a buffer, starting with this one.
    pub buffer: usize,
}

pub(super) struct BorrowedGradients {
    pub name: String,
    pub host: Rc<HostType>,
    pub buffer: usize,
    pub writable: bool,
    /// Each trained parameter's mark, once this call has settled it.
    pub known_marks: Vec<Option<bool>>,
}

impl Evaluator<'_> {
    pub fn finish(mut self) -> (Graph, Interface) {
        self.graph.writes = self.state.writes.into_iter().collect();
        (self.graph, self.interface)
    }

    /// Whether anything has been written to the model that was borrowed under `name`.
    pub fn has_written(&self, name: &str) -> bool {
        let mut written = self.state.writes.keys().map(|&storage| self.graph.storages[storage].buffer);
        written.any(|buffer| self.state.models.iter().any(|model| model.name == name && model.buffer == buffer))
    }

    pub fn write(&mut self, storage: usize, value: graph::Value) {
        // The new contents start a fresh history, as they do after an in-place update in PyTorch.
        let value = self.graph.cast(value, self.graph.storages[storage].dtype);
        let value = self.graph.detach(value);
        if let Some(rows) = self.state.rows.get_mut(&storage) {
            *rows = value;
            return;
        }
        self.state.versions.entry(storage).or_default().push(value);
        self.state.writes.insert(storage, value);
        self.effects += 1;
        self.state.cache_writes += usize::from(self.graph.storages[storage].role == Role::Cache);
    }

    pub fn borrow_model(&mut self, name: &str, host: &Rc<HostType>, mutable: bool) -> BlockRef {
        let model = Rc::clone(host.sound());
        let is_thawed = mutable && !model.root.is_frozen;
        let block = BlockRef {
            model: self.state.models.len(),
            member: Rc::clone(&model.root),
            training: is_thawed,
            writable: is_thawed,
        };
        let buffer = self.interface.new_buffers(1);
        self.state.models.push(BorrowedModel {
            name: name.into(),
            host: Rc::clone(host),
            model,
            buffer,
            writable: mutable,
        });
        block
    }

    /// The current contents of a parameter, buffer or optimizer state. Other values stay as they are.
    pub(super) fn read_place(&mut self, place: Value) -> Value {
        let Some(storage) = self.storage_of(&place) else { return place };
        let contents = self.read(storage);
        if let Value::Block(field) = place {
            self.state.fields.insert(contents, field);
        }
        Value::Tensor(contents)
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

    /// `place` is a field, or a view of one.
    pub fn assign_place(&mut self, place: &Value, value: &Value) -> Result<()> {
        let part = match place {
            Value::Tensor(view) if self.state.assigned_parts.contains(view) => {
                let whole = self.graph.viewed_value(*view, |value| self.state.fields.contains_key(&value));
                whole.map(|whole| [whole, *view])
            }
            _ => None,
        };
        let field = part.and_then(|[whole, _]| self.field_behind(whole)).unwrap_or_else(|| place.clone());
        let Some(storage) = self.storage_of(&field) else {
            refuse!(
                "`assign` writes a field or a part of one, as in `self.count.assign(..)` or `self.rows[0].assign(..)`"
            )
        };
        if let Value::Block(block) = &field {
            self.check_writable(block)?;
            self.interface.training.written.push(self.slots_of(block));
        }
        let Storage { name, shape, dtype, .. } = self.graph.storages[storage].clone();
        let view = part.map(|[_, view]| view).or(self.state.rows.get(&storage).copied());
        let (subject, shape) = view.map_or(("", shape), |view| ("this part of ", self.graph[view].shape.clone()));
        let tensor = if let Value::Tensor(tensor) = value { *tensor } else { self.tensor_as(value, dtype)? };
        let given = &self.graph[tensor];
        let is_held = given.dtype.promote(dtype) == dtype || are_wide_integers(given.dtype, dtype);
        if !is_held || graph::broadcast_shapes(&[&given.shape, &shape]).ok().as_ref() != Some(&shape) {
            refuse!(
                "{subject}`{name}` holds {} of shape {}, so it cannot take {}",
                dtype.name(),
                ShapeText(&shape),
                self.describe(value)
            );
        }
        let tensor = self.converted(tensor, dtype);
        let mut tensor = self.graph.expand(tensor, &shape);
        if let Some(part) = part {
            let contents = self.read(storage);
            tensor = self.graph.with_part(contents, part, tensor)?;
        }
        self.write(storage, tensor);
        Ok(())
    }

    /// Each parameter of a block, with its key within the model.
    pub fn parameters(&mut self, block: &Value) -> Result<Vec<(String, Value)>> {
        let block = self.block_behind(block)?;
        let (model, mut found) = (Rc::clone(&self.state.models[block.model].model), Vec::new());
        self.count_steps(block.member.slots.len())?;
        for tensor in block.tensors() {
            let slot = &model.slots[tensor.member.slots.start];
            if slot.is_parameter {
                found.push((slot.key.clone(), self.read_place(Value::Block(tensor))));
            }
        }
        Ok(found)
    }

    /// The slots of `block` within its host type.
    pub(super) fn slots_of(&self, block: &BlockRef) -> SlotRange {
        SlotRange { host_id: self.state.models[block.model].host.address.id, slots: block.member.slots.clone() }
    }

    pub(super) fn check_writable(&self, block: &BlockRef) -> Result<()> {
        let name = &self.state.models[block.model].name;
        if self.iterations.last().is_some_and(|body| body.number.is_none()) {
            refuse!("a backward function cannot write to `{name}`");
        }
        if !self.iterations.is_empty() {
            refuse!("this writes to `{name}` inside a `scan`; carry the value, and write it after the loop");
        }
        if !self.state.models[block.model].writable {
            refuse!("this writes to `{name}`, so the entry point must borrow it as `&mut`");
        }
        // A stream's state is no part of what is frozen, since no file has it.
        let slots = &self.state.models[block.model].model.slots[block.member.slots.clone()];
        if !block.writable && !slots.iter().all(|slot| slot.transience.is_some()) {
            refuse!("this writes to a part of `{name}` that is `#[frozen]` or stored narrow, and never changes");
        }
        Ok(())
    }

    pub(super) fn read(&mut self, storage: usize) -> graph::Value {
        if let Some(&rows) = self.state.rows.get(&storage) {
            return rows;
        }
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
        let storage = state_storage(format!("{}.{}", borrowed.name, slot.key), slot, borrowed.buffer);
        // Transient state changes too often to be tracked.
        self.intern(Storage { is_steady: slot.transience.is_none(), ..storage })
    }

    pub(super) fn intern(&mut self, storage: Storage) -> usize {
        *self.state.storages.entry((storage.buffer, storage.offset)).or_insert_with(|| self.graph.add_storage(storage))
    }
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
        is_steady: false,
    }
}
