//! The buffers that samples are gathered in.

use crate::element::Element;
use crate::shape::element_count;

/// Samples, one after another: a `Vec` of an [`Element`] or a [`Padded`](super::Padded) for one tensor, or a tuple
/// of up to four batches.
pub trait Batch: Buffers + Default + Send + Sync + 'static {}

pub trait Buffers {
    /// Visits each tensor's buffer, from left to right.
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut dyn Buffer));
}

/// One tensor's samples, whatever its element. `shape` is that of a sample.
pub trait Buffer {
    fn clear(&mut self);

    /// Says whether there was memory for it.
    fn make_room(&mut self, samples: usize, shape: &[usize]) -> bool;

    /// How many elements have come after the `earlier` samples, unless they are one sample of `shape`.
    fn misfit(&self, earlier: usize, shape: &[usize]) -> Option<i128>;

    /// Follows the last sample of a batch.
    fn finish(&mut self) {}
}

impl<E: Element> Buffer for Vec<E> {
    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn make_room(&mut self, samples: usize, shape: &[usize]) -> bool {
        self.try_reserve_exact(element_count(shape).unwrap_or(usize::MAX).saturating_mul(samples)).is_ok()
    }

    fn misfit(&self, earlier: usize, shape: &[usize]) -> Option<i128> {
        let each = element_count(shape).unwrap_or(usize::MAX) as i128;
        Some(self.len() as i128 - earlier as i128 * each).filter(|&added| added != each)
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
