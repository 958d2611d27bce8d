//! The loops of a kernel without a matmul: threads share the kept axes, and each point of those
//! makes as many sweeps over the reduced axes as its reductions need.

use super::instruction;
use super::scopes::Scopes;
use super::sharing::{any_size, size};
use crate::HashMap;
use crate::emit::unflatten;
use crate::graph::layout::PANEL;
use crate::graph::{DType, Function, Reduction};
use crate::kernel::jam::{Jam, Jammed, widened};
use crate::kernel::sweeps::{Accumulation, Sweep, around_lanes, stores_after_sweeps, sweeps_of};
use crate::kernel::{Expr, ExprKind, LoopNest, Simd};
use crate::size::{Axes, Size};

/// A kernel with fewer grains than this needs no code for work stealing.
const STOLEN_GRAINS: i64 = 32;

pub(super) fn statements(nest: &LoopNest, tiling: Simd) -> String {
    let wide = tiling.vector_axis.zip(tiling.panels).map(|(axis, panels)| widened(nest, axis, panels));
    let nest = wide.as_ref().unwrap_or(nest);
    let Some(jam @ Jam { axis, copies, .. }) = tiling.jam else {
        let mut body = open_points(nest, &nest.axes, tiling);
        sweeps(&mut body, nest, &HashMap::default(), tiling.vector_axis);
        body.store(&stores_after_sweeps(nest));
        return body.finish();
    };
    let (Jammed { nest: jammed, terms }, mut shared) = (jam.apply(nest), nest.axes.clone());

    shared[axis] = shared[axis].quotient_up(copies);
    let mut body = open_points(&jammed, &shared, tiling);
    sweeps(&mut body, &jammed, &terms, tiling.vector_axis);
    // The last block leaves the points that it repeats to the block before it.
    let repeated = (shared[axis].bound() * copies - nest.axes[axis].bound()) as usize * nest.stores.len();
    let stores = stores_after_sweeps(&jammed);
    if repeated > 0 {
        body.open(&format!("if i{axis} == block * {copies} {{"), 0, "}");
        body.store(&stores[..repeated]);
        body.close();
    }
    body.store(&stores[repeated..]);
    body.finish()
}

/// Opens the loops over this thread's points of the kept axes. Threads share those as if their extents were `shared`.
fn open_points<'a>(nest: &'a LoopNest, shared: &[Size], tiling: Simd) -> Scopes<'a> {
    let Simd { vector_axis, grain, streams_from, jam, .. } = tiling;
    let outer = Vec::from_iter((0..shared.len()).filter(|&axis| Some(axis) != vector_axis && !nest.is_reduced(axis)));
    let rows = Size::product(outer.iter().map(|&axis| &shared[axis]));
    let outer_axes: Axes = outer.iter().map(|axis| 1 << axis).sum();

    let mut body = Scopes::new(nest, vector_axis);
    if let Some(points) = streams_from {
        body.stream_from(points);
    }
    // A thread with no share must leave before it loads what another may be overwriting.
    let swept = vector_axis.filter(|&axis| !nest.is_reduced(axis)).map(|axis| &shared[axis]);
    let units = swept.map_or(rows.clone(), |length| &rows * length.quotient_up(PANEL));
    let share = if units.bound() >= STOLEN_GRAINS * grain { "share_stealing" } else { "share" };
    let (units, grain) = (units.code_with(&any_size), any_size(grain as u64));
    body.line(&format!("let Some(parts) = call.{share}({units}, {grain}) else {{ return }};"));
    body.open("for part in parts {", 0, "}");
    let header = swept.map_or("for row in part {".into(), |length| {
        format!("for (row, start, end) in spans(part, {}) {{", size(length))
    });
    body.open(&header, outer_axes, "}");
    body.line(&unflatten("let", shared, "row", &outer));
    if let Some(Jam { axis, copies, .. }) = jam {
        let last = nest.axes[axis].bound() - 1;
        body.line(&format!("let (block, i{axis}) = (i{axis}, isize::min(i{axis} * {copies}, {last}));"));
    }
    if swept.is_some() {
        body.open_sweep("start", "end");
    }
    body
}

/// `terms` has the inputs of those reductions that take in several at each point.
fn sweeps(body: &mut Scopes, nest: &LoopNest, terms: &HashMap<usize, Vec<usize>>, vector_axis: Option<usize>) {
    let lanes = vector_axis.filter(|&axis| nest.is_reduced(axis));
    let has_idle_lanes = lanes.is_some_and(|axis| !nest.axes[axis].remainder(&PANEL.into()).is(0));
    let (outer, inner) = around_lanes(nest, lanes);
    let open = |body: &mut Scopes, axis: usize| {
        body.open(&format!("for i{axis} in 0isize..{} {{", size(&nest.axes[axis])), 1 << axis, "}");
    };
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
        outer.iter().for_each(|&axis| open(body, axis));
        if let Some(axis) = lanes {
            body.open_sweep("0", &size(&nest.axes[axis]));
        }
        inner.iter().for_each(|&axis| open(body, axis));
        for step in 0..terms.values().next().map_or(1, Vec::len) {
            for &Accumulation { expr, reduction, input } in &reductions {
                let input = terms.get(&expr).map_or(input, |terms| terms[step]);
                let next = match &nest.exprs[input] {
                    Expr { kind: ExprKind::Apply(Function::Mul, factors), dtype: DType::F32 }
                        if reduction == Reduction::Sum && terms.contains_key(&expr) && !has_idle_lanes =>
                    {
                        format!("{}.mul_add({}, v{expr})", body.value(factors[0]), body.value(factors[1]))
                    }
                    _ if lanes.is_some() => {
                        let term = format!("fill_rest({}, count, {})", body.value(input), identity(expr, reduction));
                        combine(expr, reduction, [format!("v{expr}"), term])
                    }
                    _ => combine(expr, reduction, [format!("v{expr}"), body.value(input)]),
                };
                body.line(&format!("v{expr} = {next};"));
            }
        }
        body.store(&stores);
        (0..outer.len() + inner.len() + usize::from(lanes.is_some())).for_each(|_| body.close());
        for &Accumulation { expr, reduction, .. } in reductions.iter().filter(|_| lanes.is_some()) {
            let combined = combine(expr, reduction, ["a".into(), "b".into()]);
            body.line(&format!("v{expr} = fold(v{expr}, #[inline(always)] |a: V, b: V| {combined});"));
        }
    }
}
