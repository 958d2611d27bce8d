//! The operations, layers and optimizers that are written in the language itself.

use crate::items::{Function, Origin};
use crate::syntax::tokens_of;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

const SOURCES: &[&str] = &[
    include_str!("../library/attention.rs"),
    include_str!("../library/convolution.rs"),
    include_str!("../library/creation.rs"),
    include_str!("../library/elementwise.rs"),
    include_str!("../library/indexing.rs"),
    include_str!("../library/layers.rs"),
    include_str!("../library/losses.rs"),
    include_str!("../library/movement.rs"),
    include_str!("../library/normalization.rs"),
    include_str!("../library/optimizers.rs"),
    include_str!("../library/ordering.rs"),
    include_str!("../library/pooling.rs"),
    include_str!("../library/recurrent.rs"),
    include_str!("../library/reductions.rs"),
];

/// A free function. A model uses few of them, so each is parsed when it is first called.
pub struct LazyFunction {
    pub is_public: bool,
    tokens: TokenStream,
    parsed: OnceCell<Rc<Function>>,
}

impl LazyFunction {
    pub fn get(&self) -> &Rc<Function> {
        self.parsed.get_or_init(|| {
            let item = syn::parse2(self.tokens.clone()).expect("the library parses");
            Rc::new(Function::free(item, Origin::Library))
        })
    }
}

/// The free functions by name, and all other items.
pub fn read() -> (BTreeMap<String, LazyFunction>, Vec<syn::Item>) {
    let (mut functions, mut others, mut item) = (BTreeMap::new(), TokenStream::new(), Vec::new());
    for token in tokens_of(&SOURCES.concat()) {
        let ends_item = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
            || matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ';');
        item.push(token);
        if !ends_item {
            continue;
        }
        let words: Vec<String> =
            item.iter().take(3).map_while(|own| matches!(own, TokenTree::Ident(_)).then(|| own.to_string())).collect();
        let tokens = item.drain(..).collect();
        match words.iter().position(|word| word == "fn") {
            Some(position) => {
                let function = LazyFunction { is_public: position > 0, tokens, parsed: OnceCell::new() };
                assert!(
                    functions.insert(words[position + 1].clone(), function).is_none(),
                    "{words:?} is defined twice"
                );
            }
            None => others.extend(tokens),
        }
    }
    (functions, syn::parse2::<syn::File>(others).expect("the library parses").items)
}
