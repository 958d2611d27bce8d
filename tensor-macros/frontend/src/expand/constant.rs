//! A model's `const`, as host code sees it.

use super::float;
use crate::eval::Value;
use crate::syntax::{bare_type, docs, generic_arguments, type_name};
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

pub fn host_constant(item: &syn::ItemConst, value: &Value) -> TokenStream {
    let (docs, visibility, name) = (docs(&item.attrs), &item.vis, &item.ident);
    let (ty, value) = (constant_type(value, &item.ty), constant(value, &item.ty));
    quote!(#docs #visibility const #name: #ty = #value;)
}

/// `ty` with numbers for its lengths, which may be constants that only the model can see.
fn constant_type(value: &Value, ty: &syn::Type) -> TokenStream {
    match (value, bare_type(ty)) {
        (Value::List(items), syn::Type::Array(array)) if !items.is_empty() => {
            let (item, length) = (constant_type(&items[0], &array.elem), items.len());
            quote!([#item; #length])
        }
        (Value::List(items), syn::Type::Tuple(tuple)) => {
            let items = items.iter().zip(&tuple.elems).map(|(item, ty)| constant_type(item, ty));
            quote!((#(#items,)*))
        }
        _ => ty.to_token_stream(),
    }
}

fn constant(value: &Value, ty: &syn::Type) -> TokenStream {
    match (value, bare_type(ty)) {
        (_, optional) if type_name(optional).is_some_and(|name| name == "Option") && value.given().is_some() => {
            let Some(syn::GenericArgument::Type(inner)) = generic_arguments(optional).next() else {
                return quote!(None);
            };
            let inner = constant(value, inner);
            quote!(Some(#inner))
        }
        (_, syn::Type::Reference(reference)) if matches!(value, Value::List(_)) => {
            let inner = constant(value, &reference.elem);
            quote!(&#inner)
        }
        (Value::List(items), syn::Type::Tuple(tuple)) => {
            let items = items.iter().zip(&tuple.elems).map(|(item, ty)| constant(item, ty));
            quote!((#(#items,)*))
        }
        (
            Value::List(items),
            syn::Type::Array(syn::TypeArray { elem, .. }) | syn::Type::Slice(syn::TypeSlice { elem, .. }),
        ) => {
            let items = items.iter().map(|item| constant(item, elem));
            quote!([#(#items),*])
        }
        (Value::Bool(truth), _) => quote!(#truth),
        (Value::Text(text), _) => Literal::string(text).to_token_stream(),
        (Value::Int(size), _) => Literal::i64_unsuffixed(size.bound()).to_token_stream(),
        (Value::Float(number), _) if number.is_finite() => Literal::f64_unsuffixed(*number).to_token_stream(),
        (Value::Float(number), _) => {
            let number = float(*number);
            quote!(#number as _)
        }
        _ => quote!(None),
    }
}
