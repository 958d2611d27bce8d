//! Sends what a checkpoint would hold from rank 0 to the others, a piece at a time and through the host.
//!
//! The pieces hold row-major elements, so the ranks' devices and encodings may differ.

use super::{Call, ProcessGroup};
use crate::checkpoint::{Contents, Item, Part, Section, TensorInfo, Tensors, fill};
use crate::element::format_of;
use crate::error::Result;
use crate::slot::{Order, Piece, Rounded, Slot, SlotRole};
use std::collections::BTreeMap;
use tensor_abi::Lines;

const ORIGIN: &str = "rank 0";

impl ProcessGroup {
    /// Gives every rank the parts of rank 0, as if that had [saved](crate::checkpoint::save) them and all had
    /// [restored](crate::checkpoint::restore) them. It takes the same list as `restore`.
    ///
    /// As after `restore`, each rank's workspace has a random state of its own, which follows from rank 0's.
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
        let exchange = |bytes: &mut [u8]| self.engine.broadcast(0, bytes);
        if self.exchanges && self.rank() == 0 {
            // SAFETY: the items are the part's own, and the borrow is exclusive.
            unsafe { send(&items, &exchange) }?;
        } else if self.exchanges {
            // SAFETY: as above.
            unsafe { fill(&FirstRank::new(&items, &exchange), &items) }?;
        }
        drop(items);
        let texts: Vec<String> = metadata.into_iter().flat_map(<[String; 2]>::from).collect();
        let entries = self.texts_of(0, &texts).as_chunks().0.iter().map(|entry| entry.clone().into()).collect();
        part.adopt(&Section::new(ORIGIN, &entries, ""))
    }
}

/// On rank 0 this sends the buffer, and on another rank it fills the buffer with what rank 0 sent.
type Exchange<'a> = &'a dyn Fn(&mut [u8]);

/// # Safety
/// Each item's memory has its slot, and nothing writes those meanwhile.
unsafe fn send(items: &[Item], exchange: Exchange) -> Result<()> {
    let sink = |_: &Piece, elements: &mut [u8]| {
        exchange(elements);
        Ok(())
    };
    let rounded_sink = |_: &Piece, rounded: &mut Rounded| {
        exchange_rounded(rounded, exchange);
        Ok(())
    };
    items.iter().try_for_each(|Item { slot, memory, .. }| match slot.grid() {
        Some(grid) => unsafe { slot.read_rounded(*memory, grid, rounded_sink) },
        None => unsafe { slot.read_into(*memory, Order::Portable, sink) },
    })
}

fn exchange_rounded(Rounded { codes, scales }: &mut Rounded, exchange: Exchange) {
    exchange(bytemuck::cast_slice_mut(codes));
    exchange(bytemuck::cast_slice_mut(scales));
}

/// Rank 0's tensors, as another rank receives them from `send`.
struct FirstRank<'a> {
    slots: BTreeMap<&'a str, &'a Slot>,
    exchange: Exchange<'a>,
}

impl<'a> FirstRank<'a> {
    /// The ranks have found that their items agree in order, keys, shapes and types, so this rank's describe rank 0's.
    fn new(items: &'a [Item], exchange: Exchange<'a>) -> Self {
        FirstRank { slots: items.iter().map(|item| (&*item.key, &item.slot)).collect(), exchange }
    }
}

impl Tensors for FirstRank<'_> {
    fn origin(&self) -> &str {
        ORIGIN
    }

    fn keys(&self) -> Vec<&str> {
        self.slots.keys().copied().collect()
    }

    fn info(&self, key: &str) -> Option<TensorInfo<'_>> {
        self.slots.get(key).map(|slot| TensorInfo {
            format: format_of(slot.dtype),
            shape: slot.shape,
            grid: slot.grid(),
            origin: ORIGIN,
        })
    }

    fn read(&self, _: &str, _: &Piece, numbers: &mut [u8]) -> Result<()> {
        (self.exchange)(numbers);
        Ok(())
    }

    fn read_rounded(&self, key: &str, piece: &Piece, rounded: &mut Rounded) -> Result<()> {
        let grid = self.slots[key].grid().expect("only a quantised weight is read so");
        rounded.codes.resize(piece.len(), 0);
        rounded.scales.resize(grid.scales_of(piece).len(), 0);
        exchange_rounded(rounded, self.exchange);
        Ok(())
    }

    fn order(&self) -> Order {
        Order::Portable
    }
}

/// The tensors come before the type's name, since a difference in them says more.
fn describe(name: &str, contents: &Contents) -> Vec<String> {
    let tensors = contents.items.iter().map(|item| describe_tensor(&format!("{name}.{}", item.key), &item.slot));
    tensors.chain([format!("`{name}` of the type `{}`", contents.owner)]).collect()
}

pub(super) fn describe_tensor(key: &str, slot: &Slot) -> String {
    let role = if slot.role == SlotRole::Trained { "" } else { ", not trained" };
    let along =
        if slot.quantization.is_some_and(|stored| stored.lines == Lines::First) { " along dimension 0" } else { "" };
    format!("`{key}` ({} {:?}{along}{role})", slot.type_name(), slot.shape)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slot::testing::{ENCODINGS, SHAPES, TestMemory, counting, weight};
    use std::cell::RefCell;
    use std::collections::VecDeque;
    use tensor_abi::DType;

    #[test]
    fn a_rank_receives_the_elements_whatever_the_two_encodings() {
        for (shape, dtype) in SHAPES.into_iter().zip([DType::Bool, DType::I32, DType::F32, DType::Bf16]) {
            let slot = weight(dtype, shape);
            let filled = ENCODINGS.map(|encoding| TestMemory::holding(&slot, encoding, &counting(&slot)));
            for (first, expected) in filled.iter().flat_map(|first| filled.iter().map(move |other| (first, other))) {
                let (messages, receiver) = (RefCell::new(VecDeque::new()), TestMemory::new(&slot, expected.encoding));
                let post = |bytes: &mut [u8]| messages.borrow_mut().push_back(bytes.to_vec());
                let collect = |bytes: &mut [u8]| bytes.copy_from_slice(&messages.borrow_mut().pop_front().unwrap());
                let [sent, received] = [first, &receiver].map(|memory| [Item::new("w".into(), slot, memory)]);
                // SAFETY: both memories were made for the slot.
                unsafe { send(&sent, &post).and_then(|()| fill(&FirstRank::new(&received, &collect), &received)) }
                    .unwrap();
                assert!(messages.borrow().is_empty());
                assert!(receiver.bytes() == expected.bytes(), "{shape:?} from {:?}", first.encoding);
            }
        }
    }
}
