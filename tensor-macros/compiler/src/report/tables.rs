//! A plan as tables of text, from which a program can print and draw it: a row on each line, with tabs between the fields.

use crate::HashMap;
use crate::graph::{Role, Storage};
use crate::plan::{Lifetime, Placed, PlacedLoop, Plan};
use crate::size::{ShapeText, Size};
use std::fmt::Write;

/// A row for each storage: its outermost storage, whether it is a scalar argument, and its type, shape and name.
pub fn storages(plan: &Plan) -> String {
    let (mut table, mut shapes) = (String::new(), HashMap::<&[Size], String>::default());
    for (number, Storage { name, role, shape, dtype, .. }) in plan.storages.iter().enumerate() {
        let shape = shapes.entry(shape).or_insert_with(|| ShapeText(shape).to_string());
        let (whole, is_scalar, dtype) = (plan.outermost(number), *role == Role::Scalar, dtype.name());
        let _ = writeln!(table, "{whole}\t{is_scalar}\t{dtype}\t{shape}\t{}", name.replace('\n', " "));
    }
    table
}

/// Each step's phase, summary and routine, and its storages after `r`, `w` or `u` for reading, writing or updating.
pub fn steps(plan: &Plan, summaries: &[usize], routines: &[usize]) -> String {
    let mut table = String::new();
    for (number, Placed { step, phase, .. }) in plan.timeline().steps.into_iter().enumerate() {
        let _ = write!(table, "{phase}\t{}\t{}\t", summaries[number], routines[number]);
        let mut accesses = vec!['r'; step.operands.len()];
        step.kernel
            .written()
            .for_each(|operand| accesses[operand] = if step.kernel.updates(operand) { 'u' } else { 'w' });
        for (access, storage) in accesses.iter().zip(&step.operands) {
            let _ = write!(table, "{access}{storage} ");
        }
        table.push('\n');
    }
    table
}

/// Each storage in the arena, its offset and bytes, and its first and last phase.
pub fn arena(plan: &Plan) -> String {
    let mut table = String::new();
    for Lifetime { storage, bytes, first, last } in plan.lifetimes().into_iter().chain(kept(plan)) {
        let _ = writeln!(table, "{storage}\t{}\t{bytes}\t{first}\t{last}", plan.storages[storage].offset);
    }
    table
}

/// Each loop's first and last phase, and its length.
pub fn loops(plan: &Plan) -> String {
    let mut table = String::new();
    for PlacedLoop { of, phases } in plan.timeline().loops {
        let _ = writeln!(table, "{}\t{}\t{}", phases.start, phases.end - 1, of.length);
    }
    table
}

/// The tensors that `#[inspect]` keeps, which are alive for the whole call.
fn kept(plan: &Plan) -> impl Iterator<Item = Lifetime> {
    let last = plan.timeline().phases().saturating_sub(1);
    let storages = plan.storages.iter().enumerate().filter(|(_, kept)| kept.role == Role::Intermediate);
    storages.map(move |(storage, kept)| Lifetime { storage, bytes: kept.bytes(), first: 0, last })
}
