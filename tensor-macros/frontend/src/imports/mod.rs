//! Finds what a module's `use` items mean.
//!
//! A macro sees only its own tokens. So each `#[model]` exports a `macro_rules!` under the name of each
//! of its items, and an importer calls those in a chain. Each link appends its *answer*, the item's
//! source and all that it needs, and the last link starts the importer's expansion again.

mod definitions;
mod identity;
mod undefined;
mod uses;

pub use definitions::{Definitions, Name, behind_aliases, hash, owner};
pub use uses::{listing_name, macro_name};

use crate::diagnostic::{Report, Result, refuse};
use crate::syntax::{content, ident, is_public, item_name, words};
use proc_macro2::{Group, Ident, TokenStream};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use syn::{Item, ItemMod, Visibility};
use uses::{Use, Uses};

pub enum Progress {
    Asking(Round),
    Done(Imports),
}

/// Macros to call, after which there will be one more answer for each.
pub struct Round {
    pub number: usize,
    /// Items that the paths lead through.
    pub preamble: TokenStream,
    pub questions: Vec<Question>,
}

pub struct Question {
    pub path: TokenStream,
    /// The macro's name in the importer. rustc prints it if the path leads to something else.
    pub alias: Ident,
}

#[derive(Default)]
pub struct Imports {
    /// An id that tells the importing module from every other.
    pub module: u64,
    pub bindings: BTreeMap<String, Binding>,
    /// The definitions that the bindings lead to, and all that those need.
    pub definitions: Definitions,
    /// Paths that nothing needs, which rustc should check all the same.
    pub unused: Vec<TokenStream>,
    /// The globs that cannot list their names, as a module inside the importer writes them.
    pub scopes: Vec<TokenStream>,
    /// The library's names that the module uses. It is an error if one of the `scopes` has such a name too.
    pub assumed: Vec<Ident>,
}

/// The names that mean something in every module.
pub struct Predefined {
    pub of_the_language: BTreeSet<&'static str>,
    pub of_the_library: BTreeSet<&'static str>,
}

/// An imported name.
pub struct Binding {
    pub target: Name,
    pub path: TokenStream,
    pub visibility: Visibility,
}

/// Resolves the imports as far as `answers` allow. No glob is asked for the `predefined` names.
pub fn resolve(module: &ItemMod, answers: &[Group], predefined: fn() -> Predefined, report: &mut Report) -> Progress {
    let items = content(module);
    let Uses { named, modules, scopes, of_the_library } = Uses::read(items, report);
    let mut mentioned = BTreeSet::new();
    if !named.is_empty() || !modules.is_empty() {
        let code = items.iter().filter(|item| !matches!(item, Item::Use(_)));
        code.for_each(|item| words(item.to_token_stream(), &mut mentioned));
    }
    let is_needed = |name: &str, by: &Use| name != "_" && (mentioned.contains(name) || is_public(&by.visibility));
    let (named, unused): (Vec<_>, Vec<_>) =
        named.into_iter().partition(|named| is_needed(&named.local.to_string(), &named.from));

    let count = named.len() + modules.len();
    if answers.len() < count {
        let items = named.iter().map(|named| named.from.question(&named.name, &named.local));
        let globs = modules.iter().enumerate().map(|(position, glob)| glob.module_question(position));
        let questions = items.chain(globs).collect();
        return Progress::Asking(Round { number: 0, preamble: TokenStream::new(), questions });
    }

    let mut imports =
        Imports { unused: unused.iter().map(|named| named.from.path(&named.name)).collect(), ..Imports::default() };
    let offers: Vec<Vec<Name>> = answers.iter().map(|answer| imports.definitions.receive(answer)).collect();
    for (named, offer) in named.iter().zip(&offers) {
        imports.bindings.insert(named.local.to_string(), named.from.binding(&named.name, &offer[0]));
    }
    let declared: BTreeSet<String> = items.iter().filter_map(item_name).map(Ident::to_string).collect();
    let explicit: BTreeSet<String> = imports.bindings.keys().chain(&declared).chain(&of_the_library).cloned().collect();
    for (glob, offer) in modules.iter().zip(&offers[named.len()..]) {
        for target in offer.iter().filter(|target| !explicit.contains(&target.name) && is_needed(&target.name, glob)) {
            report.keep(imports.bind_from_glob(glob, target));
        }
    }

    if !scopes.is_empty() {
        let predefined = predefined();
        let is_defined = |name: &str| {
            explicit.contains(name) || imports.bindings.contains_key(name) || predefined.of_the_language.contains(name)
        };
        let (assumed, names): (Vec<_>, Vec<_>) = undefined::names(items, is_defined)
            .into_iter()
            .partition(|name| predefined.of_the_library.contains(&*name.to_string()));
        (imports.assumed, imports.scopes) = (assumed, scopes.iter().map(Use::prefix_from_a_child).collect());
        let (scope, preamble) = Use::union(&scopes);
        if answers.len() < count + names.len() {
            let questions = names.iter().map(|name| scope.question(name, name)).collect();
            return Progress::Asking(Round { number: 1, preamble, questions });
        }
        for (name, offer) in names.iter().zip(&offers[count..]) {
            imports.bindings.insert(name.to_string(), scope.binding(name, &offer[0]));
        }
    }

    imports.definitions.retain_needed(imports.bindings.values().map(|binding| &binding.target));
    imports.module = identity::of(module, &offers);
    Progress::Done(imports)
}

impl Imports {
    fn bind_from_glob(&mut self, glob: &Use, target: &Name) -> Result<()> {
        let name = &target.name;
        match self.bindings.get(name) {
            Some(other) if self.definitions.source(&other.target) != self.definitions.source(target) => {
                refuse!(at glob.prefix, "two globs each give a `{name}`; import the one that you mean by name")
            }
            Some(other) if is_public(&other.visibility) => {}
            _ => drop(self.bindings.insert(name.clone(), glob.binding(&ident(name), target))),
        }
        Ok(())
    }
}
