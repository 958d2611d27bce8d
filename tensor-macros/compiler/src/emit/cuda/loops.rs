//! Kernels without a matmul: maps, reductions and scatters.

use super::instruction;
use super::packs::Lanes;
use super::syntax::{Body, THREADS, WARP, braced};
use crate::emit::unflatten;
use crate::kernel::sweeps::{Accumulation, Sweep, reloaded, stores_after_sweeps, sweeps_of};
use crate::kernel::{LoopNest, Owners, Packs, Teams};
use crate::size::Size;
use std::fmt::Write;

/// A team of threads shares each pack of the kept axes, and combines its parts in a fixed order.
pub(super) fn teams(nest: &LoopNest, Teams { packs, size, holds_rows }: Teams) -> Body {
    let (lanes, (reduced, kept)) = (Lanes { nest, packs }, nest.reduced_and_kept(packs.map(|packs| packs.axis)));
    let count = |axes: &[usize]| match packs {
        Some(packs) => packs.count(nest, axes),
        None => Size::product(axes.iter().map(|&axis| &nest.axes[axis])),
    };
    let (rows, length, teams) = (count(&kept), count(&reduced), THREADS / size);
    let is_along_rows = packs.is_some_and(|packs| nest.is_reduced(packs.axis));
    // The distance between the threads of a team, and between neighbouring teams.
    let (member_stride, team_stride) = if is_along_rows { (1, size) } else { (teams, 1) };
    let mut code = match size {
        1 => format!(
            "const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;\nif (row >= {}) return;\n",
            rows.code()
        ),
        _ => format!(
            "const Index rows = {}, first_row = Index(blockIdx.x) * {teams};\n\
             if (first_row >= rows) return;\n\
             const int member = threadIdx.x / {member_stride} % {size}, team = threadIdx.x / {team_stride} % {teams};\n\
             // A team beyond the last row stays for the block's barriers, and stores nothing.\n\
             const bool is_live = first_row + team < rows;\n\
             const Index row = is_live ? first_row + team : first_row;\n",
            rows.code()
        ),
    };
    code += &lanes.unflatten("row", &kept);

    let (member, is_live) = if size == 1 { ("0", "") } else { ("member", "is_live && ") };
    let parts = length.quotient_up(size).bound();
    let sweep = |work: &str| {
        let (inside, is_inside) =
            (lanes.unflatten("position", &reduced) + work, format!("{is_live}position < {}", length.code()));
        if !holds_rows {
            return braced(&format!("for (Index position = {member}; {is_inside}; position += {size})"), &inside);
        }
        let each = format!("const Index position = {member} + slot * {size};\n")
            + &braced(&format!("if ({is_inside})"), &inside);
        braced(&format!("UNROLL for (int slot = 0; slot < {parts}; slot++)"), &each)
    };
    let sweeps = sweeps_of(nest);
    let held = lanes.preloads(&if holds_rows { reloaded(nest, &sweeps) } else { Vec::new() }, &parts.to_string());
    if !held.packs.is_empty() {
        code += &(held.declarations + &sweep(&held.loads));
    }

    let (width, uses_shared) = (if is_along_rows { 1 } else { lanes.width() }, size > 1 && size * member_stride > WARP);
    for Sweep { reductions, stores } in &sweeps {
        let mut combined = String::new();
        for &Accumulation { expr, reduction, .. } in reductions {
            let (dtype, shared) = (nest.exprs[expr].dtype, if uses_shared { "shared" } else { "nullptr" });
            let (ty, identity) =
                (instruction::computed(dtype), instruction::constant(reduction.identity(dtype), dtype));
            let _ = writeln!(code, "{ty} sums{expr}[] = {{{}}};", vec![identity; width as usize].join(", "));
            let both = instruction::apply(reduction.function(), &["a".into(), "b".into()], dtype, dtype);
            let _ = writeln!(
                combined,
                "UNROLL for ({ty}& sum : sums{expr}) sum = team_reduce<{size}, {member_stride}>(sum, {shared}, []({ty} a, {ty} b) {{ return {both}; }});"
            );
        }
        code += &sweep(&lanes.statements(&held.packs, reductions, stores));
        code += if size > 1 { &combined } else { "" };
    }

    let stores = stores_after_sweeps(nest);
    if !stores.is_empty() {
        let last = Lanes { nest, packs: packs.filter(|_| !is_along_rows) }.statements(&[], &[], &stores);
        if size > 1 && stores.iter().any(|store| store.in_place) {
            code += "__syncthreads();\n";
        }
        code += &if size == 1 { last } else { braced("if (is_live && member == 0)", &last) };
    }
    Body { code, blocks: rows.quotient_up(teams).bound(), shared_bytes: if uses_shared { 4 * THREADS } else { 0 } }
}

/// Each warp makes the stores whose targets it owns, for one point of the other kept axes and a pack of columns in each lane.
pub(super) fn owners(nest: &LoopNest, owners @ Owners { columns, count }: Owners) -> Body {
    let (lanes, (reduced, kept)) =
        (Lanes { nest, packs: columns }, nest.reduced_and_kept(columns.map(|packs| packs.axis)));
    let (warps, serial) = (owners.warps(nest, &kept) * count, reduced[0]);
    let mut code = format!(
        "const Index warp = Index(blockIdx.x) * (THREADS / WARP) + threadIdx.x / WARP, row = quotient(warp, {count});\n\
         if (warp >= {}) return;\n",
        warps.code()
    );
    let (mut target, mut is_live) = (nest.stores[0].to.address.clone(), "threadIdx.x % WARP == 0".to_string());
    if let Some(Packs { axis, width }) = columns {
        let (extent, runs) = (nest.axes[axis].code(), nest.axes[axis].quotient_up(width * WARP).code());
        code += &unflatten("const Index", &nest.axes, &format!("quotient(row, {runs})"), &kept[..kept.len() - 1]);
        let _ = writeln!(
            code,
            "const Index i{axis} = {width} * (remainder(row, {runs}) * WARP + Index(threadIdx.x % WARP));"
        );
        code += &lanes.count();
        (target, is_live) =
            (target.substitute(&|other| (other == axis).then_some(Size::ZERO)), format!("i{axis} < {extent}"));
    } else {
        code += &unflatten("const Index", &nest.axes, "row", &kept);
    }
    let land = braced(&format!("if ({is_live})"), &lanes.statements(&[], &[], &Vec::from_iter(&nest.stores)));
    let _ = writeln!(
        code,
        "const auto target = [=](Index i{serial}) {{ return {}; }};\n{};\n\
         scatter_owned<{count}>(remainder(warp, {count}), Index({}), target, land);",
        target.code(),
        braced(&format!("const auto land = [=](Index i{serial})"), &land).trim_end(),
        nest.axes[serial].code()
    );
    Body { code, blocks: warps.quotient_up(THREADS / WARP).bound(), shared_bytes: 0 }
}
