//! The items of a module, by name, and those of the library behind them.

use crate::diagnostic::{Report, Result, refuse};
use crate::syntax::{attribute, check_attributes, is_public, type_name};
use quote::ToTokens;
use std::collections::BTreeMap;
use std::rc::Rc;
use syn::{Attribute, Ident, ImplItem, Item, ItemConst, ItemImpl, ItemStruct, ItemType, Type, Visibility};

/// Whose source some code is in. That decides which names it sees, and where its errors point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    User,
    Library,
}

pub struct Function {
    pub origin: Origin,
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: syn::Signature,
    pub body: syn::Block,
    /// For a method, its `impl`'s parameters and type.
    pub within: Option<Rc<(syn::Generics, Type)>>,
}

pub struct Struct {
    pub origin: Origin,
    pub item: ItemStruct,
    pub methods: Vec<Rc<Function>>,
}

impl Struct {
    pub fn is_optimizer(&self) -> bool {
        attribute(&self.item.attrs, "optimizer").is_some()
    }

    pub fn methods_named(&self, name: &str) -> impl Iterator<Item = &Rc<Function>> {
        self.methods.iter().filter(move |method| method.signature.ident == name)
    }
}

#[derive(Default)]
pub struct Module {
    pub constants: BTreeMap<String, ItemConst>,
    pub structs: BTreeMap<String, Rc<Struct>>,
    pub aliases: BTreeMap<String, ItemType>,
    pub functions: BTreeMap<String, Rc<Function>>,
}

pub struct Items {
    pub user: Module,
    pub library: Module,
}

impl Items {
    pub fn collect(user: &[Item], report: &mut Report) -> Items {
        let parse = |source| syn::parse_str::<syn::File>(source).expect("the library parses").items;
        let library =
            Module::collect(crate::library::SOURCES.iter().copied().flat_map(parse).collect(), Origin::Library, report);
        Items { user: Module::collect(user.to_vec(), Origin::User, report), library }
    }

    pub fn module(&self, origin: Origin) -> &Module {
        if origin == Origin::User { &self.user } else { &self.library }
    }

    pub fn structure(&self, name: &str, from: Origin) -> Option<&Rc<Struct>> {
        self.module(from).structs.get(name).or_else(|| self.library.structs.get(name))
    }

    pub fn library_function(&self, name: &str, from: Origin) -> Option<&Rc<Function>> {
        self.library.functions.get(name).filter(|function| from == Origin::Library || is_public(&function.visibility))
    }
}

impl Module {
    fn collect(items: Vec<Item>, origin: Origin, report: &mut Report) -> Module {
        let mut module = Module::default();
        let (impls, others): (Vec<Item>, Vec<Item>) = items.into_iter().partition(|item| matches!(item, Item::Impl(_)));
        for item in others.into_iter().chain(impls) {
            report.keep(module.add(item, origin));
        }
        module
    }

    fn add(&mut self, item: Item, origin: Origin) -> Result<()> {
        match item {
            Item::Const(item) => {
                check_attributes(&item.attrs, &[])?;
                insert(&mut self.constants, &item.ident.clone(), item)
            }
            Item::Type(item) => {
                check_attributes(&item.attrs, &[])?;
                if !item.generics.params.is_empty() {
                    refuse!(at item.generics, "a type alias takes no parameters");
                }
                insert(&mut self.aliases, &item.ident.clone(), item)
            }
            Item::Struct(item) => {
                let known = check_attributes(&item.attrs, &["optimizer", "requires", "ignore_keys"]);
                insert(&mut self.structs, &item.ident.clone(), Rc::new(Struct { origin, item, methods: Vec::new() }))
                    .and(known)
            }
            Item::Fn(item) => {
                let function = Function {
                    origin,
                    attributes: item.attrs,
                    visibility: item.vis,
                    signature: item.sig,
                    body: *item.block,
                    within: None,
                };
                let known = check_attributes(&function.attributes, &[]);
                insert(&mut self.functions, &function.signature.ident.clone(), Rc::new(function)).and(known)
            }
            Item::Impl(item) => self.add_impl(item, origin),
            // A habit from ordinary modules, which asks for nothing that is not in scope already.
            Item::Use(item)
                if ["super::*", "tensor_core::prelude::*"]
                    .contains(&&*item.tree.to_token_stream().to_string().replace(' ', "")) =>
            {
                Ok(())
            }
            Item::Use(item) => refuse!(at item, "a model cannot import yet; the library's names are always in scope"),
            other => refuse!(at other, "a model holds only `const`, `struct`, `impl`, `fn` and `type` items"),
        }
    }

    fn add_impl(&mut self, item: ItemImpl, origin: Origin) -> Result<()> {
        check_attributes(&item.attrs, &[])?;
        if let Some((path, _)) = &item.trait_ {
            refuse!(at path, "a model has no traits; implement this one outside the module");
        }
        let name = type_name(&item.self_ty).map(Ident::to_string).unwrap_or_default();
        let name = self.aliases.get(&name).and_then(|alias| type_name(&alias.ty)).map_or(name, Ident::to_string);
        let Some(owner) = self.structs.get_mut(&name).and_then(Rc::get_mut) else {
            refuse!(at item.self_ty, "this module declares no struct named `{name}`");
        };
        let within = Rc::new((item.generics, *item.self_ty));
        for member in item.items {
            let ImplItem::Fn(method) = member else { refuse!(at member, "an `impl` in a model holds only functions") };
            check_attributes(&method.attrs, &[])?;
            let is_twin = |other: &&Rc<Function>| other.within.as_ref().is_some_and(|other| Rc::ptr_eq(other, &within));
            if owner.item.generics.params.is_empty()
                && owner.methods_named(&method.sig.ident.to_string()).next().is_some()
                || owner.methods_named(&method.sig.ident.to_string()).any(|other| is_twin(&other))
            {
                refuse!(at method.sig.ident, "`{}` is defined twice", method.sig.ident);
            }
            let (attributes, visibility, within) = (method.attrs, method.vis, Some(Rc::clone(&within)));
            owner.methods.push(Rc::new(Function {
                origin,
                attributes,
                visibility,
                signature: method.sig,
                body: method.block,
                within,
            }));
        }
        Ok(())
    }
}

fn insert<T>(table: &mut BTreeMap<String, T>, name: &Ident, item: T) -> Result<()> {
    if table.contains_key(&name.to_string()) {
        refuse!(at name, "`{name}` is defined twice");
    }
    table.insert(name.to_string(), item);
    Ok(())
}
