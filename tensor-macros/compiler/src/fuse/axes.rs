//! Gives a loop nest as few axes as it can have.

use crate::kernel::LoopNest;
use crate::size::Size;

/// Drops axes of extent 1, and joins neighbours that every access walks as one.
pub(super) fn merge_axes(mut nest: LoopNest) -> LoopNest {
    for outer in (0..nest.axes.len()).rev() {
        let mut axes = nest.axes.clone();
        let (extent, inner) = (axes.remove(outer), outer + 1);
        if !extent.is(1) {
            let Some(inner_extent) = axes.get(outer).cloned() else { continue };
            let continues = |index: &mut Size| match (index.stride(outer), index.stride(inner)) {
                (Some(long), Some(short)) => long == short * &inner_extent,
                _ => false,
            };
            if (nest.reduced >> outer ^ nest.reduced >> inner) & 1 != 0 || !nest.indices_mut().all(continues) {
                continue;
            }
            axes[outer] = extent * inner_extent;
        }
        let renumbered = |axis: usize| match axis.cmp(&outer) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(Size::ZERO),
            std::cmp::Ordering::Greater => Some(Size::axis(axis - 1, &axes[axis - 1])),
        };
        nest.indices_mut().for_each(|index| *index = index.substitute(&renumbered));
        nest.reduced = nest.reduced >> inner << outer | nest.reduced & ((1 << outer) - 1);
        nest.axes = axes;
    }
    nest
}
