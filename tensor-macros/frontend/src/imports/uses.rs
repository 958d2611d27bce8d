//! Flattens a module's `use` trees, and names the macros that they lead to.

use super::{Binding, Name, Question};
use crate::diagnostic::{Report, Result, refuse};
use crate::syntax::{is_public, item_name};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::{Item, UseTree, Visibility, parse_quote};

#[derive(Default)]
pub struct Uses {
    pub named: Vec<Named>,
    /// Globs of `#[model]` modules, which can list their items.
    pub modules: Vec<Use>,
    /// Globs of `super`, a crate or a prelude, which can only be asked for one name at a time.
    pub scopes: Vec<Use>,
    /// Names from `tensor_core`. They are in scope already, and no glob hides them.
    pub of_the_library: Vec<String>,
}

pub struct Named {
    pub from: Use,
    pub name: Ident,
    pub local: Ident,
}

/// A `use`, up to its last name or its `*`.
#[derive(Clone)]
pub struct Use {
    pub visibility: Visibility,
    pub prefix: syn::Path,
}

/// The name of an item's macro. It is the item's name, unless a glob in host code would then make
/// one of the usual macros ambiguous.
pub fn macro_name(item: &Ident) -> Ident {
    const TAKEN: &str = "Tensor assert assert_eq assert_ne cfg cfg_attr column concat dbg env eprint eprintln file \
                         format include line matches model panic print println stringify todo vec write writeln";
    if TAKEN.split(' ').any(|taken| item == taken) {
        format_ident!("__model_{item}", span = item.span())
    } else {
        item.clone()
    }
}

/// The name of the macro that lists a module's items. It differs from module to module, so that host
/// code can re-export several with `*`.
pub fn listing_name(module: &Ident) -> Ident {
    format_ident!("{}_as_a_model_module", module, span = module.span())
}

impl Uses {
    pub fn read(items: &[Item], report: &mut Report) -> Uses {
        let mut uses = Uses::default();
        for item in items {
            let Item::Use(item) = item else { continue };
            let prefix = syn::Path { leading_colon: item.leading_colon, segments: Default::default() };
            report.keep(uses.add(Use { visibility: item.vis.clone(), prefix }, &item.tree, items));
        }
        uses
    }

    fn add(&mut self, mut from: Use, tree: &UseTree, items: &[Item]) -> Result<()> {
        let (name, local) = match tree {
            UseTree::Path(path) if path.ident == "tensor_core" && from.prefix.segments.is_empty() => {
                if is_public(&from.visibility) {
                    refuse!(at tree, "every model has the library's names, so none re-exports them; remove the `pub`");
                }
                return self.add_of_the_library(&path.tree, items);
            }
            UseTree::Path(path) => {
                from.prefix.segments.push(path.ident.clone().into());
                return self.add(from, &path.tree, items);
            }
            UseTree::Group(group) => {
                return group.items.iter().try_for_each(|tree| self.add(from.clone(), tree, items));
            }
            UseTree::Glob(_) => return self.add_glob(from, tree),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        if name == "self" || from.prefix.segments.is_empty() {
            refuse!(at tree, "a model imports the items of a module, not the module; name them, or write `::*`");
        }
        let mut known = items.iter().filter_map(item_name).chain(self.named.iter().map(|named| &named.local));
        if local != "_" && known.any(|known| known == local) {
            refuse!(at local, "`{local}` is defined twice; import this one under another name, with `as`");
        }
        self.named.push(Named { from, name: name.clone(), local: local.clone() });
        Ok(())
    }

    fn add_of_the_library(&mut self, tree: &UseTree, items: &[Item]) -> Result<()> {
        match tree {
            UseTree::Path(path) => return self.add_of_the_library(&path.tree, items),
            UseTree::Group(group) => {
                return group.items.iter().try_for_each(|subtree| self.add_of_the_library(subtree, items));
            }
            UseTree::Rename(_) => {
                refuse!(at tree, "the library's names stay as they are; for another, declare a `type` or a `fn`")
            }
            UseTree::Name(leaf) if items.iter().filter_map(item_name).any(|name| *name == leaf.ident) => {
                refuse!(at leaf, "`{}` is defined twice; remove this, or rename the module's own", leaf.ident)
            }
            UseTree::Name(leaf) => self.of_the_library.push(leaf.ident.to_string()),
            UseTree::Glob(_) => {}
        }
        Ok(())
    }

    fn add_glob(&mut self, from: Use, glob: &UseTree) -> Result<()> {
        let Some(last) = from.prefix.segments.last() else { refuse!(at glob, "a glob needs a module") };
        if from.prefix.segments.len() > 1 && last.ident != "super" && last.ident != "prelude" {
            self.modules.push(from);
        } else if is_public(&from.visibility) {
            refuse!(at from.prefix, "a model can re-export with `*` only from another `#[model]` module");
        } else {
            self.scopes.push(from);
        }
        Ok(())
    }
}

impl Use {
    /// One scope with the names of all `scopes`, and the item that declares it.
    pub fn union(scopes: &[Use]) -> (Use, TokenStream) {
        if let [only] = scopes {
            return (only.clone(), TokenStream::new());
        }
        let from_inside = scopes.iter().map(Use::prefix_from_a_child);
        let union = Use { visibility: Visibility::Inherited, prefix: parse_quote!(self::__globs) };
        (union, quote!(mod __globs { #(pub(super) use #from_inside::*;)* }))
    }

    /// The prefix, as a module inside the importer must write it.
    pub fn prefix_from_a_child(&self) -> TokenStream {
        let (prefix, up) = (&self.prefix, (self.prefix.segments[0].ident == "super").then(|| quote!(super::)));
        quote!(#up #prefix)
    }

    pub fn path(&self, name: &Ident) -> TokenStream {
        let (prefix, name) = (&self.prefix, macro_name(name));
        let separator = syn::Token![::](name.span());
        quote!(#prefix #separator #name)
    }

    pub fn question(&self, name: &Ident, local: &Ident) -> Question {
        let alias = format_ident!("{}_must_be_in_a_model_module", local, span = name.span());
        Question { path: self.path(name), alias }
    }

    pub fn module_question(&self, position: usize) -> Question {
        let module = &self.prefix.segments.last().expect("a glob has a module").ident;
        Question {
            path: self.path(&listing_name(module)),
            alias: format_ident!("__glob{position}", span = module.span()),
        }
    }

    pub fn binding(&self, name: &Ident, target: &Name) -> Binding {
        Binding { target: target.clone(), path: self.path(name), visibility: self.visibility.clone() }
    }
}
