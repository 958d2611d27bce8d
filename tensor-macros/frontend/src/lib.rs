//! The front end: the only code that knows Rust syntax. It collects a module's items, evaluates each
//! entry point into a graph, and expands the compiled plans to host types.
//!
//! A module uses only those before it here: `origin`, `diagnostic`, `nesting`, `syntax`, `included`, `onnx`,
//! `grammar`, `imports`, `items`, `hosts`, `eval`, `builtins`, `declared`, `predefined`, `signature`, `inspection`, `trace`,
//! `warnings`, `expand`.
//!
//! This crate has no stable interface.

extern crate proc_macro;

mod builtins;
mod declared;
mod diagnostic;
mod eval;
mod expand;
mod grammar;
mod hosts;
mod imports;
mod included;
mod inspection;
mod items;
mod nesting;
mod onnx;
mod origin;
mod predefined;
mod signature;
mod syntax;
mod trace;
mod warnings;

pub use expand::{expand_library_optimizers, expand_model, expand_tensor_type, resume_model};

use tensor_compiler::graph::Graph;

/// Each public operation that is not written in the library, as in `cat(tensors, dim = 0)`, for tests.
pub fn builtin_signatures() -> Vec<String> {
    builtins::BUILTINS.public_signatures().collect()
}

/// The graph of each entry point in the text of a module that imports nothing,
/// by its path (`Mlp::train`), for tests.
pub fn graphs(module: &str) -> syn::Result<Vec<(String, Graph)>> {
    let mut report = diagnostic::Report::default();
    let mut module = syn::parse_str(module)?;
    onnx::replace_structs(&mut module, &mut Default::default());
    let items = items::Items::collect(&module, &Default::default(), &mut report);
    let traced = trace::trace_module(&items, &mut report);
    report.into_result()?;
    Ok(traced.entries.into_iter().filter_map(|entry| Some((entry.signature.path(), entry.body?.graph))).collect())
}
