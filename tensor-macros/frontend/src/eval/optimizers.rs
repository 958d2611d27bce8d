//! A borrowed optimizer: its hyperparameters, its state, and a step.

use super::handles::{Gradients, OptimizerRef};
use super::interface::word;
use super::state::{BorrowedOptimizer, state_storage};
use super::{Arguments, BlockRef, Evaluator, Value};
use crate::diagnostic::{Result, refuse, suggestion};
use crate::hosts::{HostType, Optimizer, Word};
use crate::items::{Function, Struct};
use std::rc::Rc;

use tensor_compiler::graph::{self, Layout, Role, Storage};
use tensor_compiler::size::ShapeText;

impl Evaluator<'_> {
    pub fn borrow_optimizer(&mut self, name: &str, optimizer: &Rc<Optimizer>, host: &Rc<HostType>) -> Value {
        let (first_word, buffer) = (self.interface.words, self.interface.new_buffers(optimizer.states.len()));
        self.interface.words += optimizer.words_for(host);
        let (optimizer, host) = (Rc::clone(optimizer), Rc::clone(host));
        self.state.optimizers.push(BorrowedOptimizer { name: name.into(), optimizer, host, first_word, buffer });
        Value::Optimizer(OptimizerRef { index: self.state.optimizers.len() - 1, slot: None, state: None })
    }

    pub(super) fn optimizer_declaration(&self, optimizer: &OptimizerRef) -> &Rc<Struct> {
        &self.state.optimizers[optimizer.index].optimizer.declaration
    }

    pub(super) fn optimizer_host(&self, optimizer: &OptimizerRef) -> &Rc<HostType> {
        &self.state.optimizers[optimizer.index].host
    }

    /// Inside `update`, an optimizer can call its other methods.
    pub(super) fn optimizer_method(&self, optimizer: &OptimizerRef, name: &str) -> Option<Rc<Function>> {
        let declaration = self.optimizer_declaration(optimizer);
        declaration.methods_named(name).next().filter(|_| optimizer.slot.is_some()).cloned()
    }

    pub(super) fn optimizer_field(&mut self, reference: &OptimizerRef, name: &str) -> Result<Value> {
        let optimizer = &self.state.optimizers[reference.index].optimizer;
        if let Some(position) = optimizer.settings.iter().position(|setting| setting.name == name) {
            return Ok(self.setting(reference, position));
        }
        match optimizer.states.iter().position(|state| state.name == name) {
            state @ Some(_) if reference.slot.is_some() => {
                Ok(Value::Optimizer(OptimizerRef { state, ..reference.clone() }))
            }
            Some(_) => refuse!("`{name}` belongs to one parameter, so only `update` can use it"),
            None => {
                let hint = suggestion(name, optimizer.declaration.member_names().iter().map(String::as_str));
                refuse!("`{}` has no field `{name}`{hint}", optimizer.declaration.item.ident)
            }
        }
    }

    /// Reads a hyperparameter. Inside `update` it reads the parameter's copy, which the host's groups may have changed.
    fn setting(&mut self, reference: &OptimizerRef, position: usize) -> Value {
        let BorrowedOptimizer { name, optimizer, host, first_word, .. } = &self.state.optimizers[reference.index];
        let (owner, row) = match reference.slot {
            Some(slot) => (format!("{name}.{}", host.sound().slots[slot].key), 1 + host.sound().trained_position(slot)),
            None => (name.clone(), 0),
        };
        let earlier: usize = optimizer.settings[..position].iter().map(|setting| setting.words.len()).sum();
        let (first, optimizer) = (first_word + row * optimizer.words() + earlier, Rc::clone(optimizer));
        let setting = &optimizer.settings[position];
        let scalars = setting.words.iter().enumerate().map(|(index, &Word { dtype, .. })| {
            let suffix = if setting.is_tuple { format!(".{index}") } else { String::new() };
            let name = format!("{owner}.{}{suffix}", setting.name);
            let storage = self.intern(word(first + index, name, Role::Scalar, dtype));
            let word = self.read(storage);
            Value::Tensor(self.graph.cast(word, dtype))
        });
        let mut scalars: Vec<Value> = scalars.collect();
        if setting.is_tuple { Value::List(scalars.into()) } else { scalars.remove(0) }
    }

    /// The storage of the state that `reference` has chosen, if it has chosen one.
    pub(super) fn optimizer_storage(&mut self, reference: &OptimizerRef) -> Option<usize> {
        let (slot, state, borrowed) = (reference.slot?, reference.state?, &self.state.optimizers[reference.index]);
        let (kind, parameter) = (&borrowed.optimizer.states[state], &borrowed.host.sound().slots[slot]);
        let name = format!("{}.{}.{}", borrowed.name, parameter.key, kind.name);
        let whole = state_storage(name, parameter, borrowed.buffer + state);
        let scalar = Storage { shape: Vec::new(), layout: Layout::RowMajor, offset: 4 * slot, ..whole.clone() };
        Some(self.intern(if kind.is_scalar { scalar } else { whole }))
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
        let kinds = Rc::clone(&borrowed.optimizer);
        let update = kinds.declaration.methods_named("update").next().expect("an optimizer has `update`");
        let reached = self.gradients_within(gradients, block);
        if reached.is_empty() {
            refuse!("no gradient reaches a trained parameter of {}, so this step would do nothing", block.describe());
        }
        self.interface.training.stepped.push(self.slots_of(block));
        for gradient in reached {
            let receiver = OptimizerRef { slot: Some(gradient.slot), ..optimizer.clone() };
            let parameter = self.slot_storage(block.model, gradient.slot);
            let (mut shaped, mut scalars) = (vec![parameter], Vec::new());
            for (state, kind) in kinds.states.iter().enumerate() {
                let chosen = OptimizerRef { state: Some(state), ..receiver.clone() };
                let storage = self.optimizer_storage(&chosen).expect("a state was chosen");
                if kind.is_scalar { scalars.push(storage) } else { shaped.push(storage) }
            }
            let step = |this: &mut Self, value: graph::Value| {
                let earlier: Vec<_> =
                    shaped.iter().chain(&scalars).map(|&storage| (storage, this.read(storage))).collect();
                let new = this.updated(update, receiver, earlier[0].1, value)?;
                this.write(parameter, new);
                gradient.is_reached.map_or(Ok(()), |is_reached| this.undo_unless(is_reached, &earlier))
            };
            let slot = &self.state.models[block.model].model.slots[gradient.slot];
            match gradient.rows {
                Some(rows) => self.update_rows(rows, &shaped, step)?,
                None if slot.is_sparse => refuse!(
                    "`{}` is sparse, so its gradient must come straight from `backward()`, through lookups alone, and \
                     none inside a `scan`; remove `sparse = true`",
                    slot.key
                ),
                None => step(self, gradient.value)?,
            }
        }
        Ok(())
    }

    fn updated(
        &mut self,
        update: &Function,
        receiver: OptimizerRef,
        old: graph::Value,
        gradient: graph::Value,
    ) -> Result<graph::Value> {
        let arguments = Arguments::positional(vec![Value::Tensor(old), Value::Tensor(gradient)]);
        let new = self.call_function(update, Some(Value::Optimizer(receiver)), arguments)?;
        let new = self.tensor_as(&new, self.graph[old].dtype)?;
        if self.graph[new].shape != self.graph[old].shape {
            let (wanted, got) = (ShapeText(&self.graph[old].shape), ShapeText(&self.graph[new].shape));
            refuse!("`update` must give the new parameter, of shape {wanted}, but it gives {got}");
        }
        Ok(new)
    }

    /// Gives each storage its `earlier` value again in the calls where `condition` is false.
    fn undo_unless(&mut self, condition: graph::Value, earlier: &[(usize, graph::Value)]) -> Result<()> {
        for &(storage, old) in earlier {
            let new = self.read(storage);
            if new != old {
                let chosen = self.graph.broadcast(graph::Function::Select, &[condition, new, old])?;
                self.write(storage, chosen);
            }
        }
        Ok(())
    }
}
