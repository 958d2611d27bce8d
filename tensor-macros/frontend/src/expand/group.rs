//! The type that holds an optimizer's hyperparameters for a group of keys.

use super::local;
use crate::hosts::{Optimizer, Setting};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use tensor_compiler::graph::DType;

pub fn name(optimizer: &Optimizer) -> Ident {
    format_ident!("{}Group", optimizer.declaration.item.ident)
}

/// The word of `lr`, if the optimizer has one that a group's `lr_scale` can multiply.
pub fn rate_word(optimizer: &Optimizer) -> Option<usize> {
    let settings = &optimizer.settings;
    let is_rate = |setting: &Setting| setting.name == "lr" && !setting.is_tuple && setting.words[0].dtype == DType::F32;
    let position =
        settings.iter().position(is_rate).filter(|_| settings.iter().all(|setting| setting.name != "lr_scale"))?;
    Some(settings[..position].iter().map(|setting| setting.words.len()).sum())
}

pub fn host_type(optimizer: &Optimizer) -> TokenStream {
    let (item, name, private) = (&optimizer.declaration.item, name(optimizer), quote!(::tensor_core::__private));
    let (words, value, count) = (local("words"), local("value"), optimizer.words());
    let (mut fields, mut encoded, mut decoded) = (Vec::new(), Vec::new(), Vec::new());
    for Setting { field, name, is_tuple, words: scalars } in &optimizer.settings {
        let (ty, docs) = (&field.ty, format!("Replaces the optimizer's `{name}`."));
        fields.push(quote!(#[doc = #docs] pub #name: ::core::option::Option<#ty>,));
        let parts = (encoded.len()..).take(scalars.len()).map(|word| quote!(#private::from_word(#words[#word]?)));
        let whole = if *is_tuple { quote!((#(#parts,)*)) } else { quote!(#(#parts)*) };
        decoded.push(quote!(#name: (|| Some(#whole))(),));
        for part in (0..scalars.len()).map(syn::Index::from) {
            let scalar =
                if *is_tuple { quote!(|#value| #private::to_word(#value.#part)) } else { quote!(#private::to_word) };
            encoded.push(quote!(self.#name.map(#scalar)));
        }
    }
    if rate_word(optimizer).is_some() {
        fields.push(quote! {
            /// Multiplies the learning rate, so that the group follows a schedule. It starts at 1.
            pub lr_scale: f32,
        });
        encoded.push(quote!(Some(#private::to_word(self.lr_scale))));
        decoded.push(quote!(lr_scale: #words[#count].map_or(1.0, #private::from_word),));
    }
    let (visibility, length) = (&item.vis, encoded.len());
    let docs = format!("What [`{}::group`] changes for some parameters. `None` follows the optimizer.", item.ident);
    quote! {
        #[doc = #docs]
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #visibility struct #name { #(#fields)* }

        impl ::core::default::Default for #name {
            fn default() -> Self {
                <Self as #private::Group>::from_words(&[None; #length])
            }
        }

        #[doc(hidden)]
        impl #private::Group for #name {
            fn words(&self) -> impl AsRef<[::core::option::Option<u32>]> {
                let #words: [::core::option::Option<u32>; #length] = [#(#encoded),*];
                #words
            }

            #[allow(clippy::redundant_closure_call)]
            fn from_words(#words: &[::core::option::Option<u32>]) -> Self {
                Self { #(#decoded)* }
            }
        }
    }
}
