//! A block's fields: their attributes, and the tensors that they declare.

use super::blocks::{Builder, joined};
use super::init;
use crate::diagnostic::{Locate, Result, refuse, suggestion};
use crate::eval::Value;
use crate::hosts::{Init, Member, MemberKind, Slot, Transience};
use crate::syntax::{self, TensorType, attribute, attribute_value, attribute_values};
use quote::ToTokens;
use std::rc::Rc;
use syn::{Attribute, Expr, Field};
use tensor_compiler::graph::{Function, Layout};

impl Builder<'_, '_> {
    /// Builds a field's member, or gives `None` if its `#[when]` does not hold.
    pub fn field(&mut self, field: &Field, name: &str, outer_key: &str) -> Result<Option<Rc<Member>>> {
        if let Some(when) = attribute(&field.attrs, "when")
            && !self.condition(when)?
        {
            return Ok(None);
        }
        let field_key = match attribute(&field.attrs, "key") {
            Some(key) => self.evaluator.constant(&attribute_value(key)?)?.as_text().at(key)?.to_string(),
            None => name.into(),
        };
        let mut member = self.member(&field.ty, &joined(outer_key, &field_key), &field.attrs)?;
        if let Some(misplaced) = attribute(&field.attrs, "summed_dim").filter(|_| !holds_only_tensors(&member)) {
            refuse!(at misplaced, "`#[summed_dim]` goes on a `Param![..]`; for those of a block, write `#[int8(dim = 0)]`");
        }
        if let Some(misplaced) = attribute(&field.attrs, "packed").filter(|_| !holds_only_tensors(&member)) {
            refuse!(at misplaced, "`#[packed]` goes on a `Param![..]`; the library's layers pack their own weights");
        }
        self.apply_fewest_bits(&field.attrs, &member)?;
        self.apply_format(&field.attrs, &mut member)?;
        if self.flag(&field.attrs, "frozen")? {
            self.freeze(&mut member);
        }
        if let Some(transient) = attribute(&field.attrs, "transient").filter(|_| !holds_only_tensors(&member)) {
            refuse!(at transient, "only a `Buffer![..]` can be transient");
        }
        let mut suffixes = Vec::new();
        for init in field.attrs.iter().filter(|attribute| attribute.path().is_ident("init")) {
            for written in attribute_values(init)? {
                let suffix = self.initialise(&written, &member)?;
                if suffixes.iter().any(|earlier: &String| earlier.ends_with(&suffix)) {
                    refuse!(at written, "this replaces an earlier initialiser of the field; remove one, or put the more general first");
                }
                suffixes.push(suffix);
            }
        }
        if self.flag(&field.attrs, "trained")? {
            if member.is_frozen {
                refuse!(at attribute(&field.attrs, "trained"), "this field is frozen, so it cannot be `#[trained]`");
            }
            self.slots[member.slots.clone()].iter_mut().for_each(|slot| slot.is_adapter = !slot.is_frozen);
        }
        Ok(Some(Rc::new(member)))
    }

    pub fn slot(&mut self, call: &syn::Macro, key: &str, attributes: &[Attribute], is_parameter: bool) -> Result<()> {
        let (sizes, mut dtype) = TensorType::in_model(&call.tokens)?;
        if let Some(rows) = attribute(attributes, "cache_rows") {
            dtype = match self.evaluator.constant(&attribute_value(rows)?)? {
                Value::DType(dtype) if dtype.is_float() => dtype,
                other => refuse!("a cache holds `f32` or `bf16`, not {}", self.evaluator.describe(&other)),
            };
        }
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
        let packed =
            attribute(attributes, "packed").map(|found| self.packed_axis(found, shape.len(), dtype)).transpose()?;
        let slot = Slot {
            zero_row: zero_row.transpose()?.and_then(|row| row.as_count().ok()),
            key: key.into(),
            dtype,
            format: None,
            fewest_bits: 0,
            summed: self.declared_lines(attributes, packed, shape.len())?,
            layout: packed.map_or(Layout::RowMajor, Layout::Weight),
            init: if is_parameter { init::default_for(&shape) } else { Init::Constant(0.0) },
            shape,
            is_parameter,
            is_frozen: false,
            is_adapter: false,
            is_sparse: self.flag(attributes, "sparse")?,
            transience: [
                ("transient", Transience::Plain),
                ("cache_length", Transience::CacheLength),
                ("cache_rows", Transience::CacheRows),
            ]
            .into_iter()
            .find_map(|(name, kind)| attribute(attributes, name).map(|_| kind)),
            offset: 0,
        };
        self.evaluator.graph.check_tensor(&slot.sizes())?;
        self.slots.push(slot);
        Ok(())
    }

