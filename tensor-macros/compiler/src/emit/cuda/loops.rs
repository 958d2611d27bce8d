//! Kernels without a product. Neighbouring threads take neighbouring elements of memory.

use super::scalar::{Statements, element};
use super::{Body, THREADS, braced, instruction};
use crate::emit::access::{Spread, best_vector_axis, spread, unflatten};
use crate::emit::passes::{Pass, passes_of, stores_after_passes};
use crate::plan::{Access, ExprKind, Formula};
use crate::size::Size;
use std::fmt::Write;

/// From so many points on, a thread takes four, and moves them in 16-byte accesses.
const POINTS_FOR_QUADS: i64 = 4096;
/// From so many points in a row on, a whole block reduces it.
const POINTS_FOR_A_BLOCK: i64 = 1024;
const WARP: i64 = 32;

pub(super) fn body(formula: &Formula) -> Body {
    let fastest = best_vector_axis(formula, 0);
    let (reduced, kept) = reduced_and_kept(formula, fastest);
    match fastest {
        Some(axis) if !reduced.is_empty() => reduce(formula, &kept, &reduced, reduced.contains(&axis)),
        Some(axis) if formula.axes[axis].bound() >= 4 && extent(formula, &kept).bound() >= POINTS_FOR_QUADS => {
            map_quads(formula, &kept)
        }
        _ => {
            let work = unflatten("const Index", formula, "thread", &kept)
                + &Statements::new(formula).finish(&stores_after_passes(formula));
            one_thread_each(&extent(formula, &kept), &work)
        }
    }
}

pub(super) fn scatter(formula: &Formula) -> Body {
    let (reduced, kept) = reduced_and_kept(formula, best_vector_axis(formula, formula.reduced));
    let turn = Statements::new(formula).finish(&formula.stores.iter().collect::<Vec<_>>());
    let header = format!("for (Index i{0} = 0; i{0} < {1}; i{0}++)", reduced[0], formula.axes[reduced[0]].code());
    let work = unflatten("const Index", formula, "thread", &kept) + &braced(&header, &turn);
    one_thread_each(&extent(formula, &kept), &work)
}

/// The axes of each kind, with `fastest` as the last of its kind.
fn reduced_and_kept(formula: &Formula, fastest: Option<usize>) -> (Vec<usize>, Vec<usize>) {
    let mut axes: Vec<usize> = (0..formula.axes.len()).collect();
    axes.sort_by_key(|&axis| Some(axis) == fastest);
    axes.into_iter().partition(|axis| formula.reduced & 1 << axis != 0)
}

fn extent(formula: &Formula, axes: &[usize]) -> Size {
    Size::product(axes.iter().map(|&axis| &formula.axes[axis]))
}

fn one_thread_each(count: &Size, work: &str) -> Body {
    let code = format!(
        "const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;\nif (thread >= {}) return;\n{work}",
        count.code()
    );
    Body { code, blocks: count.quotient_up(THREADS).bound(), shared_floats: 0 }
}

fn map_quads(formula: &Formula, axes: &[usize]) -> Body {
    let (&axis, outer) = axes.split_last().expect("there is a fastest axis");
    let (length, quads) = (formula.axes[axis].code(), formula.axes[axis].quotient_up(4));
    let mut work = unflatten("const Index", formula, &format!("quotient(thread, {})", quads.code()), outer);
    let _ = writeln!(work, "const Index first = 4 * remainder(thread, {});\nIndex i{axis} = first;", quads.code());
    let _ = writeln!(work, "const int count = {length} - first < 4 ? {length} - first : 4;");

    let is_consecutive = |access: &Access| spread(formula, &access.address, axis) == Spread::Consecutive;
    let (mut lane, mut assignments, mut afterwards) = (Statements::new(formula), String::new(), String::new());
    for (expr, own) in formula.exprs.iter().enumerate() {
        if let ExprKind::Load(access) = &own.kind
            && is_consecutive(access)
        {
            let _ = writeln!(work, "const auto in{expr} = load_quad(&{}, count);", element(access));
            lane.define(expr, &format!("in{expr}.of[lane]"));
        }
    }
    for (number, store) in formula.stores.iter().enumerate() {
        let mut target = element(&store.to);
        if is_consecutive(&store.to) {
            let _ =
                writeln!(work, "Quad<{}> out{number} = {{}};", instruction::stored(formula.operands[store.to.operand]));
            let _ = writeln!(afterwards, "store_quad(&{target}, out{number}, count);");
            target = format!("out{number}.of[lane]");
        }
        let _ = writeln!(assignments, "{target} = {};", lane.value(store.value));
    }
    let each_lane = format!("if (lane >= count) break;\ni{axis} = first + lane;\n{}{assignments}", lane.text);
    work += &braced("UNROLL for (int lane = 0; lane < 4; lane++)", &each_lane);
    let _ = write!(work, "i{axis} = first;\n{afterwards}");
    one_thread_each(&(extent(formula, outer) * quads), &work)
}

/// A team of threads shares each point of the kept axes, and combines its parts in a fixed order.
fn reduce(formula: &Formula, kept: &[usize], reduced: &[usize], along_memory: bool) -> Body {
    let (rows, length) = (extent(formula, kept), extent(formula, reduced));
    let enough = (length.bound() as u64).next_power_of_two() as i64;
    let team = match along_memory {
        true if length.bound() >= POINTS_FOR_A_BLOCK => THREADS,
        true => enough.min(WARP),
        false => enough.min(THREADS / WARP),
    };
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
        unflatten("const Index", formula, "row", kept)
    );
    let uses_shared = member_stride > 1 || team > WARP;
    for Pass { reductions, stores } in passes_of(formula) {
        let (mut inside, mut combined) = (Statements::new(formula), String::new());
        for (expr, reduction, input) in reductions {
            let dtype = formula.exprs[expr].dtype;
            let (name, own_type) = (format!("v{expr}"), instruction::computed(dtype));
            let combine =
                |a: &str, b: &str| instruction::apply(reduction.function(), &[a.into(), b.into()], dtype, dtype);
            let _ = writeln!(code, "{own_type} {name} = {};", instruction::constant(reduction.identity(dtype), dtype));
            let term = inside.value(input);
            let _ = writeln!(inside.text, "{name} = {};", combine(&name, &term));
            let operation = format!("[]({own_type} a, {own_type} b) {{ return {}; }}", combine("a", "b"));
            let shared = if uses_shared { "shared" } else { "nullptr" };
            let _ = writeln!(combined, "{name} = team_reduce<{team}, {member_stride}>({name}, {shared}, {operation});");
        }
        let inside = unflatten("const Index", formula, "position", reduced) + &inside.finish(&stores);
        code += &(braced(&format!("for (Index position = member; position < length; position += {team})"), &inside)
            + &combined);
    }

    let (mut last, stores) = (Statements::new(formula), stores_after_passes(formula));
    let assignments = last.assignments(&stores);
    code += &last.text;
    if stores.iter().any(|store| store.in_place) {
        code += "__syncthreads();\n";
    }
    if !stores.is_empty() {
        code += &braced("if (is_live && member == 0)", &assignments);
    }
    Body { code, blocks: rows.quotient_up(teams).bound(), shared_floats: if uses_shared { THREADS } else { 0 } }
}
