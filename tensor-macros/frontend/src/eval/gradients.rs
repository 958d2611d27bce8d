//! The gradients of parameters: those of a loss, and those that the host keeps between calls.
//!
//! The host's buffer is laid out as its model's trained parameters are. A mark for each parameter follows, which is
//! zero until a gradient reaches it. An unmarked gradient is all zeros, and a step skips it.

use super::handles::{Gradient, Gradients, Owner};
use super::state::{BorrowedGradients, state_storage};
use super::{Arguments, BlockRef, Evaluator, SlotRange, Value};
use crate::diagnostic::{Result, refuse};
use crate::hosts::HostType;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use tensor_compiler::autodiff::gradients;
use tensor_compiler::graph::{self, DType, Function, Reduction, Role, Storage, Window};
use tensor_compiler::size::Size;

/// What `clip_grad_norm_` adds to the norm.
const CLIP_EPSILON: f64 = 1e-6;

impl Evaluator<'_> {
    pub fn borrow_gradients(&mut self, name: &str, host: &Rc<HostType>, writable: bool) -> Value {
        let (buffer, known_marks) = (self.interface.new_buffers(1), vec![None; host.sound().trained.len()]);
        let (name, host) = (name.into(), Rc::clone(host));
        self.state.gradients.push(BorrowedGradients { name, host, buffer, writable, known_marks });
        Value::Gradients(Rc::new(Gradients::Kept(self.state.gradients.len() - 1)))
    }

    /// The gradients of every trained parameter that `loss` depends on.
    pub fn backward(&mut self, loss: graph::Value) -> Result<Value> {
        let (mut owners, mut sources) = (Vec::new(), Vec::new());
        for (model, borrowed) in self.state.models.iter().enumerate() {
            for &slot in &borrowed.model.trained {
                let storage = self.state.storages.get(&(borrowed.buffer, borrowed.model.slots[slot].offset));
                for &version in storage.and_then(|storage| self.state.versions.get(storage)).into_iter().flatten() {
                    owners.push((model, slot));
                    sources.push(version);
                }
            }
        }
        let mut sums = BTreeMap::new();
        for (owner, gradient) in owners.into_iter().zip(gradients(&mut self.graph, loss, &sources)?) {
            let Some(gradient) = gradient else { continue };
            let add = |earlier: &graph::Value| self.graph.broadcast(Function::Add, &[*earlier, gradient]);
            let sum = sums.get(&owner).map_or(Ok(gradient), add).expect("a parameter's gradients have its shape");
            sums.insert(owner, sum);
        }
        let reached = sums.keys().map(|&(model, slot)| SlotRange {
            host_id: self.state.models[model].host.address.id,
            slots: slot..slot + 1,
        });
        self.interface.training.differentiated.extend(reached);
        let mut all = Vec::new();
        for ((model, slot), value) in sums {
            let rows =
                if self.state.models[model].model.slots[slot].is_sparse { self.sparse_rows(value)? } else { None };
            all.push(Gradient { owner: Owner::Model(model), slot, value, is_reached: None, rows });
        }
        Ok(computed(all))
    }

    /// The parameters of the gradients' method `name`, if they have one.
    pub(super) fn gradients_parameters(name: &str) -> Option<&'static [&'static str]> {
        match name {
            "norm" | "zero" => Some(&[]),
            "clip_norm" => Some(&["max_norm"]),
            "only_if" => Some(&["condition"]),
            "of" => Some(&["block"]),
            "add" => Some(&["other"]),
            _ => None,
        }
    }

    /// `name` is one that `gradients_parameters` knows.
    pub(super) fn gradients_method(&mut self, receiver: &Gradients, name: &str, arguments: Arguments) -> Result<Value> {
        let parameters = Self::gradients_parameters(name).expect("gradients have this method");
        let Some(given) = arguments.bind(name, parameters)?.into_iter().collect::<Option<Vec<Value>>>() else {
            refuse!("`{name}` needs the argument `{}`", parameters[0]);
        };
        match (name, &given[..]) {
            ("norm", []) => self.norm(receiver).map(Value::Tensor),
            ("clip_norm", [max]) => self.clip_norm(receiver, max),
            ("only_if", [condition]) => self.only_if(receiver, condition),
            ("of", [block]) => {
                let block = self.block_behind(block)?;
                let within = self.gradients_within(receiver, &block);
                if within.is_empty() {
                    refuse!("none of these gradients is of a trained parameter of {}", block.describe());
                }
                Ok(computed(within))
            }
            ("add", [Value::Gradients(other)]) => self.add_gradients(receiver, other).map(|()| Value::unit()),
            ("add", [other]) => other.mismatch("gradients, such as `loss.backward()`"),
            _ => self.zero_gradients(receiver).map(|()| Value::unit()),
        }
    }

    pub(super) fn gradients_within(&mut self, gradients: &Gradients, block: &BlockRef) -> Vec<Gradient> {
        let mut all = self.each_gradient(gradients);
        all.retain(|gradient| {
            block.member.slots.contains(&gradient.slot)
                && match gradient.owner {
                    Owner::Model(model) => model == block.model,
                    kept => Rc::ptr_eq(self.host_of(kept), &self.state.models[block.model].host),
                }
        });
        all
    }

    fn each_gradient(&mut self, gradients: &Gradients) -> Vec<Gradient> {
        let kept = match gradients {
            Gradients::Computed(all) => return all.clone(),
            Gradients::Kept(kept) => *kept,
        };
        let (host, mut all) = (Rc::clone(&self.state.gradients[kept].host), Vec::new());
        for (position, &slot) in host.sound().trained.iter().enumerate() {
            let is_reached = match self.state.gradients[kept].known_marks[position] {
                Some(false) => continue,
                Some(true) => None,
                None => {
                    let marks = self.marks_storage(kept);
                    let marks = self.read(marks);
                    let mark = self.graph.slice(marks, Window::new(0, (position as i64).into(), 1), &Size::ONE);
                    let mark = self.graph.reshape(mark, &[]);
                    Some(self.graph.cast(mark, DType::Bool))
                }
            };
            let storage = self.kept_storage(kept, slot);
            all.push(Gradient { owner: Owner::Kept(kept), slot, value: self.read(storage), is_reached, rows: None });
        }
        all
    }

    /// If some gradients belong to a writable model, drops the others. A read-only model is then a teacher or a target.
    fn without_bystanders(&self, mut all: Vec<Gradient>) -> Vec<Gradient> {
        let is_written =
            |gradient: &Gradient| matches!(gradient.owner, Owner::Model(model) if self.state.models[model].writable);
        if all.iter().any(is_written) {
            all.retain(is_written);
        }
        all
    }

    fn norm(&mut self, gradients: &Gradients) -> Result<graph::Value> {
        let (all, mut total) = (self.each_gradient(gradients), self.graph.constant(0.0, &[], DType::F32));
        for Gradient { value, rows, .. } in self.without_bystanders(all) {
            let value = rows.map_or(value, |rows| rows.sums);
            let axes: Vec<usize> = (0..self.graph[value].shape.len()).collect();
            let squares = self.graph.broadcast(Function::Mul, &[value, value])?;
            let sum = self.graph.reduce(Reduction::Sum, squares, &axes);
            let sum = self.graph.reshape(sum, &[]);
            total = self.graph.broadcast(Function::Add, &[total, sum])?;
        }
        Ok(self.graph.broadcast(Function::Sqrt, &[total])?)
    }

    fn clip_norm(&mut self, gradients: &Gradients, max: &Value) -> Result<Value> {
        const RULE: &str = "the limit of `clip_norm` must be at least 0";
        let max = self.conform(max.clone(), &syn::parse_quote!(f32), "`max_norm` of `clip_norm`")?;
        match max {
            Value::Float(0.0..) => {}
            Value::Float(number) => refuse!("{RULE}, but it is {number:?}"),
            _ => {
                let holds = self.apply(Function::Le, &[Value::Float(0.0), max.clone()])?;
                let fails = self.apply(Function::Not, &[holds])?;
                let fails = self.tensor_as(&fails, DType::U32)?;
                let source = self.argument_behind(fails).map(|name| format!("`{name}` is out of range: "));
                self.guard_each_iteration(fails, Size::ONE, source.unwrap_or_default() + RULE);
            }
        }
        let norm = Value::Tensor(self.norm(gradients)?);
        let norm = self.apply(Function::Add, &[norm, Value::Float(CLIP_EPSILON)])?;
        let factor = self.apply(Function::Div, &[max, norm])?;
        let factor = self.apply(Function::Minimum, &[factor, Value::Float(1.0)])?;
        let (factor, mut all) = (self.tensor(&factor)?, self.each_gradient(gradients));
        for value in all.iter_mut().flat_map(Gradient::forms) {
            *value = self.graph.broadcast(Function::Mul, &[*value, factor])?;
        }
        Ok(computed(all))
    }

    /// Where `condition` is false, the gradients count as absent.
    fn only_if(&mut self, gradients: &Gradients, condition: &Value) -> Result<Value> {
        let condition =
            self.conform(condition.clone(), &syn::parse_quote!(Tensor![dtype = bool]), "`condition` of `only_if`")?;
        let (condition, zero) = (self.tensor(&condition)?, self.graph.constant(0.0, &[], DType::F32));
        let mut all = self.each_gradient(gradients);
        for gradient in &mut all {
            let both = |earlier| self.graph.broadcast(Function::And, &[earlier, condition]);
            gradient.is_reached = Some(gradient.is_reached.map_or(Ok(condition), both)?);
            for value in gradient.forms() {
                *value = self.graph.broadcast(Function::Select, &[condition, *value, zero])?;
            }
        }
        Ok(computed(all))
    }

    fn add_gradients(&mut self, target: &Gradients, other: &Gradients) -> Result<()> {
        let (kept, mut added) = (self.writable_gradients(target, "add")?, self.each_gradient(other));
        let BorrowedGradients { name, host, .. } = &self.state.gradients[kept];
        added.retain(|gradient| Rc::ptr_eq(self.host_of(gradient.owner), host));
        let (added, host) = (self.without_bystanders(added), Rc::clone(host));
        match added.iter().map(|gradient| gradient.owner).collect::<BTreeSet<_>>().len() {
            0 => refuse!("`{name}` is for a `{}`, but none of these gradients is of its parameters", host.name),
            1 => {}
            _ => refuse!("these gradients are of more than one `{}`; choose one with `.of(model)`", host.name),
        }
        for gradient in &added {
            let storage = self.kept_storage(kept, gradient.slot);
            let old = self.read(storage);
            let sum = self.graph.broadcast(Function::Add, &[old, gradient.value])?;
            self.write(storage, sum);
        }
        let positions =
            added.iter().map(|gradient| (host.sound().trained_position(gradient.slot), gradient.is_reached));
        self.mark(kept, &positions.collect::<Vec<_>>())
    }

    /// Sets the mark at each of the ascending `positions`, if its condition holds. One kernel writes them all.
    fn mark(&mut self, kept: usize, positions: &[(usize, Option<graph::Value>)]) -> Result<()> {
        let storage = self.marks_storage(kept);
        let (mut marks, count) = (Value::Tensor(self.read(storage)), self.graph.storages[storage].shape[0].clone());
        let index = Value::Tensor(self.graph.iota(&count));
        for run in positions.chunk_by(|one, next| (one.0 + 1, one.1) == *next) {
            let (first, condition) = run[0];
            let from = self.apply(Function::Le, &[Value::int(first), index.clone()])?;
            let until = self.apply(Function::Lt, &[index.clone(), Value::int(first + run.len())])?;
            let mut is_set = self.apply(Function::And, &[from, until])?;
            if let Some(condition) = condition {
                is_set = self.apply(Function::And, &[is_set, Value::Tensor(condition)])?;
            }
            marks = self.apply(Function::Select, &[is_set, Value::Float(1.0), marks])?;
            for known in &mut self.state.gradients[kept].known_marks[first..][..run.len()] {
                *known = (condition.is_none() || *known == Some(true)).then_some(true);
            }
        }
        self.tensor(&marks).map(|marks| self.write(storage, marks))
    }

    fn zero_gradients(&mut self, target: &Gradients) -> Result<()> {
        let kept = self.writable_gradients(target, "zero")?;
        let host = Rc::clone(&self.state.gradients[kept].host);
        let mut storages: Vec<usize> = host.sound().trained.iter().map(|&slot| self.kept_storage(kept, slot)).collect();
        storages.push(self.marks_storage(kept));
        for storage in storages {
            let zeros = self.graph.constant(0.0, &self.graph.storages[storage].shape.clone(), DType::F32);
            self.write(storage, zeros);
        }
        self.state.gradients[kept].known_marks.fill(Some(false));
        Ok(())
    }

    fn writable_gradients(&self, gradients: &Gradients, method: &str) -> Result<usize> {
        let Gradients::Kept(kept) = *gradients else {
            refuse!("`{method}` changes the gradients that the host keeps, in an argument `&mut Gradients<Self>`");
        };
        let BorrowedGradients { name, writable, .. } = &self.state.gradients[kept];
        if !self.iterations.is_empty() {
            refuse!("this writes to `{name}` inside a `scan` or a backward function; write it afterwards");
        }
        if !writable {
            refuse!("this writes to `{name}`, so the entry point must borrow it as `&mut`");
        }
        Ok(kept)
    }

    /// The type of model that `gradients` belong to, if the host keeps them.
    pub(super) fn kept_host(&self, gradients: &Gradients) -> Option<&Rc<HostType>> {
        if let Gradients::Kept(kept) = *gradients { Some(self.host_of(Owner::Kept(kept))) } else { None }
    }

    fn host_of(&self, owner: Owner) -> &Rc<HostType> {
        match owner {
            Owner::Model(model) => &self.state.models[model].host,
            Owner::Kept(kept) => &self.state.gradients[kept].host,
        }
    }

    fn kept_storage(&mut self, kept: usize, slot: usize) -> usize {
        let BorrowedGradients { name, host, buffer, .. } = &self.state.gradients[kept];
        let slot = &host.sound().slots[slot];
        self.intern(state_storage(format!("{name}.{}", slot.key), slot, *buffer))
    }

    fn marks_storage(&mut self, kept: usize) -> usize {
        let BorrowedGradients { name, host, buffer, known_marks, .. } = &self.state.gradients[kept];
        let marks =
            Storage::new(format!("{name}.marks"), Role::State, vec![(known_marks.len() as i64).into()], DType::F32);
        self.intern(Storage { buffer: *buffer, offset: host.sound().trained_bytes, ..marks })
    }
}

fn computed(all: Vec<Gradient>) -> Value {
    Value::Gradients(Rc::new(Gradients::Computed(all)))
}
