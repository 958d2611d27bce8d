//! Sends what a checkpoint would hold from rank 0 to the others, a tensor at a time and through the host.

use super::{Call, ProcessGroup};
use crate::checkpoint::{Checkpoint, Contents, Item, Part};
use crate::error::Result;
use crate::slot::{Slot, SlotRole};

impl ProcessGroup {
    /// Gives every rank the parts of rank 0, as if that had [saved](crate::checkpoint::save) them and all had
    /// [restored](crate::checkpoint::restore) them. It takes the same list as `restore`.
    ///
    /// A workspace is the exception: each rank gets a random state of its own, which follows from rank 0's.
    ///
    /// # Errors
    /// If the ranks' parts differ in their names, types or tensors, or the ranks are out of step. Nothing changes then.
    pub fn broadcast(&self, parts: &mut [(&str, &mut dyn Part)]) -> Result<()> {
        let contents = || parts.iter().map(|(name, part)| (name, part.contents()));
        let facts: Vec<String> = contents().flat_map(|(name, contents)| describe(name, &contents)).collect();
        self.compare(Call::Broadcast, "what they broadcast", &facts)?;
        parts.iter_mut().try_for_each(|(_, part)| self.or_abort(self.broadcast_part(&mut **part)))
    }

    fn broadcast_part(&self, part: &mut dyn Part) -> Result<()> {
        let Contents { items, metadata, .. } = part.contents();
        if self.exchanges {
            // SAFETY: the items are the part's own, and the borrow is exclusive.
            items.iter().try_for_each(|item| unsafe { self.broadcast_tensor(item) })?;
        }
        drop(items);
        let texts: Vec<String> = metadata.into_iter().flat_map(<[String; 2]>::from).collect();
        let texts = self.texts_of(0, &texts);
        // Its one entry is its random state.
        let is_workspace = part.kind() == "workspace";
        let entries = texts.as_chunks().0.iter().map(|[name, text]| match text.parse() {
            Ok(state) if is_workspace => (name.clone(), own_random_state(state, self.rank()).to_string()),
            _ => (name.clone(), text.clone()),
        });
        part.adopt(&Checkpoint::of_metadata("rank 0", entries.collect()).section(""))
    }

    /// # Safety
    /// The item's memory has its slot, and nothing else uses that meanwhile. Rank 0's has the same shape and type.
    unsafe fn broadcast_tensor(&self, Item { slot, memory, .. }: &Item) -> Result<()> {
        let is_source = self.rank() == 0;
        let mut words = if is_source { unsafe { slot.read(*memory) }? } else { vec![0; slot.len()] };
        self.engine.broadcast(0, bytemuck::cast_slice_mut(&mut words));
        if is_source { Ok(()) } else { unsafe { slot.write(*memory, &words) } }
    }
}

/// The tensors come before the type's name, since a difference in them says more.
fn describe(name: &str, contents: &Contents) -> Vec<String> {
    let tensors = contents.items.iter().map(|item| describe_tensor(&format!("{name}.{}", item.key), &item.slot));
    tensors.chain([format!("`{name}` of the type `{}`", contents.owner)]).collect()
}

pub(super) fn describe_tensor(key: &str, slot: &Slot) -> String {
    let role = if slot.role == SlotRole::Trained { "" } else { ", not trained" };
    format!("`{key}` ({} {:?}{role})", slot.element, slot.shape)
}

/// The generator steps by adding a constant, so each rank stays at its distance from rank 0 as both draw. That lets
/// rank 0's state alone resume them all.
fn own_random_state(first_ranks: u64, rank: usize) -> u64 {
    first_ranks.wrapping_add(if rank == 0 { 0 } else { fastrand::Rng::with_seed(rank as u64).u64(..) })
}
