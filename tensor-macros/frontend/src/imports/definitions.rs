//! Source code as it travels between modules: a flat set of named definitions. A definition that arrives by two routes
//! is kept once, so diamonds of imports neither grow nor split a type in two.

use super::Imports;
use crate::syntax::{item_name, type_name, words};
use proc_macro2::{Delimiter, Group, TokenStream};
use quote::{ToTokens, quote};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Item, LitInt, LitStr};

/// What a name means in one module.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub module: u64,
    pub name: String,
}

#[derive(Clone)]
pub struct Definition {
    /// Where the name is imported from, if it is.
    pub link: Option<Name>,
    /// The items of this name, and their `impl`s.
    pub items: TokenStream,
    /// The names in the same module that the items mention.
    needs: Vec<String>,
    /// The whole definition as tokens, in the form that an answer carries.
    packed: Group,
}

#[derive(Clone, Default)]
pub struct Definitions(BTreeMap<Name, Definition>);

impl Definitions {
    /// A module's own definitions, and those that it has imported.
    pub fn of(items: &[Item], imports: &Imports) -> Definitions {
        let mut sources: BTreeMap<String, TokenStream> =
            imports.bindings.keys().map(|name| (name.clone(), TokenStream::new())).collect();
        for item in items {
            if let Some(name) = item_name(item).or_else(|| owner(item, items)) {
                item.to_tokens(sources.entry(name.to_string()).or_default());
            }
        }
        let mut definitions = imports.definitions.clone();
        for (name, items) in &sources {
            let mut needs = BTreeSet::new();
            words(items.clone(), &mut needs);
            let needs: Vec<String> = needs.into_iter().filter(|word| sources.contains_key(word)).collect();
            let link = imports.bindings.get(name).map(|binding| binding.target.clone());
            let (name, listed) = (Name { module: imports.module, name: name.clone() }, needs.join(" "));
            let packed = Group::new(Delimiter::Brace, quote!(#name [#link] #listed { #items }));
            definitions.0.insert(name, Definition { link, items: items.clone(), needs, packed });
        }
        definitions
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Definition)> {
        self.0.iter()
    }

    /// What a macro that offers `names` appends to the chain.
    pub fn answer(&self, names: &[Name]) -> TokenStream {
        let packed = self.needed(names.iter()).into_iter().map(|name| &self.0[&name].packed);
        quote!({ [#(#names)*] #(#packed)* })
    }

    /// Adds the definitions in an answer, and gives the names that it offers.
    pub fn receive(&mut self, answer: &Group) -> Vec<Name> {
        let read = |input: ParseStream| {
            let offered = names(input)?;
            while !input.is_empty() {
                let packed: Group = input.parse()?;
                let (name, definition) = (|inside: ParseStream| unpack(inside, &packed)).parse2(packed.stream())?;
                self.0.insert(name, definition);
            }
            Ok(offered)
        };
        read.parse2(answer.stream()).expect("an answer comes from `#[model]`")
    }

    pub fn retain_needed<'a>(&mut self, roots: impl Iterator<Item = &'a Name>) {
        let needed = self.needed(roots);
        self.0.retain(|name, _| needed.contains(name));
    }

    /// Follows re-exports to the declaration.
    pub fn source<'a>(&'a self, name: &'a Name) -> &'a Name {
        self.0[name].link.as_ref().map_or(name, |link| self.source(link))
    }

    fn needed<'a>(&self, roots: impl Iterator<Item = &'a Name>) -> BTreeSet<Name> {
        let (mut pending, mut needed): (Vec<Name>, _) = (roots.cloned().collect(), BTreeSet::new());
        while let Some(name) = pending.pop() {
            let (module, definition) = (name.module, &self.0[&name]);
            if needed.insert(name) {
                pending.extend(definition.link.clone());
                pending.extend(definition.needs.iter().map(|name| Name { module, name: name.clone() }));
            }
        }
        needed
    }
}

fn unpack(input: ParseStream, packed: &Group) -> syn::Result<(Name, Definition)> {
    let (name, link) = (input.parse()?, names(input)?.pop());
    let needs = input.parse::<LitStr>()?.value().split_whitespace().map(String::from).collect();
    Ok((name, Definition { link, items: input.parse::<Group>()?.stream(), needs, packed: packed.clone() }))
}

fn names(input: ParseStream) -> syn::Result<Vec<Name>> {
    let inside;
    syn::bracketed!(inside in input);
    std::iter::from_fn(|| (!inside.is_empty()).then(|| inside.parse())).collect()
}

impl ToTokens for Name {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.module.to_tokens(tokens);
        self.name.to_tokens(tokens);
    }
}

impl Parse for Name {
    fn parse(input: ParseStream) -> syn::Result<Name> {
        Ok(Name { module: input.parse::<LitInt>()?.base10_parse()?, name: input.parse::<LitStr>()?.value() })
    }
}

/// The struct or imported name that an `impl` is for, behind the module's aliases.
pub fn owner<'a>(item: &'a Item, items: &'a [Item]) -> Option<&'a syn::Ident> {
    let Item::Impl(item) = item else { return None };
    Some(behind_aliases(type_name(&item.self_ty)?, items))
}

pub fn behind_aliases<'a>(name: &'a syn::Ident, items: &'a [Item]) -> &'a syn::Ident {
    let meant = |name: &&syn::Ident| {
        items.iter().find_map(|item| match item {
            Item::Type(alias) if alias.ident == **name => type_name(&alias.ty),
            _ => None,
        })
    };
    // The search is bounded, since aliases may form a cycle.
    std::iter::successors(Some(name), meant).take(items.len()).last().unwrap_or(name)
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
