//! A plan as tables of text, from which a program can print and draw it: a row on each line, with tabs between the fields.

use crate::HashMap;
use crate::graph::{Role, Storage};
use crate::memory::{Lifetime, lifetimes, outermost};
use crate::plan::{Loop, Plan};
use crate::size::{ShapeText, Size};
use std::fmt::Write;

/// The storage that each lies within, or itself; whether it is a scalar argument; its type, shape and name.
pub fn storages(plan: &Plan) -> String {
    let (mut table, mut shapes) = (String::new(), HashMap::<&[Size], String>::default());
    for (number, Storage { name, role, shape, dtype, .. }) in plan.storages.iter().enumerate() {
        let shape = shapes.entry(shape).or_insert_with(|| ShapeText(shape).to_string());
        let (whole, is_scalar, dtype) = (outermost(plan, number), *role == Role::Scalar, dtype.name());
        let _ = writeln!(table, "{whole}\t{is_scalar}\t{dtype}\t{shape}\t{}", name.replace('\n', " "));
    }
    table
}

/// Each one's phase, summary and routine, and its storages after `r`, `w` or `u` for reading, writing or updating.
pub fn steps(plan: &Plan, summaries: &[usize], routines: &[usize]) -> String {
    let mut table = String::new();
    for (number, step) in plan.steps.iter().enumerate() {
        let _ = write!(table, "{}\t{}\t{}\t", step.phase, summaries[number], routines[number]);
        let mut accesses = vec!['r'; step.operands.len()];
        step.kernel.written().for_each(|operand| accesses[operand] = 'w');
        for store in
            step.kernel.formula().into_iter().flat_map(|formula| &formula.stores).filter(|store| store.in_place)
        {
            accesses[store.to.operand] = 'u';
        }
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
    for Lifetime { storage, bytes, first, last } in lifetimes(plan).into_iter().chain(kept(plan)) {
        let _ = writeln!(table, "{storage}\t{}\t{bytes}\t{first}\t{last}", plan.storages[storage].offset);
    }
    table
}

/// Each loop's first and last phase, and its length.
pub fn loops(plan: &Plan) -> String {
    let mut table = String::new();
    for Loop { phases, length, .. } in plan.loops.iter().filter(|own| !own.phases.is_empty()) {
        let _ = writeln!(table, "{}\t{}\t{length}", phases.start, phases.end - 1);
    }
    table
}

/// What `#[inspect]` keeps has its room for the whole call.
fn kept(plan: &Plan) -> impl Iterator<Item = Lifetime> {
    let last = plan.steps.last().map_or(0, |step| step.phase);
    let storages = plan.storages.iter().enumerate().filter(|(_, own)| own.role == Role::Intermediate);
    storages.map(move |(storage, own)| Lifetime { storage, bytes: own.bytes(), first: 0, last })
}
