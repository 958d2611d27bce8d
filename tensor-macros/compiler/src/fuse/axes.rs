//! Gives a formula as few axes as it can have.

use crate::plan::Formula;
use crate::size::Size;

/// Drops axes of extent 1, and joins neighbours that every access walks as one.
pub(super) fn merge_axes(mut formula: Formula) -> Formula {
    for outer in (0..formula.axes.len()).rev() {
        let mut axes = formula.axes.clone();
        let (extent, inner) = (axes.remove(outer), outer + 1);
        if !extent.is(1) {
            let Some(inner_extent) = axes.get(outer).cloned() else { continue };
            let continues = |index: &mut Size| match (index.stride(outer), index.stride(inner)) {
                (Some(long), Some(short)) => long == short * &inner_extent,
                _ => false,
            };
            if (formula.reduced >> outer ^ formula.reduced >> inner) & 1 != 0 || !formula.indices_mut().all(continues) {
                continue;
            }
            axes[outer] = extent * inner_extent;
        }
        let renumbered = |axis: usize| match axis.cmp(&outer) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Size::ZERO),
            std::cmp::Ordering::Greater => Some(Size::axis(axis - 1, &axes[axis - 1])),
        };
        formula.indices_mut().for_each(|index| *index = index.substitute(&renumbered));
        formula.reduced = formula.reduced >> inner << outer | formula.reduced & ((1 << outer) - 1);
        formula.axes = axes;
    }
    formula
}
