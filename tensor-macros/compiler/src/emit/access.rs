//! How a kernel's accesses move through memory, which decides the order of its loops.

use crate::graph::MAX_RANK;
use crate::plan::Kernel;
use crate::size::Size;
use crate::strides::in_panels;

/// Axis numbers that no kernel uses.
const SPARE_AXES: [usize; 2] = [4 * MAX_RANK, 4 * MAX_RANK + 1];

/// How an index changes from one lane of a vector to the next.
#[derive(PartialEq)]
pub(super) enum Spread {
    Same,
    Consecutive,
    /// Consecutive, except at the ends of a clamp.
    Clamped,
    Strided(Size),
    Irregular,
}

/// Vectors start at multiples of their length, so none crosses a multiple of 16.
pub(super) fn spread(kernel: &Kernel, index: &Size, vector_axis: usize) -> Spread {
    let [panel, lane] = SPARE_AXES;
    let by_lane = index.substitute(&|axis| (axis == vector_axis).then(|| in_panels(&kernel.axes[axis], panel, lane)));
    match by_lane.stride(lane) {
        Some(stride) if stride.is(0) => Spread::Same,
        Some(stride) if stride.is(1) => Spread::Consecutive,
        Some(stride) => Spread::Strided(stride),
        None if by_lane.is_clamped_run(lane) => Spread::Clamped,
        None => Spread::Irregular,
    }
}

/// The axis along which memory is cheapest to move, counting lanes that a short axis leaves idle.
pub(super) fn best_vector_axis(kernel: &Kernel) -> Option<usize> {
    let accesses: Vec<_> = kernel.accesses().collect();
    let cost = |&axis: &usize| {
        let lanes = kernel.axes[axis].bound().min(8);
        let scattered = accesses
            .iter()
            .filter(|access| matches!(spread(kernel, &access.address, axis), Spread::Strided(_) | Spread::Irregular));
        (kernel.point_cost() * 8 / lanes) + 16 * scattered.count() as i64
    };
    // Lanes that scatter could collide.
    (0..kernel.axes.len()).rev().filter(|axis| !kernel.scatters || kernel.reduced & 1 << axis == 0).min_by_key(cost)
}

/// Statements that split `flat` into one index for each of `axes`, the last of them fastest. Each
/// begins with `declare`.
pub(super) fn unflatten(declare: &str, kernel: &Kernel, flat: &str, axes: &[usize]) -> String {
    let statement = |(position, &axis): (usize, &usize)| {
        let inner = Size::product(axes[position + 1..].iter().map(|&axis| &kernel.axes[axis]));
        let index = if inner.is(1) { flat.to_string() } else { format!("quotient({flat}, {})", inner.code()) };
        match position {
            0 => format!("{declare} i{axis} = {index};\n"),
            _ => format!("{declare} i{axis} = remainder({index}, {});\n", kernel.axes[axis].code()),
        }
    };
    axes.iter().enumerate().map(statement).collect()
}
