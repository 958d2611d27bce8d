//! Indices into the interpreter's arrays.

use std::ops::{Deref, DerefMut};
use tensor_abi::MAX_RANK;

/// A position in an array, which acts as a slice and needs no allocation.
#[derive(Clone, Copy)]
pub(super) struct Index {
    places: [usize; 2 * MAX_RANK],
    rank: usize,
}

impl Deref for Index {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.places[..self.rank]
    }
}

impl DerefMut for Index {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.places[..self.rank]
    }
}

/// Every index of `shape`, in row-major order.
pub(super) fn indices(shape: &[usize]) -> impl Iterator<Item = Index> {
    let first = Index { places: [0; _], rank: shape.len() };
    std::iter::successors((!shape.contains(&0)).then_some(first), |&(mut index)| {
        let axis = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis])?;
        index[axis] += 1;
        index[axis + 1..].fill(0);
        Some(index)
    })
}

pub(super) fn position_of(index: &[usize], shape: &[usize]) -> usize {
    assert!(index.iter().zip(shape).all(|(at, size)| at < size), "{index:?} is outside {shape:?}");
    index.iter().zip(shape).fold(0, |position, (at, size)| position * size + at)
}
