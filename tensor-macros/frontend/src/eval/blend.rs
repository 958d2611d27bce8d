//! `lerp_`: moves one block's tensors toward another's.

use super::{BlockRef, Evaluator, Value};
use crate::diagnostic::{Result, refuse};
use crate::hosts::{Member, MemberKind, Slot, Transience};
use std::rc::Rc;

impl Evaluator<'_> {
    pub fn blend(&mut self, target: &BlockRef, source: &BlockRef, weight: &Value) -> Result<()> {
        self.check_writable(target)?;
        let weight = self.conform(weight.clone(), &syn::parse_quote!(f32), "`weight` of `lerp_`")?;
        if !have_same_fields(&target.member, &source.member) {
            refuse!(
                "`lerp_` needs the same fields in both, but {} differs from {}",
                source.describe(),
                target.describe()
            );
        }
        self.interface.training.written.push(self.slots_of(target));
        self.count_steps(target.member.slots.len())?;

        let [target_model, source_model] =
            [target, source].map(|block| Rc::clone(&self.state.models[block.model].model));
        for (to, from) in target.member.slots.clone().zip(source.member.slots.clone()) {
            let (slot, counterpart) = (&target_model.slots[to], &source_model.slots[from]);
            if (&slot.shape, slot.dtype.loaded()) != (&counterpart.shape, counterpart.dtype.loaded()) {
                refuse!("`lerp_` cannot move {}, toward {}", described(slot), described(counterpart));
            }
            if slot.is_frozen || matches!(slot.transience, Some(Transience::CacheLength | Transience::CacheRows)) {
                continue;
            }
            let (to, from) = (self.slot_storage(target.model, to), self.slot_storage(source.model, from));
            let mut new = self.read(from);
            if slot.dtype.is_float() {
                let arguments = vec![Value::Tensor(self.read(to)), Value::Tensor(new), weight.clone()];
                let moved = self.call_library("blended", arguments)?;
                new = self.tensor(&moved)?;
            }
            self.write(to, new);
        }
        Ok(())
    }
}

/// Parts without tensors do not count, so the two may differ in their dropout.
fn have_same_fields(one: &Member, other: &Member) -> bool {
    let (one_parts, other_parts) = (parts(one), parts(other));
    one.slots.len() == other.slots.len()
        && one_parts.len() == other_parts.len()
        && one_parts.iter().zip(&other_parts).all(|(one, other)| one.0 == other.0 && have_same_fields(one.1, other.1))
}

fn parts(member: &Member) -> Vec<(String, &Member)> {
    let mut parts: Vec<(String, &Member)> = match &member.kind {
        MemberKind::Tensor => Vec::new(),
        MemberKind::Block(instance) => {
            instance.fields.iter().filter_map(|(name, field)| Some((name.clone(), field.as_deref()?))).collect()
        }
        MemberKind::Sequence(members) => {
            members.iter().enumerate().map(|(index, member)| (index.to_string(), &**member)).collect()
        }
    };
    parts.retain(|(_, part)| !part.slots.is_empty());
    parts
}

fn described(slot: &Slot) -> String {
    format!("`{}`, {} of shape {:?}", slot.key, slot.dtype.name(), slot.shape)
}
