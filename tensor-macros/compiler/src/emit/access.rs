//! How a kernel's accesses move through memory, which decides the order of its loops.

use crate::graph::MAX_RANK;
use crate::layout::in_panels;
use crate::plan::Formula;
use crate::size::{Axes, Size};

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
pub(super) fn spread(formula: &Formula, index: &Size, vector_axis: usize) -> Spread {
    let [panel, lane] = SPARE_AXES;
    let by_lane = index.substitute(&|axis| (axis == vector_axis).then(|| in_panels(&formula.axes[axis], panel, lane)));
    match by_lane.stride(lane) {
        Some(stride) if stride.is(0) => Spread::Same,
        Some(stride) if stride.is(1) => Spread::Consecutive,
        Some(stride) => Spread::Strided(stride),
        None if by_lane.is_clamped_run(lane) => Spread::Clamped,
        None => Spread::Irregular,
    }
}

/// The axis along which memory is cheapest to move, counting lanes that a short axis leaves idle.
/// It is none of `in_turn`, such as a scatter's axis, along which lanes could collide.
pub(super) fn best_vector_axis(formula: &Formula, in_turn: Axes) -> Option<usize> {
    let accesses: Vec<_> = formula.accesses().collect();
    let cost = |&axis: &usize| {
        let lanes = formula.axes[axis].bound().min(8);
        let scattered = accesses
            .iter()
            .filter(|access| matches!(spread(formula, &access.address, axis), Spread::Strided(_) | Spread::Irregular));
        (formula.point_cost() * 8 / lanes) + 16 * scattered.count() as i64
    };
    (0..formula.axes.len()).rev().filter(|axis| in_turn & 1 << axis == 0).min_by_key(cost)
}

/// Statements that split `flat` into one index for each of `axes`, the last of them fastest. Each
/// begins with `declare`.
pub(super) fn unflatten(declare: &str, formula: &Formula, flat: &str, axes: &[usize]) -> String {
    let statement = |(position, &axis): (usize, &usize)| {
        let inner = Size::product(axes[position + 1..].iter().map(|&axis| &formula.axes[axis]));
        let index = if inner.is(1) { flat.to_string() } else { format!("quotient({flat}, {})", inner.code()) };
        match position {
            0 => format!("{declare} i{axis} = {index};\n"),
            _ => format!("{declare} i{axis} = remainder({index}, {});\n", formula.axes[axis].code()),
        }
    };
    axes.iter().enumerate().map(statement).collect()
}
