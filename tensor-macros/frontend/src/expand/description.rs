//! The tables that `ws.plan()` and a profile show. No call refers to them, so a program that does not ask links none.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use std::collections::BTreeSet;
use tensor_compiler::plan::Plan;
use tensor_compiler::report::summary::{Summary, summaries};
use tensor_compiler::report::tables;
use tensor_compiler::size::Size;

/// The static that the module's descriptions refer to. `routines` is its generated code.
pub fn routines(routines: &str) -> TokenStream {
    quote!(static ROUTINES: &str = #routines;)
}

/// A `Description` of the entry point whose name is at `place`. `code` is an expression for the generated
/// routines, and `routines` has each step's position among them. `extent` prints a size as an `Extent`.
pub fn table(
    plan: &Plan,
    place: Span,
    code: TokenStream,
    routines: &[usize],
    extent: impl Fn(&Size) -> TokenStream,
) -> TokenStream {
    let (work, work_of_steps) = summaries(plan);
    let work = work.iter().map(|Summary { kind, lines, operations, bytes }| {
        let (operations, bytes) = (extent(operations), extent(bytes));
        quote!(Work { kind: #kind, lines: &[#(#lines),*], operations: #operations, bytes: #bytes })
    });
    let (storages, steps) = (tables::storages(plan), tables::steps(plan, &work_of_steps, routines));
    let (lifetimes, loops, arena_bytes) = (tables::arena(plan), tables::loops(plan), plan.arena_bytes);
    let (file, source) = (place.file(), source(plan, place));
    quote! {
        Description {
            file: #file,
            arena_bytes: #arena_bytes,
            work: &[#(#work),*],
            storages: #storages,
            steps: #steps,
            lifetimes: #lifetimes,
            loops: #loops,
            source: #source,
            routines: #code,
        }
    }
}

/// The number and text of each line that a kernel comes from. The lines are read from the file, because a span gives
/// the text of one module, and the plan also names lines of modules that it imports from the same file.
fn source(plan: &Plan, place: Span) -> String {
    let file = place.local_file().and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let wanted: BTreeSet<&u32> = plan.timeline().steps.into_iter().flat_map(|placed| &placed.step.lines).collect();
    let lines = (1..).zip(file.lines()).filter(|(number, _)| wanted.contains(number));
    lines.flat_map(|(number, text)| [number.to_string(), format!("\t{}\n", text.trim())]).collect()
}
