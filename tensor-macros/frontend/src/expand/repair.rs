//! Reads a module in which some function has a syntax error, as one does while it is being typed.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};

/// A body that does not parse becomes an assertion that fails with the error, so the module keeps its types.
pub fn parse(item: TokenStream) -> syn::Result<syn::Item> {
    syn::parse2(item.clone()).or_else(|error| syn::parse2(repaired(item)).map_err(|_| error))
}

fn repaired(tokens: TokenStream) -> TokenStream {
    let mut in_signature = false;
    let repair = |token: TokenTree| match &token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            let inside = if std::mem::take(&mut in_signature) { body(group) } else { repaired(group.stream()) };
            let mut replacement = Group::new(Delimiter::Brace, inside);
            replacement.set_span(group.span());
            replacement.into()
        }
        _ => {
            in_signature |= matches!(&token, TokenTree::Ident(word) if word == "fn");
            token
        }
    };
    tokens.into_iter().map(repair).collect()
}

fn body(group: &Group) -> TokenStream {
    let Err(error) = syn::parse2::<syn::Block>(group.to_token_stream()) else { return group.stream() };
    let message = error.to_string();
    quote_spanned!(error.span()=> let message = #message; assert!(false, "{message:words}"))
}
