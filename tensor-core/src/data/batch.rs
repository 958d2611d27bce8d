//! The buffers that samples are gathered in.

use crate::element::Element;

/// Samples, one after another: a `Vec` of an [`Element`] for one tensor, or a tuple of up to four batches.
pub trait Batch: Buffers + Default + Send + Sync + 'static {}

pub trait Buffers {
    /// Visits each tensor's buffer, from left to right.
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut dyn Buffer));
}

/// A `Vec`, whatever its element.
pub trait Buffer {
    fn length(&self) -> usize;
    fn clear(&mut self);
    /// Says whether there was memory for it.
    fn make_room(&mut self, elements: usize) -> bool;
}

impl<E: Element> Buffer for Vec<E> {
    fn length(&self) -> usize {
        self.len()
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn make_room(&mut self, elements: usize) -> bool {
        self.try_reserve_exact(elements).is_ok()
    }
}

impl<E: Element> Batch for Vec<E> {}

impl<E: Element> Buffers for Vec<E> {
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut dyn Buffer)) {
        visit(self);
    }
}

macro_rules! tuples {
    ($(($($member:ident $position:tt),*))*) => {$(
        impl<$($member: Batch),*> Batch for ($($member,)*) {}

        impl<$($member: Batch),*> Buffers for ($($member,)*) {
            fn for_each(&mut self, visit: &mut dyn FnMut(&mut dyn Buffer)) {
                $(self.$position.for_each(visit);)*
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