    /// `written` is an initialiser, or `name = initialiser` for each tensor of that name in a block.
    /// Gives the ending of the keys that it reaches.
    fn initialise(&mut self, written: &Expr, member: &Member) -> Result<String> {
        let (suffix, initialiser) = match syntax::bare(written) {
            Expr::Assign(assign) => (format!(".{}", assign.left.to_token_stream()).replace(' ', ""), &*assign.right),
            _ if holds_only_tensors(member) => (String::new(), written),
            _ => {
                refuse!(at written, "on a block, name the tensor: `#[init(weight = {})]`", written.to_token_stream().to_string().replace(" (", "("))
            }
        };
        // A tensor whose `#[when]` does not hold needs no values.
        let mut found = suffix.strip_prefix('.').is_some_and(|name| leaves_out(member, name));
        let (slots, has_the_name) =
            (&mut self.slots[member.slots.clone()], |slot: &Slot| format!(".{}", slot.key).ends_with(&suffix));
        // An adapter must start by changing nothing, so only a name that fits nothing else reaches it.
        let only_adapters = slots.iter().filter(|slot| has_the_name(slot)).all(|slot| slot.is_adapter);
        for slot in slots.iter_mut().filter(|slot| has_the_name(slot) && slot.is_adapter == only_adapters) {
            slot.init = init::evaluate(self.evaluator, initialiser, &slot.shape)?;
            let is_exact = |value: f64| Function::Cast.evaluate(&[(value as f32).into()], slot.dtype) == value;
            if !slot.dtype.is_float() && !matches!(slot.init, Init::Constant(value) if is_exact(value)) {
                refuse!(at written, "a {} buffer starts at a constant that both it and an f32 can hold", slot.dtype.name());
            }
            found = true;
        }
        found |= member.slots.is_empty() && may_have_more(member);
        if !found && self.fault.is_none() {
            let known = self.slots[member.slots.clone()].iter().filter_map(|slot| slot.key.rsplit('.').next());
            refuse!(at written, "this field has no tensor named `{}`{}", &suffix[1..], suggestion(&suffix[1..], known));
        }
        Ok(suffix)
    }

    /// Whether an attribute is there, alone or with a condition that holds.
    pub fn flag(&mut self, attributes: &[Attribute], name: &str) -> Result<bool> {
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

fn holds_only_tensors(member: &Member) -> bool {
    match &member.kind {
        MemberKind::Tensor => true,
        MemberKind::Block(_) => false,
        MemberKind::Sequence(members) => members.iter().all(|member| holds_only_tensors(member)),
    }
}

/// Whether a block within `member` has a field of this name whose `#[when]` does not hold.
fn leaves_out(member: &Member, name: &str) -> bool {
    match &member.kind {
        MemberKind::Tensor => false,
        MemberKind::Block(block) => block
            .fields
            .iter()
            .any(|(field, child)| child.as_ref().map_or(field == name, |child| leaves_out(child, name))),
        MemberKind::Sequence(members) => members.iter().any(|member| leaves_out(member, name)),
    }
}

/// Whether other const arguments could give `member` more members.
fn may_have_more(member: &Member) -> bool {
    match &member.kind {
        MemberKind::Tensor => false,
        MemberKind::Block(block) => block.fields.iter().any(|(_, child)| child.as_deref().is_none_or(may_have_more)),
        MemberKind::Sequence(members) => members.is_empty() || members.iter().any(|child| may_have_more(child)),
    }
}
