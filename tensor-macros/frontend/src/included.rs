//! `include_json!("config.json")`, which stands for the text of a file.
//!
//! Each call is replaced before the module is parsed, so a crate that imports the module needs no file.

use crate::diagnostic::{Result, refuse};
use crate::syntax::{bare, comma_separated};
use proc_macro2::{Group, Literal, TokenStream, TokenTree};
use quote::quote;
use std::io::Read;
use std::path::{Path, PathBuf};
use syn::Expr;

pub const MACRO: &str = "include_json";
const MAX_BYTES: u64 = 4 << 20;

/// Replaces each call that has no error. The others get theirs where they are evaluated.
/// `tracked` gets the items that make cargo build the crate again when a file changes.
pub fn replace_calls(tokens: TokenStream, tracked: &mut TokenStream) -> TokenStream {
    let mut trees = Vec::new();
    for tree in tokens {
        let TokenTree::Group(group) = &tree else {
            trees.push(tree);
            continue;
        };
        if let [.., TokenTree::Ident(name), TokenTree::Punct(bang)] = &trees[..]
            && (name == MACRO && bang.as_char() == '!')
            && let Ok(text) = read(&group.stream(), tracked)
        {
            let mut literal = Literal::string(&text);
            literal.set_span(group.span());
            trees.splice(trees.len() - 2.., [literal.into()]);
        } else if has_a_call(group.stream()) {
            let mut replaced = Group::new(group.delimiter(), replace_calls(group.stream(), tracked));
            replaced.set_span(group.span());
            trees.push(replaced.into());
        } else {
            trees.push(tree);
        }
    }
    trees.into_iter().collect()
}

/// A group that is made anew loses the spans of its brackets, so only those around a call are.
fn has_a_call(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|tree| match tree {
        TokenTree::Group(group) => has_a_call(group.stream()),
        TokenTree::Ident(name) => name == MACRO,
        _ => false,
    })
}

/// The JSON of the file that a call's `arguments` name, relative to the crate's manifest.
pub fn read(arguments: &TokenStream, tracked: &mut TokenStream) -> Result<String> {
    let [written] = &comma_separated(arguments)?[..] else { refuse!("`{MACRO}!` takes the path of a file") };
    let path = path_of(written)?;
    let (name, mut bytes) = (path.to_string_lossy(), Vec::new());
    match std::fs::File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) => refuse!(at written, "cannot read {name}: {error}"),
        Ok(length) if length as u64 > MAX_BYTES => {
            refuse!(at written, "{name} has more than the {MAX_BYTES} bytes that JSON may have")
        }
        Ok(_) => {}
    }
    match serde_json::from_str::<serde_json::Value>(&encoding_rs::UTF_8.decode(&bytes).0) {
        Ok(json) => {
            tracked.extend(quote! {
                const _: (&[u8], &str) = (::core::include_bytes!(#name), #written);
            });
            Ok(json.to_string())
        }
        Err(error) => refuse!(at written, "{name} is not JSON: {error}"),
    }
}

/// The path that `written` names, which is absolute or relative to the crate's manifest.
pub fn path_of(written: &Expr) -> Result<PathBuf> {
    Ok(Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join(text_of(written)?))
}

/// Evaluates a string, `env!(..)` or `concat!(..)`, as rustc would.
pub fn text_of(expr: &Expr) -> Result<String> {
    let parts =
        |call: &syn::ExprMacro| comma_separated(&call.mac.tokens)?.iter().map(text_of).collect::<Result<Vec<_>>>();
    match bare(expr) {
        Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => Ok(text.value()),
        Expr::Macro(call) if call.mac.path.is_ident("concat") => Ok(parts(call)?.concat()),
        Expr::Macro(call) if call.mac.path.is_ident("env") => {
            let name = parts(call)?.into_iter().next().unwrap_or_default();
            std::env::var(&name).or_else(|error| refuse!(at expr, "cannot read `{name}`: {error}"))
        }
        _ => refuse!(at expr, "this is a string, or is made with `env!` and `concat!`"),
    }
}
