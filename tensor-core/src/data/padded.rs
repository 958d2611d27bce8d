//! A batch of sequences of different lengths.

use super::batch::{Batch, Buffer, Buffers};
use crate::device::Host;
use crate::element::Element;
use crate::error::Result;
use crate::shape::{Dynamic, element_count};
use crate::tensor::View;

/// Sequences that the loader pads with zeros to the longest of their batch, or to one step if all are empty.
///
/// The dataset's shape for it is the greatest length, followed by the shape of one step.
#[derive(Clone, Debug, Default)]
pub struct Padded<E> {
    elements: Vec<E>,
    /// The elements of each sequence, and after padding its steps.
    lengths: Vec<u32>,
    mask: Vec<bool>,
    /// The elements of one step.
    width: usize,
    longest: usize,
}

impl<E: Element> Padded<E> {
    /// Appends a sequence, as [`Dataset::read`](super::Dataset::read) must.
    pub fn push(&mut self, sequence: &[E]) {
        self.elements.extend_from_slice(sequence);
        self.lengths.push(sequence.len().try_into().unwrap_or(u32::MAX));
    }

    /// The batch as `[B, T]`, for steps that are scalars.
    ///
    /// # Errors
    /// If a step has several elements.
    pub fn view(&self) -> Result<View<'_, (Dynamic, Dynamic), E, Host>> {
        View::from_slice(&self.elements, [self.lengths.len(), self.longest])
    }

    /// The batch as `[B, T, elements of a step]`.
    ///
    /// # Errors
    /// If no loader has made it.
    pub fn frames(&self) -> Result<View<'_, (Dynamic, Dynamic, Dynamic), E, Host>> {
        View::from_slice(&self.elements, [self.lengths.len(), self.longest, self.width])
    }

    /// The `[B, T]` flags that are false at the padding.
    pub fn mask(&self) -> &[bool] {
        &self.mask
    }

    /// The steps of each sequence.
    pub fn lengths(&self) -> &[u32] {
        &self.lengths
    }
}

impl<E: Element> Buffer for Padded<E> {
    fn clear(&mut self) {
        self.elements.clear();
        self.lengths.clear();
        self.mask.clear();
    }

    fn make_room(&mut self, samples: usize, shape: &[usize]) -> bool {
        let (&most, step) = shape.split_first().unwrap_or((&1, &[]));
        let steps = most.max(1).saturating_mul(samples);
        self.width = element_count(step).unwrap_or(usize::MAX);
        most.saturating_mul(self.width) < u32::MAX as usize
            && self.elements.try_reserve_exact(steps.saturating_mul(self.width)).is_ok()
            && self.mask.try_reserve_exact(steps).is_ok()
            && self.lengths.try_reserve_exact(samples).is_ok()
    }

    fn misfit(&self, earlier: usize, shape: &[usize]) -> Option<i128> {
        let added: usize = self.lengths.iter().skip(earlier).map(|&length| length as usize).sum();
        let fits = added.is_multiple_of(self.width) && element_count(shape).is_some_and(|most| added <= most);
        (!fits || self.lengths.len() != earlier + 1).then_some(added as i128)
    }

    fn finish(&mut self) {
        let (width, mut end) = (self.width.max(1), self.elements.len());
        self.lengths.iter_mut().for_each(|length| *length /= width as u32);
        self.longest = self.lengths.iter().fold(1, |longest, &length| longest.max(length as usize));
        let pitch = self.longest * self.width;
        self.elements.resize(self.lengths.len() * pitch, E::default());
        // The last sequence moves first, so that none lands on one that has yet to move.
        for (row, &length) in self.lengths.iter().enumerate().rev() {
            let count = length as usize * width;
            self.elements.copy_within(end - count..end, row * pitch);
            self.elements[row * pitch..][count..pitch].fill(E::default());
            end -= count;
        }
        let longest = self.longest as u32;
        self.mask.extend(self.lengths.iter().flat_map(|&length| (0..longest).map(move |step| step < length)));
    }
}

impl<E: Element> Batch for Padded<E> {}

impl<E: Element> Buffers for Padded<E> {
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut dyn Buffer)) {
        visit(self);
    }
}
