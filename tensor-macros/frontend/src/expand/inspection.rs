//! The part of an entry point's table that `#[inspect]` and `#[check(..)]` ask for.

use crate::trace::Body;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use tensor_compiler::inspect::{Kept, step_behind};
use tensor_compiler::plan::Plan;
use tensor_compiler::size::Size;

/// An `Option<&Inspection>`. `plans` are those of the back ends that are built, in their order.
/// `extent` prints a size as an `Extent`.
pub fn table(body: &Body, plans: &[Plan], marker: &Ident, extent: impl Fn(&Size) -> TokenStream) -> TokenStream {
    let Some(inspection) = &body.inspection else { return quote!(None) };
    let intermediates = inspection.kept.iter().map(|Kept { name, value, storage }| {
        let (line, storage) = (body.graph.line_of(*value), &plans[0].storages[*storage]);
        let (sizes, offset) = (storage.shape.iter().map(&extent), storage.offset);
        quote!(IntermediateInfo { name: #name, line: #line, sizes: &[#(#sizes),*], offset: #offset })
    });
    let checks = inspection.checks.iter().map(|&guard| {
        let kernels = plans
            .iter()
            .map(|plan| step_behind(plan, plan.guards[guard].storage).map_or(quote!(None), |step| quote!(Some(#step))));
        quote!(CheckInfo { guard: #guard, kernels: &[#(#kernels),*] })
    });
    quote! {
        Some(&Inspection {
            intermediates: &[#(#intermediates),*],
            checks: &[#(#checks),*],
            #[cfg(not(target_os = "none"))]
            kernel_text: kernel_text::<super::#marker>,
        })
    }
}
