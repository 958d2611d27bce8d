//! The loops of a kernel without a matmul: threads share the kept axes, and each point of those
//! makes as many sweeps over the reduced axes as its reductions need.

use super::instruction;
use super::scopes::Scopes;
use crate::emit::unflatten;
use crate::graph::Reduction;
use crate::graph::layout::PANEL;
use crate::kernel::sweeps::{Accumulation, Sweep, stores_after_sweeps, sweeps_of};
use crate::kernel::{LoopNest, Simd};
use crate::size::{Axes, Size};

/// A kernel with fewer grains than this needs no code for work stealing.
const STOLEN_GRAINS: i64 = 32;

pub(super) fn statements(nest: &LoopNest, parameters: &[usize], tiling: Simd) -> String {
    let Simd { vector_axis, grain, streams_from, .. } = tiling;
    let is_reduced = |axis: &usize| nest.is_reduced(*axis);
    let (reduced, outer): (Vec<usize>, Vec<usize>) =
        (0..nest.axes.len()).filter(|&axis| Some(axis) != vector_axis).partition(is_reduced);
    let rows = Size::product(outer.iter().map(|&axis| &nest.axes[axis]));
    let outer_axes: Axes = outer.iter().map(|axis| 1 << axis).sum();

    let mut body = Scopes::new(nest, parameters, vector_axis);
    if let Some(points) = streams_from {
        body.stream_from(points);
    }
    // A thread with no share must leave before it loads what another may be overwriting.
    let swept = vector_axis.filter(|axis| !is_reduced(axis)).map(|axis| &nest.axes[axis]);
    let units = swept.map_or(rows.clone(), |length| &rows * length.quotient_up(PANEL));
    let share = if units.bound() >= STOLEN_GRAINS * grain { "share_stealing" } else { "share" };
    body.line(&format!("let Some(parts) = call.{share}({}, {grain}) else {{ return }};", units.code()));
    body.open("for part in parts {", 0, "}");
    let header = swept.map_or("for row in part {".into(), |length| {
        format!("for (row, start, end) in spans(part, {}) {{", length.code())
    });
    body.open(&header, outer_axes, "}");
    body.line(&unflatten("let", nest, "row", &outer));
    if swept.is_some() {
        body.open_sweep("start", "end");
    }
    sweeps(&mut body, nest, &reduced, vector_axis.filter(is_reduced));
    body.store(&stores_after_sweeps(nest));
    body.finish()
}

/// `lanes` is the vector axis if that is reduced, and `serial` are the other reduced axes.
fn sweeps(body: &mut Scopes, nest: &LoopNest, serial: &[usize], lanes: Option<usize>) {
    for Sweep { reductions, stores } in sweeps_of(nest) {
        let identity = |expr: usize, reduction: Reduction| {
            instruction::constant(reduction.identity(nest.exprs[expr].dtype), nest.exprs[expr].dtype)
        };
        let combine = |expr: usize, reduction: Reduction, sides: [String; 2]| {
            instruction::apply(reduction.function(), &sides, nest.exprs[expr].dtype, nest.exprs[expr].dtype)
        };
        reductions
            .iter()
            .for_each(|&Accumulation { expr, reduction, .. }| body.declare(expr, &identity(expr, reduction)));
        for &axis in serial {
            body.open(&format!("for i{axis} in 0isize..{} {{", nest.axes[axis].code()), 1 << axis, "}");
        }
        if let Some(axis) = lanes {
            body.open_sweep("0", &nest.axes[axis].code());
        }
        for &Accumulation { expr, reduction, input } in &reductions {
            let mut term = body.value(input);
            if lanes.is_some() {
                term = format!("fill_rest({term}, count, {})", identity(expr, reduction));
            }
            body.line(&format!("v{expr} = {};", combine(expr, reduction, [format!("v{expr}"), term])));
        }
        body.store(&stores);
        (0..serial.len() + usize::from(lanes.is_some())).for_each(|_| body.close());
        for &Accumulation { expr, reduction, .. } in reductions.iter().filter(|_| lanes.is_some()) {
            let combined = combine(expr, reduction, ["a".into(), "b".into()]);
            body.line(&format!("v{expr} = fold(v{expr}, #[inline(always)] |a: V, b: V| {combined});"));
        }
    }
}
