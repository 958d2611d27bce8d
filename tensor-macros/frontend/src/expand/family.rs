//! A trait for each generic block, through which host code calls the entry points of any of its instances.

use super::entry::{camel_case, marker};
use super::{element_type, local};
use crate::hosts::{HostType, MemberKind};
use crate::items::Struct;
use crate::signature::{Outcome, ParameterKind, Signature, TensorShape};
use crate::syntax::{content, docs, item_name};
use crate::trace::Traced;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use std::rc::Rc;

pub fn traits(traced: &Traced, module: &syn::ItemMod) -> TokenStream {
    let mut families: Vec<(&Rc<Struct>, Vec<&Rc<HostType>>)> = Vec::new();
    for host in &traced.hosts {
        let Some(MemberKind::Block(instance)) = host.model.as_ref().map(|model| &model.root.kind) else { continue };
        match families.iter_mut().find(|(block, _)| Rc::ptr_eq(block, &instance.declaration)) {
            Some((_, instances)) => instances.push(host),
            None => families.push((&instance.declaration, vec![host])),
        }
    }
    let mut taken: Vec<_> = content(module).iter().filter_map(item_name).cloned().collect();
    taken.extend(traced.entries.iter().map(|entry| marker(&entry.signature)));
    let mut all = TokenStream::new();
    for (block, mut instances) in families {
        // A frozen instance lacks the entry points that train, and would take them from the others.
        if instances.iter().any(|host| !host.sound().root.is_frozen) {
            instances.retain(|host| !host.sound().root.is_frozen);
        }
        let name = format_ident!("Any{}", block.item.ident);
        if instances.len() > 1 && !taken.contains(&name) {
            all.extend(family(&name, &instances, traced));
            taken.push(name);
        }
    }
    all
}

fn family(name: &syn::Ident, instances: &[&Rc<HostType>], traced: &Traced) -> TokenStream {
    let entries_of = |host: &Rc<HostType>| -> Vec<(&Signature, TokenStream)> {
        let signatures = traced.entries.iter().map(|entry| &entry.signature);
        let own = signatures.filter(|signature| signature.host.as_ref().is_some_and(|own| Rc::ptr_eq(own, host)));
        own.map(|signature| (signature, header(name, signature, host))).collect()
    };
    let mut entries: Vec<_> = instances.iter().map(|host| entries_of(host)).collect();
    let headers: Vec<Vec<String>> =
        entries.iter().map(|own| own.iter().map(|(_, header)| header.to_string()).collect()).collect();
    for own in &mut entries {
        own.retain(|(_, header)| headers.iter().all(|others| others.contains(&header.to_string())));
    }
    let declarations = entries[0].iter().map(|(signature, header)| {
        let (entry, docs) = (entry_type(signature), docs(&signature.function.attributes));
        quote! {
            /// Names an entry point in the type of its workspace.
            type #entry: ::tensor_core::Entry;
            #docs
            #[allow(missing_docs)]
            #header;
        }
    });
    let implementations = instances.iter().zip(&entries).map(|(host, own)| {
        let (host, methods) = (&host.name, own.iter().map(|(signature, header)| forwarded(signature, header)));
        quote!(impl<Dev: ::tensor_core::Device> #name for #host<Dev> { #(#methods)* })
    });
    quote! {
        /// The entry points that the instances of one block have in common. Shapes are checked at each call.
        pub trait #name: ::tensor_core::Model { #(#declarations)* }
        #(#implementations)*
    }
}

/// The method's signature in the trait, which names neither sizes nor `host`.
fn header(family: &syn::Ident, signature: &Signature, host: &Rc<HostType>) -> TokenStream {
    let device = quote!(<Self as ::tensor_core::Model>::Device);
    let model = |other: &Rc<HostType>| {
        let path = &other.address.path;
        if Rc::ptr_eq(other, host) { quote!(Self) } else { quote!(#path<#device>) }
    };
    let reference = |is_mutable: bool| if is_mutable { quote!(&mut) } else { quote!(&) };
    let dynamic = |shape: &TensorShape| {
        let axes = shape.sizes.iter().map(|_| quote!(::tensor_core::shape::Dynamic));
        (element_type(shape.dtype), quote!((#(#axes,)*)))
    };
    let mut parameters = signature.parameters.iter().map(|parameter| {
        let name = &parameter.name;
        match &parameter.kind {
            ParameterKind::Tensor(shape) => {
                let (element, axes) = dynamic(shape);
                quote!(#name: impl ::tensor_core::Input<#device, #element, #axes>)
            }
            ParameterKind::Scalar(dtype) => {
                let element = element_type(*dtype);
                quote!(#name: #element)
            }
            ParameterKind::Block { host, mutable } => {
                let (reference, model) = (reference(*mutable), model(host));
                if name == "self" { quote!(#reference #name) } else { quote!(#name: #reference #model) }
            }
            ParameterKind::Optimizer { optimizer, host } => {
                let (optimizer, model) = (&optimizer.address.path, model(host));
                quote!(#name: &mut #optimizer<#model>)
            }
            ParameterKind::Gradients { host, mutable } => {
                let (reference, model) = (reference(*mutable), model(host));
                quote!(#name: #reference ::tensor_core::Gradients<#model>)
            }
        }
    });
    let results = signature.results.iter().map(|outcome| match outcome {
        Outcome::Scalar(dtype) => {
            let element = element_type(*dtype);
            quote!(#element)
        }
        Outcome::Tensor(shape) => {
            let (element, axes) = dynamic(shape);
            quote!(::tensor_core::View<'ws, #axes, #element, #device>)
        }
    });
    let (name, ws, receiver) = (&signature.function.signature.ident, local("ws"), parameters.next());
    let (entry, result) = (entry_type(signature), joined(signature, results));
    quote! {
        fn #name<'ws>(
            #receiver, #ws: &'ws mut ::tensor_core::Workspace<<Self as #family>::#entry, #device>, #(#parameters),*
        ) -> ::tensor_core::Result<#result>
    }
}

/// The items that implement a method of the trait by calling the instance's own.
fn forwarded(signature: &Signature, header: &TokenStream) -> TokenStream {
    let (name, marker, ws) = (&signature.function.signature.ident, marker(signature), local("ws"));
    let mut arguments = signature.parameters.iter().map(|parameter| &parameter.name);
    let (entry, receiver) = (entry_type(signature), arguments.next());
    let names: Vec<_> = (0..signature.results.len()).map(|position| local(&format!("result{position}"))).collect();
    let pattern = joined(signature, names.iter().map(|name| quote!(#name)));
    let value = |(name, outcome): (_, &Outcome)| match outcome {
        Outcome::Tensor(_) => quote!(#name.dynamic()),
        Outcome::Scalar(_) => quote!(#name),
    };
    let values = joined(signature, names.iter().zip(&signature.results).map(value));
    quote! {
        type #entry = #marker;
        #[inline]
        #header { Self::#name(#receiver, #ws, #(#arguments),*).map(|#pattern| #values) }
    }
}

/// The associated type that names an entry point: `Train` for `train`.
fn entry_type(signature: &Signature) -> syn::Ident {
    format_ident!("{}", camel_case(&signature.function.signature.ident))
}

fn joined(signature: &Signature, results: impl Iterator<Item = TokenStream>) -> TokenStream {
    if signature.returns_tuple || signature.results.len() != 1 { quote!((#(#results,)*)) } else { quote!(#(#results)*) }
}
