//! `#[onnx("model.onnx")] struct Net;`, which stands for the source that `tensor-onnx` prints.
//!
//! Each such struct is replaced before the module is read, so a crate that imports it needs no file.

use crate::diagnostic::{Fault, Result, refuse};
use crate::included::{path_of, text_of};
use crate::syntax::{attribute, attribute_values, split_named, tokens_of};
use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Fields, Item, ItemMod, ItemStruct};

pub const ATTRIBUTE: &str = "onnx";

/// Replaces each struct that has no error. The others get theirs where the module's syntax is checked.
/// `tracked` gets the items that make cargo build the crate again when a file changes.
pub fn replace_structs(module: &mut ItemMod, tracked: &mut TokenStream) {
    let Some((_, items)) = &mut module.content else { return };
    let mut methods = Vec::new();
    for item in items.iter_mut() {
        let Item::Struct(declared) = item else { continue };
        let Some(position) = declared.attrs.iter().position(|found| found.path().is_ident(ATTRIBUTE)) else { continue };
        let Ok(source) = source(declared, &declared.attrs[position], tracked) else { continue };
        let tokens = respanned(tokens_of(&source), declared.attrs.remove(position).path().span());
        let file: syn::File = syn::parse2(tokens).expect("the importer prints items");
        let Ok([Item::Struct(imported), Item::Impl(mut forward)]) = <[Item; 2]>::try_from(file.items) else {
            unreachable!("the importer prints a struct and its `impl`")
        };
        let name = &declared.ident;
        *forward.self_ty = syn::parse_quote!(#name);
        (declared.fields, declared.semi_token) = (imported.fields, None);
        declared.attrs.extend(imported.attrs);
        methods.push(Item::Impl(forward));
    }
    items.extend(methods);
}

/// Gives the error of a struct that has not been replaced.
pub fn check(declared: &ItemStruct) -> Result<()> {
    attribute(&declared.attrs, ATTRIBUTE)
        .map_or(Ok(()), |found| source(declared, found, &mut TokenStream::new()).map(drop))
}

fn source(declared: &ItemStruct, found: &Attribute, tracked: &mut TokenStream) -> Result<String> {
    if !matches!(declared.fields, Fields::Unit) || !declared.generics.params.is_empty() {
        refuse!(at declared.ident, "the file gives this struct all its fields, so write `struct {};`", declared.ident);
    }
    let arguments = attribute_values(found)?;
    let (written, outputs) = match Vec::from_iter(arguments.iter().map(split_named))[..] {
        [(None, path)] => (path, Vec::new()),
        [(None, path), (Some(label), Expr::Array(names))] if label == "outputs" => (path, Vec::from_iter(&names.elems)),
        _ => refuse!(at found, "write `#[onnx(\"model.onnx\")]`, perhaps with `outputs = [\"name\"]` after the path"),
    };
    let (path, names) = (path_of(written)?, outputs.iter().copied().map(text_of).collect::<Result<Vec<_>>>()?);
    let (name, model) = (path.to_string_lossy(), tensor_onnx::Model::open(&path));
    let source = model.and_then(|model| model.ending_at(&names)?.source("Imported"));
    let source = source.map_err(|why| Fault::from(format!("cannot import {name}: {why}")).at(written))?;
    // In a function that nothing calls, the bytes do not reach the library's metadata.
    tracked.extend(quote! {
        const _: () = {
            fn track() {
                let _ = (::core::include_bytes!(#name), #written, #(#outputs),*);
            }
        };
    });
    Ok(source)
}

/// Errors and profiles then point at the attribute.
fn respanned(tokens: TokenStream, span: Span) -> TokenStream {
    let respan = |mut tree: TokenTree| {
        if let TokenTree::Group(group) = &tree {
            tree = Group::new(group.delimiter(), respanned(group.stream(), span)).into();
        }
        tree.set_span(span);
        tree
    };
    tokens.into_iter().map(respan).collect()
}
