//! The attributes that freeze a field, a struct or an alias, and choose how its weights are stored.

use super::blocks::Builder;
use crate::diagnostic::{Result, refuse};
use crate::hosts::{Format, Member};
use crate::items::Items;
use crate::origin::Origin;
use crate::syntax::{attribute, dtype_named, type_name};
use syn::{Attribute, ItemType};

impl Builder<'_, '_> {
    /// Applies the format that `attributes` ask for, if any. The inner members have been built, and keep their own.
    pub fn apply_format(&mut self, attributes: &[Attribute], member: &mut Member) -> Result<()> {
        for format in Format::ALL {
            if !self.flag(attributes, format.attribute())? {
                continue;
            }
            self.freeze(member);
            for slot in &mut self.slots[member.slots.clone()] {
                // Biases and norms' scales are few, and their rounding would reach every result.
                if slot.is_parameter && slot.shape.len() >= 2 {
                    slot.dtype = slot.format.get_or_insert(format).dtype();
                }
            }
        }
        Ok(())
    }

    pub fn freeze(&mut self, member: &mut Member) {
        member.is_frozen = true;
        self.slots[member.slots.clone()].iter_mut().for_each(|slot| slot.is_frozen = true);
    }
}

/// Refuses a format on one of the user's aliases that has no weights, since it stands for a tensor or a scalar.
pub fn check_alias(items: &Items, alias: &ItemType) -> Result<()> {
    let meant = items.without_aliases(&alias.ty, Origin::User).ok().and_then(|(_, ty)| type_name(ty));
    let is_a_value = meant.is_some_and(|name| name == "Tensor" || dtype_named(&name.to_string()).is_some());
    for name in Format::ALL.map(Format::attribute) {
        if let Some(misplaced) = attribute(&alias.attrs, name).filter(|_| is_a_value) {
            refuse!(at misplaced, "`#[{name}]` says how a block's weights are stored; to round other values, put `#[autocast(bf16)]` on a function");
        }
    }
    Ok(())
}
