//! Prints a traced module as Rust. Nothing here fails: where the model has an error, its types and
//! methods are still printed, so that host code gets no errors of its own from their absence.

mod constant;
mod description;
mod entry;
mod exports;
mod family;
mod group;
mod imports;
mod inspection;
mod messages;
mod method;
mod model;
mod optimizer;
mod repair;
mod tensor_type;

pub use tensor_type::expand_tensor_type;

use crate::declared::Hosts;
use crate::diagnostic::{Report, our_bug};
use crate::imports::{Progress, resolve};
use crate::items::Items;
use crate::origin::Origin;
use crate::syntax::tokens_of;
use crate::trace::trace_module;
use proc_macro2::{Group, Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use std::panic::{AssertUnwindSafe, catch_unwind};
use syn::parse::{ParseStream, Parser};
use tensor_compiler::emit::cpu::{Emitter, Module};
use tensor_compiler::graph::DType;

/// The expansion of `#[model]`, with or without kernels for CUDA.
pub fn expand_model(arguments: TokenStream, item: TokenStream, with_cuda: bool) -> TokenStream {
    let mut report = Report::default();
    report.keep(crate::nesting::check(item.clone()));
    if let Err(error) = report.into_result() {
        return error.into_compile_error();
    }
    let mut tracked = TokenStream::new();
    let mut module = match repair::parse(crate::included::replace_calls(item, &mut tracked)) {
        Ok(_) if !arguments.is_empty() => {
            return syn::Error::new_spanned(arguments, "`#[model]` takes no arguments").into_compile_error();
        }
        Ok(syn::Item::Mod(module)) => module,
        Ok(_) => {
            return syn::Error::new(Span::call_site(), "`#[model]` goes on a module: `#[model] mod net { .. }`")
                .into_compile_error();
        }
        Err(error) => return error.into_compile_error(),
    };
    crate::onnx::replace_structs(&mut module, &mut tracked);
    let (visibility, name, contents) = (&module.vis, &module.ident, contents(&module, &[], with_cuda));
    let attributes = module.attrs.iter().map(|attribute| &attribute.meta);
    quote! {
        #(#[#attributes])*
        #[allow(dead_code, unused, private_interfaces, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        #visibility mod #name { #contents #tracked }
    }
}

/// The expansion of the last link in a chain of imports, inside the importing module.
pub fn resume_model(chain: TokenStream, with_cuda: bool) -> TokenStream {
    let resume = |input: ParseStream| {
        let dismissal = imports::dismiss(input.parse::<syn::LitInt>()?.base10_parse()?);
        let module = syn::parse2(input.parse::<Group>()?.stream())?;
        let answers: Vec<Group> =
            std::iter::from_fn(|| (!input.is_empty()).then(|| input.parse())).collect::<syn::Result<_>>()?;
        let contents = contents(&module, &answers, with_cuda);
        Ok(quote!(#dismissal #contents))
    };
    resume.parse2(chain).unwrap_or_else(syn::Error::into_compile_error)
}

fn contents(module: &syn::ItemMod, answers: &[Group], with_cuda: bool) -> TokenStream {
    catch_unwind(AssertUnwindSafe(|| items_or_questions(module, answers, with_cuda))).unwrap_or_else(|panic| {
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        our_bug(detail.unwrap_or("the macro panicked")).into_compile_error()
    })
}

/// The module's items, or else the macro calls that will bring the source of its imports.
fn items_or_questions(module: &syn::ItemMod, answers: &[Group], with_cuda: bool) -> TokenStream {
    let mut report = Report::default();
    let imports = match resolve(module, answers, crate::predefined::names, &mut report) {
        Progress::Asking(round) => return imports::ask(module, answers, &round),
        Progress::Done(imports) => imports,
    };
    let items = Items::collect(module, &imports, &mut report);
    let (uses, exports) = (imports::uses(&imports), exports::exports(module, &imports, &items));
    let mut traced = trace_module(&items, &mut report);
    entry::check_names(&mut traced, &mut report);
    if !report.is_clean() {
        // Nothing will run, so the errors need not wait for the compiler.
        traced.entries.iter_mut().for_each(|entry| entry.body = None);
    }
    let warnings: TokenStream = crate::warnings::warnings(&traced).iter().map(messages::warning).collect();

    let constants = traced.constants.iter().map(|(item, value)| constant::host_constant(item, value));
    let models = traced.hosts.iter().map(|host| model::host_type(host));
    let optimizers = traced.optimizers.iter().map(|optimizer| optimizer::host_type(optimizer));
    let methods = traced.entries.iter().map(method::methods);
    let families = family::traits(&traced, module);
    let mut emitter = Emitter::default();
    let tables: Vec<TokenStream> =
        traced.entries.iter().map(|entry| entry::table(entry, &mut emitter, with_cuda)).collect();
    let Module { source, listing } = emitter.finish();
    let (kernels, kernels_as_text) = (tokens_of(&source), description::routines(&listing));
    let errors = report.into_result().err().map(|errors| messages::errors(errors, &items, &traced));
    quote! {
        #uses
        #(#constants)*
        #(#models)*
        #(#optimizers)*
        #(#methods)*
        #families
        #exports
        // A module of its own, where no name of the user's can shadow the runtime's.
        // A size that passes 32 bits has an error of its own there, or counts operations for a profile that cannot run.
        #[allow(overflowing_literals, arithmetic_overflow)]
        mod __compiled {
            use ::tensor_core::__private::generated::*;
            #kernels
            #kernels_as_text
            #(#tables)*
        }
        #errors
        #warnings
    }
}

/// The host types of `Sgd`, `Adam` and the library's other optimizers.
pub fn expand_library_optimizers() -> TokenStream {
    let mut report = Report::default();
    let items = Items::library();
    let optimizers = Hosts::declared(&items, Origin::Library, &mut report).optimizers;
    let types: TokenStream = optimizers.iter().map(|found| optimizer::host_type(found)).collect();
    report.into_result().map_or_else(syn::Error::into_compile_error, |()| types)
}

/// An item that fails the build if the target cannot address the `bytes` that `owner` needs, as one of 32 bits may not.
fn fits_the_target(owner: &str, bytes: usize) -> Option<TokenStream> {
    // The rest of two gigabytes is left for scratch.
    const MOST_WITH_32_BITS: usize = (2 << 30) - (16 << 20);
    let message = format!("`{owner}` needs {bytes} bytes in one piece, which is too many for a target of 32 bits");
    (bytes > MOST_WITH_32_BITS).then(|| error_with_32_bits(&message))
}

fn error_with_32_bits(message: &str) -> TokenStream {
    quote!(#[cfg(not(target_pointer_width = "64"))] ::core::compile_error!(#message);)
}

/// A variable that no name of the user's can collide with.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

fn element_type(dtype: DType) -> Ident {
    Ident::new(dtype.name(), Span::call_site())
}

fn float(number: f64) -> TokenStream {
    let (single, bits) = (number as f32, (number as f32).to_bits());
    if single.is_finite() { Literal::f32_suffixed(single).to_token_stream() } else { quote!(f32::from_bits(#bits)) }
}
