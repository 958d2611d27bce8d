//! What `ws.plan()` and a profile show. No call refers to any of it, so a program that does not ask links none.

use proc_macro2::TokenStream;
use quote::quote;
use tensor_compiler::plan::Plan;
use tensor_compiler::size::Size;
use tensor_compiler::summary::{Summary, summaries};
use tensor_compiler::tables;

/// The static that the module's descriptions refer to. `routines` is its generated code.
pub fn module_text(module: &syn::ItemMod, routines: &str) -> TokenStream {
    let span = module.content.as_ref().map_or(module.ident.span(), |(braces, _)| braces.span.join());
    let (file, first_line, source) = (span.file(), span.start().line as u32, span.source_text().unwrap_or_default());
    quote! {
        static MODULE: ModuleText =
            ModuleText { file: #file, first_line: #first_line, source: #source, routines: #routines };
    }
}

/// A `Description`. `extent` prints a size as an `Extent`.
pub fn table(plan: &Plan, file: &str, routines: &[usize], extent: impl Fn(&Size) -> TokenStream) -> TokenStream {
    let (work, work_of_steps) = summaries(plan);
    let work = work.iter().map(|Summary { kind, lines, operations, bytes }| {
        let (operations, bytes) = (extent(operations), extent(bytes));
        quote!(Work { kind: #kind, lines: &[#(#lines),*], operations: #operations, bytes: #bytes })
    });
    let (storages, steps) = (tables::storages(plan), tables::steps(plan, &work_of_steps, routines));
    let (lifetimes, arena_bytes) = (tables::arena(plan), plan.arena_bytes);
    quote! {
        Description {
            file: #file,
            arena_bytes: #arena_bytes,
            work: &[#(#work),*],
            storages: #storages,
            steps: #steps,
            lifetimes: #lifetimes,
            module: &MODULE,
        }
    }
}
