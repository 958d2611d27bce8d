//! The table that a model prints as.

use super::stored::ModelInfo;
use crate::slot::{Slot, SlotRole};
use crate::text::{bytes, counted, grouped};
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

impl fmt::Display for ModelInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let row = |slot: &Slot| {
            let (key, shape) = (slot.key.into(), format!("{:?}", slot.shape));
            [key, shape, grouped(slot.len()), slot.type_name().into(), word_for(slot.role).into()]
        };
        let heading = [self.name, "shape", "count", "type", "role"].map(String::from);
        let rows: Vec<[String; 5]> = [heading].into_iter().chain(self.slots.iter().map(row)).collect();
        let [keys, shapes, counts] =
            [0, 1, 2].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for [key, shape, count, dtype, role] in &rows {
            writeln!(f, "{key:keys$}  {shape:shapes$}  {count:>counts$}  {dtype:4}  {role}")?;
        }

        let total = |role: SlotRole| self.slots.iter().filter(|slot| slot.role == role).map(Slot::len).sum::<usize>();
        let (trained, frozen) = (total(SlotRole::Trained), total(SlotRole::Frozen));
        write!(f, "{}", counted(trained + frozen, "parameter"))?;
        if frozen > 0 {
            write!(f, " ({} trained, {} frozen)", grouped(trained), grouped(frozen))?;
        }
        match self.slots.iter().map(Slot::len).sum::<usize>() - trained - frozen {
            0 => {}
            rest => write!(f, " and {} of buffers", counted(rest, "element"))?,
        }
        write!(f, ", in {}", bytes(self.bytes))
    }
}

fn word_for(role: SlotRole) -> &'static str {
    match role {
        SlotRole::Trained => "trained",
        SlotRole::Frozen => "frozen",
        SlotRole::Buffer | SlotRole::FrozenBuffer => "buffer",
        SlotRole::Transient | SlotRole::CacheLength | SlotRole::CacheRows => "transient",
    }
}
