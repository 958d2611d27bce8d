//! An importer's side of the chain of macros: its questions, and the stubs that replace the
//! module's items if a question has no answer.

use super::entry::marker_name;
use crate::imports::{Imports, Round, behind_aliases, macro_name, owner};
use crate::syntax::{content, ident, is_public, item_name};
use proc_macro2::{Group, Ident, TokenStream};
use quote::{format_ident, quote};
use std::collections::BTreeSet;
use syn::{ImplItem, Item, ItemMod};

pub fn ask(module: &ItemMod, answers: &[Group], round: &Round) -> TokenStream {
    let paths = round.questions.iter().map(|question| &question.path);
    let aliases: Vec<&Ident> = round.questions.iter().map(|question| &question.alias).collect();
    let (preamble, first, others) = (&round.preamble, aliases[0], &aliases[1..]);
    let stubs = stubs(content(module), &aliases, round.number);
    let number = round.number;
    quote! {
        #preamble
        #(use #paths as #aliases;)*
        #first! { #({ #others })* { ::tensor_core::__private::resume_model } #number { #module } #(#answers)* }
        #stubs
    }
}

/// Hides the stubs of a round whose questions were all answered.
pub fn dismiss(round: usize) -> TokenStream {
    let name = stub_module(round);
    quote!(mod #name {})
}

/// Gives the imported host types their names in generated code, and makes the re-exports.
pub fn uses(imports: &Imports) -> TokenStream {
    let bound = imports.bindings.iter().map(|(name, binding)| {
        let (visibility, path, name) = (&binding.visibility, &binding.path, macro_name(&ident(name)));
        quote!(#visibility use #path as #name;)
    });
    let unused = &imports.unused;
    let rivals = rivals(imports);
    quote!(#(#bound)* #(use #unused as _;)* #rivals)
}

/// Fails the build if a glob such as `super::*` has a model's item that is named as one of the library's.
///
/// Nothing can ask whether a name exists. But a macro that two globs offer is ambiguous, so one more glob here offers
/// each name, and each is called.
fn rivals(Imports { scopes, assumed, .. }: &Imports) -> TokenStream {
    if assumed.is_empty() {
        return TokenStream::new();
    }
    let used = assumed.iter().map(macro_name);
    let offered = assumed.iter().map(|name| macro_name(&ident(&name.to_string())));
    quote! {
        mod __rivals {
            mod library {
                macro_rules! __nothing { () => { 0 }; }
                #(pub(super) use __nothing as #offered;)*
            }
            use self::library::*;
            #(use #scopes::*;)*
            const _: &[u8] = &[#(self::#used!()),*];
        }
    }
}

fn stub_module(round: usize) -> Ident {
    format_ident!("__unanswered{round}")
}

/// Declares a stub for each public name, since nothing else is expanded after a failed import. A stub's type contains
/// the failed macro call, and rustc reports no errors about such a type.
///
/// The stubs come through two globs, since rustc resolves the second only once the chain has ended, and by then
/// `dismiss` has shadowed its module unless the chain broke. A compiler that did not wait would report that module's
/// name as ambiguous, so it could fail a build, but not change a model's meaning.
fn stubs(items: &[Item], aliases: &[&Ident], round: usize) -> TokenStream {
    let (name, outer) = (stub_module(round), format_ident!("__stubs{round}"));
    let failed = format_ident!("__Failed{round}");
    let (types, values) = public_names(items);
    quote! {
        type #failed = [(); 0 #(+ #aliases!())*];
        mod #outer {
            pub trait Ignore<T> { type Unit; }
            impl<T, const N: usize> Ignore<T> for [(); N] { type Unit = (); }
            pub type Failed<T> = <super::#failed as Ignore<T>>::Unit;
            #[allow(nonstandard_style)]
            pub mod #name {
                #(pub type #types<T = ()> = super::Failed<T>;)*
                #(pub const #values: super::Failed<()> = ();)*
            }
        }
        use self::#outer::*;
        #[doc(hidden)]
        pub use self::#name::*;
    }
}

/// The types and values that host code may expect of the module.
fn public_names(items: &[Item]) -> (BTreeSet<Ident>, BTreeSet<Ident>) {
    let (mut types, mut values) = (BTreeSet::new(), BTreeSet::new());
    for (item, name) in items.iter().filter_map(|item| Some((item, ident(&item_name(item)?.to_string())))) {
        match item {
            Item::Const(constant) if is_public(&constant.vis) && name != "_" => values.extend([name]),
            Item::Fn(function) if is_public(&function.vis) => {
                types.insert(marker_name(None, &name));
                values.extend([format_ident!("{}_into", name), name]);
            }
            Item::Struct(syn::ItemStruct { vis, .. }) | Item::Type(syn::ItemType { vis, .. }) if is_public(vis) => {
                let block = behind_aliases(&name, items);
                let members = items.iter().filter(|item| owner(item, items) == Some(block));
                for member in members.flat_map(|item| if let Item::Impl(item) = item { &item.items[..] } else { &[] }) {
                    if let ImplItem::Fn(method) = member {
                        types.insert(marker_name(Some(&name), &method.sig.ident));
                    }
                }
                types.insert(name);
            }
            _ => {}
        }
    }
    (types, values)
}
