//! Kernels without a matmul. Neighbouring threads take neighbouring elements of memory.

use super::instruction;
use super::scalar::{Statements, element};
use super::syntax::{Body, THREADS, WARP, braced};
use crate::emit::unflatten;
use crate::kernel::lanes::{LaneStride, lane_stride};
use crate::kernel::sweeps::{Accumulation, Sweep, stores_after_sweeps, sweeps_of};
use crate::kernel::{Access, ExprKind, LoopNest};
use crate::size::Size;
use std::fmt::Write;

/// A thread takes one point of the kept axes. A scatter goes along its reduced axis in turn, so it needs no atomics.
pub(super) fn points(nest: &LoopNest, fastest: Option<usize>) -> Body {
    let (reduced, kept) = reduced_and_kept(nest, fastest);
    let mut work = Statements::new(nest).finish(&nest.stores.iter().collect::<Vec<_>>());
    for axis in reduced {
        work = braced(&format!("for (Index i{axis} = 0; i{axis} < {}; i{axis}++)", nest.axes[axis].code()), &work);
    }
    one_thread_each(&extent(nest, &kept), &(unflatten("const Index", nest, "thread", &kept) + &work))
}

/// The axes of each kind, with `fastest` as the last of its kind.
fn reduced_and_kept(nest: &LoopNest, fastest: Option<usize>) -> (Vec<usize>, Vec<usize>) {
    let mut axes: Vec<usize> = (0..nest.axes.len()).collect();
    axes.sort_by_key(|&axis| Some(axis) == fastest);
    axes.into_iter().partition(|&axis| nest.is_reduced(axis))
}

fn extent(nest: &LoopNest, axes: &[usize]) -> Size {
    Size::product(axes.iter().map(|&axis| &nest.axes[axis]))
}

fn one_thread_each(count: &Size, work: &str) -> Body {
    let code = format!(
        "const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;\nif (thread >= {}) return;\n{work}",
        count.code()
    );
    Body { code, blocks: count.quotient_up(THREADS).bound(), shared_bytes: 0 }
}

pub(super) fn quads(nest: &LoopNest, axis: usize) -> Body {
    let outer: &Vec<usize> = &(0..nest.axes.len()).filter(|&other| other != axis).collect();
    let (length, quads) = (nest.axes[axis].code(), nest.axes[axis].quotient_up(4));
    let mut work = unflatten("const Index", nest, &format!("quotient(thread, {})", quads.code()), outer);
    let _ = writeln!(work, "const Index first = 4 * remainder(thread, {});\nIndex i{axis} = first;", quads.code());
    let _ = writeln!(work, "const int count = {length} - first < 4 ? {length} - first : 4;");

    let is_consecutive = |access: &Access| lane_stride(nest, &access.address, axis) == LaneStride::Consecutive;
    let (mut lane, mut assignments, mut afterwards) = (Statements::new(nest), String::new(), String::new());
    for (expr, node) in nest.exprs.iter().enumerate() {
        if let ExprKind::Load(access) = &node.kind
            && is_consecutive(access)
        {
            let _ = writeln!(work, "const auto in{expr} = load_quad(&{}, count);", element(access));
            lane.define(expr, &format!("in{expr}.of[lane]"));
        }
    }
    for (number, store) in nest.stores.iter().enumerate() {
        let mut target = element(&store.to);
        if is_consecutive(&store.to) {
            let _ =
                writeln!(work, "Quad<{}> out{number} = {{}};", instruction::stored(nest.operands[store.to.operand]));
            let _ = writeln!(afterwards, "store_quad(&{target}, out{number}, count);");
            target = format!("out{number}.of[lane]");
        }
        let _ = writeln!(assignments, "{target} = {};", lane.value(store.value));
    }
    let each_lane = format!("if (lane >= count) break;\ni{axis} = first + lane;\n{}{assignments}", lane.text);
    work += &braced("UNROLL for (int lane = 0; lane < 4; lane++)", &each_lane);
    let _ = write!(work, "i{axis} = first;\n{afterwards}");
    one_thread_each(&(extent(nest, outer) * quads), &work)
}

/// A team of threads shares each point of the kept axes, and combines its parts in a fixed order.
pub(super) fn teams(nest: &LoopNest, fastest: usize, team: i64) -> Body {
    let (reduced, kept) = &reduced_and_kept(nest, Some(fastest));
    let (rows, length, along_memory) = (extent(nest, kept), extent(nest, reduced), nest.is_reduced(fastest));
    let teams = THREADS / team;
    // The distance between the threads of a team, and between neighbouring teams.
    let (member_stride, team_stride) = if along_memory { (1, team) } else { (teams, 1) };

    let mut code = format!(
        "const Index rows = {}, first_row = Index(blockIdx.x) * {teams};\n\
         if (first_row >= rows) return;\n\
         const int member = threadIdx.x / {member_stride} % {team}, team = threadIdx.x / {team_stride} % {teams};\n\
         // A team beyond the last row stays for the block's barriers, and stores nothing.\n\
         const bool is_live = first_row + team < rows;\n\
         const Index row = is_live ? first_row + team : first_row, length = is_live ? {} : 0;\n{}",
        rows.code(),
        length.code(),
        unflatten("const Index", nest, "row", kept)
    );
    let uses_shared = member_stride > 1 || team > WARP;
    for Sweep { reductions, stores } in sweeps_of(nest) {
        let (mut inside, mut combined) = (Statements::new(nest), String::new());
        for Accumulation { expr, reduction, input } in reductions {
            let dtype = nest.exprs[expr].dtype;
            let (name, ty) = (format!("v{expr}"), instruction::computed(dtype));
            let combine =
                |a: &str, b: &str| instruction::apply(reduction.function(), &[a.into(), b.into()], dtype, dtype);
            let _ = writeln!(code, "{ty} {name} = {};", instruction::constant(reduction.identity(dtype), dtype));
            let term = inside.value(input);
            let _ = writeln!(inside.text, "{name} = {};", combine(&name, &term));
            let operation = format!("[]({ty} a, {ty} b) {{ return {}; }}", combine("a", "b"));
            let shared = if uses_shared { "(float*)shared" } else { "nullptr" };
            let _ = writeln!(combined, "{name} = team_reduce<{team}, {member_stride}>({name}, {shared}, {operation});");
        }
        let inside = unflatten("const Index", nest, "position", reduced) + &inside.finish(&stores);
        code += &(braced(&format!("for (Index position = member; position < length; position += {team})"), &inside)
            + &combined);
    }

    let (mut last, stores) = (Statements::new(nest), stores_after_sweeps(nest));
    let assignments = last.assignments(&stores);
    code += &last.text;
    if stores.iter().any(|store| store.in_place) {
        code += "__syncthreads();\n";
    }
    if !stores.is_empty() {
        code += &braced("if (is_live && member == 0)", &assignments);
    }
    Body { code, blocks: rows.quotient_up(teams).bound(), shared_bytes: if uses_shared { 4 * THREADS } else { 0 } }
}
