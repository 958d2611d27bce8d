//! The macros through which other modules import this one's items.

use crate::declared::companions;
use crate::imports::{Definitions, Imports, Name, listing_name, macro_name};
use crate::items::Items;
use crate::syntax::{content, ident, is_public, item_name};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use std::collections::BTreeSet;
use syn::ItemMod;

pub fn exports(module: &ItemMod, imports: &Imports, items: &Items) -> TokenStream {
    let definitions = Definitions::of(content(module), imports);
    let named = |name: &String| Name { module: imports.module, name: name.clone() };
    let declared: BTreeSet<String> =
        content(module).iter().filter_map(item_name).map(Ident::to_string).filter(|name| name != "_").collect();
    let passed_on = imports.bindings.iter().filter(|(_, binding)| is_public(&binding.visibility)).map(|(name, _)| name);
    let everything: Vec<Name> = declared.iter().chain(passed_on).map(named).collect();

    let singles = declared.iter().map(|name| (macro_name(&ident(name)), definitions.answer(&[named(name)])));
    let listing = (listing_name(&ident(&module.ident.to_string())), definitions.answer(&everything));
    let macros = singles.chain([listing]).enumerate().map(|(position, (name, answer))| {
        // `macro_export` puts the macro at the crate's root, where its name must be unique.
        let unique = format_ident!("__model_{:016x}_{position}", imports.module);
        quote! {
            #[doc(hidden)]
            #[macro_export]
            #[allow(non_local_definitions)]
            macro_rules! #unique {
                () => { 0 };
                ({ $($next:tt)* } $($chain:tt)*) => { $($next)*! { $($chain)* #answer } };
            }
            #[doc(hidden)]
            pub use #unique as #name;
        }
    });

    let modules = items.user.structs.iter().filter_map(|(name, declaration)| {
        let types: Vec<Ident> = companions(items, declaration).iter().map(|name| ident(name)).collect();
        let name = ident(name);
        (!types.is_empty()).then(|| {
            quote! {
                #[doc(hidden)]
                #[allow(non_snake_case)]
                pub mod #name { #(pub type #types<T> = super::#types<T>;)* }
            }
        })
    });
    quote!(#(#macros)* #(#modules)*)
}
