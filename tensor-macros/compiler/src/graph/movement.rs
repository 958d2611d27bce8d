//! Movements, and what they do to indices.

use crate::size::Size;

/// The positions `start`, `start + step`, … along one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub axis: usize,
    pub start: Size,
    pub step: i64,
    /// Another axis, and how much further the start lies for each position along that.
    pub shear: Option<(usize, i64)>,
}

impl Window {
    pub fn new(axis: usize, start: Size, step: i64) -> Window {
        Window { axis, start, step, shear: None }
    }

    pub(crate) fn start_at(&self, index: &[Size]) -> Size {
        self.shear.map_or(Size::ZERO, |(axis, slope)| &index[axis] * slope) + &self.start
    }
}

/// An operation that computes nothing, and only says where each element comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Movement {
    /// Changes nothing but the value's identity.
    Alias,
    Reshape,
    Permute(Vec<usize>),
    /// Repeats axes of size 1. The rank stays.
    Expand,
    Slice(Window),
    /// Reverses an axis.
    Flip(usize),
}

impl Movement {
    /// Where the element at `index` of the result, of shape `result`, lies in a `source`.
    pub(crate) fn source_index(&self, index: &[Size], result: &[Size], source: &[Size]) -> Vec<Size> {
        let mut moved = index.to_vec();
        match self {
            Movement::Alias => {}
            Movement::Reshape => return reshape_index(index, result, source),
            Movement::Permute(order) => order.iter().zip(index).for_each(|(&axis, at)| moved[axis] = at.clone()),
            Movement::Expand => {
                (0..source.len()).filter(|&axis| source[axis].is(1)).for_each(|axis| moved[axis] = Size::ZERO)
            }
            Movement::Slice(window) => moved[window.axis] = &index[window.axis] * window.step + window.start_at(index),
            Movement::Flip(axis) => moved[*axis] = &source[*axis] - 1 - &index[*axis],
        }
        moved
    }

    /// The reverse of `source_index`, for movements that keep each element once and each axis's direction.
    pub(crate) fn result_index(&self, index: &[Size], result: &[Size], source: &[Size]) -> Option<Vec<Size>> {
        match self {
            Movement::Alias | Movement::Reshape => Some(reshape_index(index, source, result)),
            Movement::Permute(order) => Some(order.iter().map(|&axis| index[axis].clone()).collect()),
            Movement::Expand | Movement::Slice(_) | Movement::Flip(_) => None,
        }
    }
}

/// Only axes that are merged or split go through a flat position, so the other indices stay simple.
fn reshape_index(index: &[Size], from: &[Size], to: &[Size]) -> Vec<Size> {
    let mut moved = vec![Size::ZERO; to.len()];
    let (mut next_from, mut next_to) = (0, 0);
    while next_to < to.len() {
        let first_to = next_to;
        let (mut flat, mut from_count, mut to_count) = (Size::ZERO, Size::ONE, to[next_to].clone());
        next_to += 1;
        while from_count != to_count {
            if next_from < from.len() && (next_to == to.len() || from_count.bound() <= to_count.bound()) {
                flat = (flat * &from[next_from] + &index[next_from]).recombined();
                from_count = from_count * &from[next_from];
                next_from += 1;
            } else {
                to_count = to_count * &to[next_to];
                next_to += 1;
            }
        }
        for axis in (first_to + 1..next_to).rev() {
            moved[axis] = flat.remainder(&to[axis]);
            flat = flat.quotient(&to[axis]);
        }
        moved[first_to] = if to[first_to].is(1) { Size::ZERO } else { flat };
    }
    moved
}

/// The permutation that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<usize> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    inverse
}
