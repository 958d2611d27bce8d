//! Sorts the items of a module and of its imports into tables, and refuses those that a model cannot have.

use super::{Function, ImplHeader, Items, Module, Struct};
use crate::diagnostic::{Report, Result, refuse, suggestion};
use crate::imports::{Imports, Name};
use crate::origin::Origin;
use crate::syntax::{content, type_name};
use std::collections::BTreeMap;
use std::rc::Rc;
use syn::{Ident, ImplItem, Item, ItemImpl, ItemMod, Type};

impl Items {
    pub fn collect(module: &ItemMod, imports: &Imports, report: &mut Report) -> Items {
        let mut items = Items::library();
        let link = |name: &Name| (Origin::Imported(name.module), name.name.clone());
        let mut imported = Vec::new();
        for (name, definition) in imports.definitions.iter() {
            let module = items.imported.entry(name.module).or_insert(Module { id: name.module, ..Module::default() });
            module.imports.extend(definition.link.as_ref().map(|target| (name.name.clone(), link(target))));
            let source: syn::File = syn::parse2(definition.items.clone()).expect("its own module has parsed it");
            imported.extend(source.items.into_iter().map(|item| (Origin::Imported(name.module), item)));
        }
        // Mistakes in imported items are reported by the modules that declare them.
        items.extend(imported, &mut Report::default());
        items.file = module.ident.span().file();
        items.user.id = imports.module;
        items.user.imports =
            imports.bindings.iter().map(|(name, binding)| (name.clone(), link(&binding.target))).collect();
        items.extend(content(module).iter().map(|item| (Origin::User, item.clone())), report);
        let Module { imports, structs, aliases, .. } = &items.user;
        let is_in_module =
            |name: &str| imports.contains_key(name) || structs.contains_key(name) || aliases.contains_key(name);
        crate::grammar::check(module, &is_in_module, report);
        items
    }

    fn module_mut(&mut self, origin: Origin) -> &mut Module {
        match origin {
            Origin::User => &mut self.user,
            Origin::Library => &mut self.nothing,
            Origin::Imported(id) => self.imported.get_mut(&id).expect("an origin has a module"),
        }
    }

    fn extend(&mut self, items: impl IntoIterator<Item = (Origin, Item)>, report: &mut Report) {
        let mut impls = Vec::new();
        for (origin, item) in items {
            match item {
                Item::Impl(item) => impls.push((origin, item)),
                other => drop(report.keep(self.module_mut(origin).add(other, origin))),
            }
        }
        for (origin, item) in impls {
            report.keep(self.add_impl(item, origin));
        }
    }

    fn add_impl(&mut self, item: ItemImpl, origin: Origin) -> Result<()> {
        if let Some((path, _)) = &item.trait_ {
            refuse!(at path, "a model has no traits; a block needs only `fn forward` in a plain `impl`, and the host's traits go outside the module");
        }
        let name_of = |ty: &Type| type_name(ty).map(Ident::to_string).unwrap_or_default();
        let written = name_of(&item.self_ty);
        if self.module(origin).imports.contains_key(&written) {
            refuse!(at item.self_ty, "`{written}` is imported; declare a `type` for an instance of it, and give that the methods");
        }
        let (from, meant) = self.without_aliases(&item.self_ty, origin)?;
        let name = name_of(meant);
        let (owner_origin, declared) = self.source(&name, from);
        let declared = declared.to_string();
        let hint = if origin == Origin::User {
            suggestion(&name, self.user.structs.keys().map(String::as_str))
        } else {
            String::new()
        };
        let Some(owner) = self.module_mut(owner_origin).structs.get_mut(&declared).and_then(Rc::get_mut) else {
            refuse!(at item.self_ty, "this module declares no struct named `{name}`{hint}");
        };
        let within = Rc::new(ImplHeader { generics: item.generics, self_ty: *item.self_ty });
        for member in item.items {
            let ImplItem::Fn(method) = member else {
                refuse!(at member, "an `impl` in a model holds only functions; constants and types go in the module, or write one more parameter of the struct, as in `const HALF: usize = {{ N / 2 }}`")
            };
            let is_twin = |other: &Rc<Function>| {
                if origin != owner_origin {
                    return other.origin == owner_origin
                        || other.origin == origin && other.owner() == type_name(&within.self_ty);
                }
                other.origin == owner_origin && owner.item.generics.params.is_empty()
                    || other.within.as_ref().is_some_and(|other| Rc::ptr_eq(other, &within))
            };
            if owner.methods_named(&method.sig.ident.to_string()).any(is_twin) {
                refuse!(at method.sig.ident, "`{}` is defined twice", method.sig.ident);
            }
            owner.methods.push(Rc::new(Function::method(method, origin, &within)));
        }
        Ok(())
    }
}

impl Module {
    fn add(&mut self, item: Item, origin: Origin) -> Result<()> {
        match item {
            Item::Const(item) => insert(&mut self.constants, &item.ident.clone(), item),
            Item::Type(item) if !self.structs.contains_key(&item.ident.to_string()) => {
                insert(&mut self.aliases, &item.ident.clone(), item)
            }
            Item::Struct(item) if !self.aliases.contains_key(&item.ident.to_string()) => {
                insert(&mut self.structs, &item.ident.clone(), Rc::new(Struct { origin, item, methods: Vec::new() }))
            }
            Item::Type(syn::ItemType { ident, .. }) | Item::Struct(syn::ItemStruct { ident, .. }) => {
                refuse!(at ident, "`{ident}` is defined twice")
            }
            Item::Fn(item) => {
                insert(&mut self.functions, &item.sig.ident.clone(), Rc::new(Function::free(item, origin)))
            }
            // `imports::resolve` has read the `use` items.
            Item::Use(_) => Ok(()),
            other => refuse!(at other, "a model holds only `const`, `struct`, `impl`, `fn`, `type` and `use` items"),
        }
    }
}

fn insert<T>(table: &mut BTreeMap<String, T>, name: &Ident, item: T) -> Result<()> {
    if table.contains_key(&name.to_string()) {
        refuse!(at name, "`{name}` is defined twice");
    }
    table.insert(name.to_string(), item);
    Ok(())
}
