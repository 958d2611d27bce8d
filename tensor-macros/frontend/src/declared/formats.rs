//! The attributes that freeze a field, a struct or an alias, and choose how its weights are stored.

use super::blocks::Builder;
use crate::diagnostic::{Locate, Result, refuse};
use crate::hosts::{Format, Member, MemberKind, Slot};
use crate::items::Items;
use crate::origin::Origin;
use crate::syntax::{as_ident, attribute, attribute_value, attribute_values, bare, dtype_named, type_name};
use std::rc::Rc;
use syn::{Attribute, Expr, ItemType};
use tensor_abi::{GROUP, Lines, Quantization};
use tensor_compiler::graph::{DType, Layout};

impl Builder<'_, '_> {
    /// Applies the format that `attributes` ask for, if any. The inner members have been built, and keep their own.
    pub fn apply_format(&mut self, attributes: &[Attribute], member: &mut Member) -> Result<()> {
        let mut chosen: Option<Format> = None;
        for format in Format::ALL {
            let Some(found) = attribute(attributes, format.attribute()) else { continue };
            let Some(lines) = self.format_arguments(found, format)? else { continue };
            if let Some(other) = chosen.replace(format) {
                refuse!(at found, "`#[{}]` and `#[{}]` both hold here; keep one", other.attribute(), format.attribute());
            }
            self.freeze(member);
            // Biases and norms' scales are few, and their rounding would reach every result.
            let is_a_weight = |slot: &&mut Slot| {
                slot.is_parameter
                    && !slot.is_adapter
                    && slot.shape.len() >= 2
                    && slot.format.is_none()
                    && slot.fewest_bits < 32
            };
            for slot in self.slots[member.slots.clone()].iter_mut().filter(is_a_weight) {
                let (shape, lines) =
                    (Vec::from_iter(slot.shape.iter().map(|&size| size as usize)), slot.summed.unwrap_or(lines));
                let bits = format.code_bits().map(|bits| bits.max(slot.fewest_bits)).filter(|&bits| bits <= 8);
                match bits.and_then(|bits| Quantization::suiting(bits, lines, &shape)) {
                    Some(quantization) => slot.layout = Layout::Quantized(quantization),
                    None => slot.dtype = DType::Bf16,
                }
                slot.format = Some(format);
            }
        }
        Ok(())
    }

    /// Limits the formats that are applied later, from further out.
    pub fn apply_fewest_bits(&mut self, attributes: &[Attribute], member: &Member) -> Result<()> {
        let Some(found) = attribute(attributes, "fewest_bits") else { return Ok(()) };
        let written = attribute_value(found)?;
        let bits @ (8 | 16 | 32) = self.evaluator.constant(&written)?.as_count().at(&written)? else {
            refuse!(at written, "`#[fewest_bits]` is 8, 16 or 32");
        };
        self.slots[member.slots.clone()].iter_mut().for_each(|slot| slot.fewest_bits = slot.fewest_bits.max(bits));
        Ok(())
    }

    /// The axis that a field's own attributes say products sum along.
    pub fn declared_lines(
        &mut self,
        attributes: &[Attribute],
        packed: Option<usize>,
        rank: usize,
    ) -> Result<Option<Lines>> {
        match (attribute(attributes, "summed_dim"), packed) {
            (Some(declared), _) => self.lines_along(&attribute_value(declared)?).map(Some),
            (None, Some(0)) if rank > 2 => Ok(Some(Lines::Filters)),
            (None, packed) => Ok(packed.map(|axis| if axis + 1 == rank { Lines::First } else { Lines::Last })),
        }
    }

    /// The axis of outputs that `#[packed]` names, by default the first.
    pub fn packed_axis(&mut self, found: &Attribute, rank: usize, dtype: DType) -> Result<usize> {
        let axis = if attribute_values(found)?.is_empty() {
            0
        } else {
            self.evaluator.constant(&attribute_value(found)?)?.as_count().at(found)?
        };
        if rank < 2 || axis >= rank || dtype != DType::F32 {
            refuse!(at found, "`#[packed]` goes on `f32`s of two or more dimensions, and may name the one that counts the outputs");
        }
        Ok(axis)
    }

    /// The lines of a weight that declares none, or `None` if the attribute's condition does not hold.
    fn format_arguments(&mut self, found: &Attribute, format: Format) -> Result<Option<Lines>> {
        let (mut holds, mut lines, name) = (None, None, format.attribute());
        for argument in attribute_values(found)? {
            let is_repeated = match bare(&argument) {
                Expr::Assign(_) if format.code_bits().is_none() => {
                    refuse!(at argument, "`#[{name}]` takes only a condition")
                }
                Expr::Assign(named) if as_ident(&named.left).is_some_and(|label| label == "dim") => {
                    lines.replace(self.lines_along(&named.right)?).is_some()
                }
                Expr::Assign(named) => {
                    refuse!(at named.left, "`#[{name}]` takes a condition and `dim = 0`; each {GROUP} weights have a scale, and no other size is supported")
                }
                _ => holds.replace(self.evaluator.constant(&argument)?.as_bool().at(&argument)?).is_some(),
            };
            if is_repeated {
                refuse!(at argument, "`#[{name}]` takes this only once");
            }
        }
        Ok(holds.unwrap_or(true).then_some(lines.unwrap_or(Lines::Last)))
    }

    fn lines_along(&mut self, dim: &Expr) -> Result<Lines> {
        match self.evaluator.constant(dim)?.as_integer().at(dim)? {
            0 => Ok(Lines::First),
            -1 => Ok(Lines::Last),
            other => refuse!(at dim, "scales run along the first dimension, 0, or the last, -1, not along {other}"),
        }
    }

    pub fn freeze(&mut self, member: &mut Member) {
        let slots = &mut self.slots[member.slots.clone()];
        slots.iter_mut().for_each(|slot| slot.is_frozen = !slot.is_adapter);
        if slots.iter().any(|slot| slot.is_adapter) {
            freeze_around_adapters(member, &self.slots);
        } else {
            member.is_frozen = true;
        }
    }
}

/// A block with adapters keeps following the mode, so that its dropout stays on. Only its tensors are frozen, and the
/// blocks that would write a buffer of their own in training, as a batch norm does.
fn freeze_around_adapters(member: &mut Member, slots: &[Slot]) {
    let is_a_tensor = |member: &Member| matches!(member.kind, MemberKind::Tensor);
    let has_a_buffer = member.kind.children().any(|child| is_a_tensor(child) && !slots[child.slots.start].is_parameter);
    if (is_a_tensor(member) || has_a_buffer) && !slots[member.slots.clone()].iter().any(|slot| slot.is_adapter) {
        member.is_frozen = true;
    } else {
        member.kind.children_mut().for_each(|child| freeze_around_adapters(Rc::make_mut(child), slots));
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
