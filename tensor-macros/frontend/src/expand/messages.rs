//! Errors and warnings, and stubs for the items that an error left without a type.

use super::entry::marker_name;
use crate::items::Items;
use crate::trace::Traced;
use crate::warnings::Warning;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

/// A macro has no warnings of its own on stable Rust, but the use of a deprecated item is one.
pub fn warning(Warning { name, place, message }: &Warning) -> TokenStream {
    let (used, declared) = (Ident::new(name, *place), format_ident!("{name}"));
    quote! {
        const _: () = {
            #[deprecated = #message]
            const #declared: () = ();
            #used
        };
    }
}

/// The first error is part of a type, and rustc reports nothing about host code that meets that type.
pub fn errors(errors: syn::Error, items: &Items, traced: &Traced) -> TokenStream {
    let mut errors = errors.into_iter().map(syn::Error::into_compile_error);
    let first = errors.next();

    let is_lost = |name: &Ident| name != "_" && traced.constants.iter().all(|(item, _)| item.ident != *name);
    let constants = items.user.constants.values().map(|item| &item.ident).filter(|name| is_lost(name));
    let optimizers =
        items.user.structs.values().filter(|declared| declared.is_optimizer()).map(|declared| &declared.item.ident);
    let optimizers =
        optimizers.filter(|name| traced.optimizers.iter().all(|optimizer| optimizer.declaration.item.ident != **name));
    let entries = traced.unresolved.iter();
    let entries = entries.map(|(function, host)| {
        let (name, has_receiver) =
            (&function.signature.ident, host.is_some() && function.signature.receiver().is_some());
        let (marker, into) = (marker_name(host.as_ref(), name), format_ident!("{}_into", name));
        let receiver = has_receiver.then(|| quote!(&self,));
        let parameters = vec![quote!(_: __Failed); function.signature.inputs.len() + 1 - usize::from(has_receiver)];
        let mut functions = quote! {
            pub fn #name(#receiver #(#parameters),*) -> __Failed {}
            pub fn #into(#receiver #(#parameters,)* _: __Failed) -> __Failed {}
        };
        if let Some(host) = host {
            functions = quote!(impl<Dev: ::tensor_core::Device> #host<Dev> { #functions });
        }
        quote!(pub type #marker = __Failed; #functions)
    });
    quote! {
        trait __Ignore<T> { type Unit; }
        impl<T, const N: usize> __Ignore<T> for [(); N] { type Unit = (); }
        type __Length = [(); #first];
        type __Failed<T = ()> = <__Length as __Ignore<T>>::Unit;
        #(#errors)*
        #(pub const #constants: __Failed = ();)*
        #(pub type #optimizers<M = ()> = __Failed<M>;)*
        #(#entries)*
    }
}
